"""A sink holds little in memory, whether or not anyone flushes it."""

import tracemalloc

import pytest

from tdbg.model.columns import Columns
from tdbg.model.layout import Layout
from tdbg.model.op import Kind, Site, Stage, Trait
from tdbg.model.summary import row_of_number
from tdbg.recording import folder
from tdbg.recording.part import Part
from tdbg.recording.status import Status
from tdbg.sinks.file import FileSink

SITE = Site("ones", "aten.ones.default", Kind.COMPUTE, Trait.NONE, (), "", (), ())
LAYOUT = Layout("float32", ())


def block(step, nodes=100):
    return Columns(
        serial=step,
        step=step,
        sites=[SITE] * nodes,
        stages=[Stage.FORWARD] * nodes,
        arguments=[(None,)] * nodes,
        input_counts=[0] * nodes,
        output_counts=[1] * nodes,
        forwards=[-1] * nodes,
        inputs=[],
        layouts=[LAYOUT] * nodes,
        buffers=list(range(nodes)),
        rows=row_of_number(step) * nodes,
        named={},
        losses=[],
        batches=[],
        notes=[],
        deliberate=[],
        earlier={},
    )


@pytest.fixture
def recording(tmp_path):
    return folder.create(tmp_path / "rec", ["train"])


def new_sink(recording, max_disk=10**9):
    return FileSink(recording, Status("host", 1, 0, {}, max_disk, 10**6), max_disk)


@pytest.mark.parametrize("is_open", [True, False])
def test_the_queue_is_bounded_when_no_flush_comes(recording, is_open):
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


def test_a_closed_block_replaces_its_snapshot(recording):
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


def test_nothing_is_written_after_closing(recording):
    sink = new_sink(recording)
    sink.open()
    sink.close()
    sink.add_block(block(0), [])
    sink.flush()
    assert Part(*folder.parts(recording)).kept_steps == []


def test_a_process_gets_the_disk_that_earlier_ones_left(recording):
    for _ in range(6):
        sink = new_sink(recording, max_disk=2 * 10**6)
        sink.open()
        for step in range(100):
            sink.add_block(block(step), [])
        sink.flush()
    assert folder.size(recording) <= 2 * 10**6
    assert all(99 in Part(part).kept_steps for part in folder.parts(recording))
