"""A sink holds little in memory, whether or not anyone flushes it."""

import tracemalloc

import pytest

from tdbg.model.summary import row_of_number
from tdbg.recording import folder
from tdbg.recording.part import Part


@pytest.mark.parametrize("is_open", [True, False])
def test_the_queue_is_bounded_when_no_flush_comes(recording, new_sink, block, is_open):
    sink = new_sink(recording)
    if is_open:
        sink.open()
    tracemalloc.start()
    for step in range(1000):  # 9 MB in all
        sink.add_block(block(step), [0])
        sink.add_history(step, {"loss": row_of_number(step)})
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    if not is_open:
        sink.open()
    sink.flush()

    assert held < 10**6
    assert {0, 999} <= set(Part(*folder.parts(recording)).kept_steps)


def test_a_closed_block_replaces_its_snapshot(recording, new_sink, block):
    sink = new_sink(recording)
    sink.open()
    sink.set_open_block(block(0, nodes=10))
    sink.flush()
    assert len(list(Part(*folder.parts(recording)).step(0).nodes())) == 10
    sink.set_open_block(block(0, nodes=20))
    sink.add_block(block(0, nodes=30), [])
    sink.flush()
    assert len(list(Part(*folder.parts(recording)).step(0).nodes())) == 30
    assert not list(recording.rglob("ops-open.seg"))


def test_nothing_is_written_after_closing(recording, new_sink, block):
    sink = new_sink(recording)
    sink.open()
    sink.close()
    sink.add_block(block(0), [])
    sink.flush()
    assert Part(*folder.parts(recording)).kept_steps == []
