"""The outputs of debug ops on the tensors of a block that is over."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from tdbg.analysis.replaying.replay import Replayer
from tdbg.analysis.replaying.stores import LiveStore
from tdbg.capture.keeper import Keeper
from tdbg.errors import ValueUnavailable
from tdbg.model.columns import Columns, Leaves
from tdbg.model.dtypes import NUMPY_DTYPES, Array
from tdbg.model.dumps import IDENTITY, NAN_COUNT, Header
from tdbg.model.graph import Block
from tdbg.model.op import Kind
from tdbg.model.summary import ROW, Summary
from tdbg.recording import blocks
from tdbg.recording.status import Status
from tdbg.session.dumping.copies import Copy
from tdbg.session.dumping.outline import Wanted
from tdbg.session.dumping.selection import Order
from tdbg.session.dumping.share import Share
from tdbg.sinks.debug import packing
from tdbg.sinks.debug.losses import Losses
from tdbg.tfdbg import debug_ops, tensors
from tdbg.tfdbg.debug_ops import DebugOp
from tdbg.tfdbg.wire import Bytes

_WITHOUT_VALUES = ("meta", "uninitialised")  # forms
_TOO_LARGE = "a tensor exceeds a quarter of --max-memory"
_NOT_KEPT = "values were neither kept nor could be replayed"


class Outputs:
    """They come from the copy made at the op, else from the summary, the leaves or a replay."""

    def __init__(
        self, block: Columns, keeper: Keeper, status: Status, share: Share, losses: Losses
    ) -> None:
        self._block, self._keeper, self._status = block, keeper, status
        self._share, self._losses = share, losses
        self._leaves: Leaves | None = None
        self._replay: tuple[Block, Replayer] | None = None

    def of(self, wanted: Wanted, copy: Copy) -> Iterator[tuple[Order, Bytes]]:
        layout = self._block.layouts[wanted.position]
        is_blank = layout.form in _WITHOUT_VALUES or (wanted.kind is Kind.ALLOCATE and layout.count)
        header = Header(layout.dtype, layout.shape, not is_blank)
        for order in self._fitting(wanted, header, "" if is_blank else layout.form):
            try:
                if order.op.name == IDENTITY:
                    yield order, self._identity(wanted.position, header, copy)
                elif not order.op.mutes(output := self._numbers(order.op, wanted, header, copy)):
                    yield order, packing.tensor(output)
            except ValueUnavailable as reason:
                self._losses.add(1, str(reason), example=wanted.name)

    def _fitting(self, wanted: Wanted, header: Header, form: str) -> Sequence[Order]:
        fitting = [order for order in wanted.orders if not form and order.op.fits(header.dtype)]
        for order in wanted.orders if len(fitting) < len(wanted.orders) else ():
            if order not in fitting and not order.is_tolerant:
                why = f"{order.op.name} does not take a tensor of type {form or header.dtype}"
                self._losses.add(1, why, example=wanted.name)
        return fitting

    def _identity(self, position: int, header: Header, copy: Copy) -> Bytes:
        if not header.is_initialized:
            return packing.uninitialized(header)
        if copy.identity is None:
            if self._block.layouts[position].nbytes > self._share.for_copies:
                raise ValueUnavailable(_TOO_LARGE)
            copy.identity = packing.tensor(self._values(position))
        return copy.identity

    def _numbers(self, op: DebugOp, wanted: Wanted, header: Header, copy: Copy) -> Array:
        if op in copy.outputs:
            return copy.outputs[op]
        if not header.is_initialized:
            return debug_ops.of_values(op, header, None)
        summary = Summary(*ROW.unpack_from(self._block.rows, wanted.position * ROW.size))
        is_summed_up = summary.negative >= 0 and not op.has_bounds
        rough = debug_ops.of_summary(op, header, summary) if is_summed_up else None
        if rough is not None and (op.name == NAN_COUNT or op.mutes(rough)):
            return rough
        if copy.identity is not None:
            return debug_ops.of_values(op, header, tensors.decode(copy.identity).array)
        try:
            return debug_ops.of_values(op, header, self._values(wanted.position))
        except ValueUnavailable:
            if rough is None:
                raise
            return rough

    def _values(self, position: int) -> Array:
        block, layout = self._block, self._block.layouts[position]
        if not layout.count:
            return np.empty(layout.shape, NUMPY_DTYPES[layout.dtype])
        leaves = self._leaves = self._leaves or self._keeper.leaves(block.serial)
        if position in leaves.tensors and (array := leaves.tensors[position][1]()) is not None:
            return np.broadcast_to(array, layout.shape)
        if self._replay is None:
            graph = blocks.as_graph(block)
            self._replay = graph, Replayer(LiveStore([leaves]), self._status)
        graph, replayer = self._replay
        replayer.memory = self._share.for_replay
        try:
            return replayer.hold(graph.tensors[position], with_ancestors=True)
        except ValueUnavailable:
            raise ValueUnavailable(_NOT_KEPT) from None
        finally:
            self._share.note(replayed=replayer.bytes_held)
