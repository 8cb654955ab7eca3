import numpy as np

from tdbg.model.dumps import IDENTITY, Key, RunFacts
from tdbg.recording import runs
from tdbg.recording.part import Part
from tdbg.tfdbg import tensors


def add(writer, step, time, size, **state):
    dump = Key("cpu", "../a", 0, IDENTITY, time), tensors.encode(np.full(size, time, "uint8"))
    writer.add(step, RunFacts(step), {"cpu": b"graph %d" % step}, None, [dump], **state)


def test_a_run_is_written_in_pieces(tmp_path):
    writer = runs.Writer(tmp_path, 10**6)
    add(writer, 3, 9, 2, is_complete=False)
    assert not Part(tmp_path).runs[3].is_complete
    add(writer, 3, 8, 2, is_complete=True)
    run = Part(tmp_path).runs[3]
    assert (run.is_complete, run.facts.global_step, run.graphs["cpu"]()) == (True, 3, b"graph 3")
    assert [dump.contents().array.tolist() for dump in run.dumps] == [[8, 8], [9, 9]]


def test_the_oldest_runs_make_room_and_what_cannot_fit_is_counted(tmp_path):
    writer = runs.Writer(tmp_path, 65_000)
    for step in range(5):
        add(writer, step, step, 10_000, is_complete=True)
    add(writer, 5, 5, 70_000, is_complete=True)
    assert (list(Part(tmp_path).runs), writer.dropped_dumps) == ([2, 3, 4, 5], 1)
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= writer.size <= 65_000


def test_tiny_runs_do_not_take_many_times_their_budget_in_pages_of_the_disk(tmp_path):
    writer = runs.Writer(tmp_path, 10**5)
    for step in range(50):
        add(writer, step, step, 4, is_complete=True)
    assert 49 in Part(tmp_path).runs and 4096 * len([*tmp_path.iterdir()]) <= 10**5
