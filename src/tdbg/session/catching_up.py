"""Makes up, in the recording process, for what light mode and compiled code did not show."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import numpy as np

from tdbg.analysis.replaying.replay import Replayer
from tdbg.analysis.replaying.stores import LiveStore
from tdbg.capture.keeper import Keeper
from tdbg.model.columns import Columns
from tdbg.model.graph import Block, Step
from tdbg.model.op import Kind
from tdbg.model.outcome import Harmed
from tdbg.recording import blocks
from tdbg.recording.status import Status
from tdbg.session.engine import Engine
from tdbg.session.writer import Writer
from tdbg.sinks.file import FileSink


def replay(
    light_blocks: Sequence[Columns],
    keeper: Keeper,
    sink: FileSink,
    writer: Writer | None,
    *,
    is_alarmed: bool,
) -> list[dict[int, bytes]]:
    """The recording is saved first, as the system may kill a replay for its size."""
    if writer is not None:
        last = light_blocks[-1]
        sink.status.replaying = last.step if is_alarmed else None
        writer.queue_progress(with_open_block=True)
        with sink.writing() as files:
            sink.flush()
            if is_alarmed:
                files.add_values(keeper.leaves(last.serial), files.room_for_values() // 2)
    try:
        return [_rows(block, keeper, sink.status) for block in light_blocks]
    finally:
        sink.status.replaying = None


def open_regions(engine: Engine, harm: Harmed, sink: FileSink, writer: Writer) -> None:
    recorder = engine.recorder
    if harm.tensor.serial != recorder.log.serial:
        return
    sink.flush()
    block, replayer = _replayable(recorder.timeline.snapshot(), recorder.keeper, sink.status)
    with np.errstate(all="ignore"):
        harmed = recorder.log.values[harm.tensor.position]
        engine.open_regions(harmed, lambda position: replayer.peek(block.tensors[position]))
    writer.queue_progress(with_open_block=True)


def _replayable(columns: Columns, keeper: Keeper, status: Status) -> tuple[Block, Replayer]:
    block = blocks.as_graph(columns)
    Step(columns.step, [block])  # which names the nodes
    return block, Replayer(LiveStore([keeper.leaves(columns.serial)]), status)


def _rows(columns: Columns, keeper: Keeper, status: Status) -> dict[int, bytes]:
    rows: dict[int, bytes] = {}
    # What is made until memory runs out is still of use. The report says what is missing.
    with contextlib.suppress(MemoryError), np.errstate(all="ignore"):
        block, replayer = _replayable(columns, keeper, status)
        unread = (t for t in block.tensors if t.summary is None and not t.layout.form)
        replayer.summarise(
            (tensor for tensor in unread if tensor.node.kind is not Kind.ALLOCATE),
            lambda tensor, row: rows.update({tensor.position: row}),
        )
    return rows
