"""What thinning leaves, and what keeps a part's files small."""

import pytest

from tdbg.model.outcome import Failure
from tdbg.model.summary import row_of_number
from tdbg.recording import folder
from tdbg.recording.part import Part


@pytest.mark.parametrize("blocks_a_flush", [4, 50])
def test_a_step_is_thinned_whole_or_its_rest_would_get_the_first_names(
    recording, new_sink, block, blocks_a_flush
):
    sink = new_sink(recording, max_disk=10**6)
    sink.open()
    for serial in range(201):
        sink.add_block(block(serial // 3, nodes=40, serial=serial), [])
        if serial % blocks_a_flush == 0:
            sink.flush()
            part = Part(*folder.parts(recording))
            assert {len(part.packed(step)) for step in part.kept_steps[:-1]} <= {3}
    assert part.kept_steps[0] > 0 and len(part.kept_steps) > 5


def test_no_more_steps_stay_than_a_reader_could_load(recording, new_sink, block, monkeypatch):
    monkeypatch.setattr("tdbg.sinks.file.most_nodes_in", lambda memory: 50)
    monkeypatch.setattr("tdbg.sinks.flight._SPARE_OPS_BYTES", 1000)
    sink = new_sink(recording)
    sink.open()
    for step in range(20):
        sink.add_block(block(step, nodes=40), [])
        sink.flush()
    kept = Part(*folder.parts(recording)).kept_steps
    assert kept[-2:] == [18, 19] and len(kept) < 10


def test_history_goes_on_when_its_old_files_are_taken_or_spoiled(recording, new_sink):
    sink = new_sink(recording)
    sink.open()
    for step in range(40):
        sink.add_history(step, {"loss": row_of_number(step)})
        sink.flush()
        if step == 1:
            taken, spoiled = recording.rglob("history-*")
            taken.unlink()
            spoiled.write_bytes(b"")
    assert list(Part(*folder.parts(recording)).history.series("loss")) == list(range(2, 40))


def test_a_huge_message_of_an_exception_is_cut_to_keep_the_budget(recording, new_sink):
    sink = new_sink(recording, max_disk=10**6)
    sink.open()
    sink.status.failure = Failure("KeyError", "key " * 10**6, (), 0)
    sink.close()
    assert folder.size(recording) < 10**6
    assert Part(*folder.parts(recording)).status.failure.message.endswith("key key ...")
