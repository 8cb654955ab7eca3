"""Checks watchpoints against what a recording holds."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from tdbg.analysis.replaying.values import Values
from tdbg.errors import ValueUnavailable
from tdbg.model.columns import Columns
from tdbg.model.dtypes import Array
from tdbg.model.families import UNSCALE
from tdbg.model.graph import LEARNING_RATE, Block, Ref, Tensor
from tdbg.model.summary import NO_ROW, ROW, figures_of
from tdbg.recording.part import Part
from tdbg.watching import scaling
from tdbg.watching.final import FinalWeights
from tdbg.watching.ledger import Ledger
from tdbg.watching.roster import Roster
from tdbg.watching.sheets import Sheets, lone_tensors

Track = Callable[[Sequence[int]], Iterable[int]]

_IN_HISTORY = ("weight", "gradient", "loss")
_NO_BLOCK = -1  # the serial of what stands for a step that has only its history


class Recheck:
    """Steps whose ops were thinned away still have the summaries of weights, gradients and loss."""

    def __init__(self, part: Part, values: Values, *, has_ended: bool) -> None:
        self._part, self._values, self._has_ended = part, values, has_ended
        history = part.history
        self._entries = history.entries[np.argsort(history.entries["step"], kind="stable")]
        self._rates = {step: s.mean for step, s in history.series(LEARNING_RATE).items()}
        self._steps = self._entries["step"].copy()
        self._likenesses: dict[str, Tensor] = {}  # what the names in the history stand for
        self._scaled: set[str] = set()  # The history lacks the scale that these gradients hold.
        samples = part.kept_steps[:1] + part.kept_steps[-2:]
        for block in (block for step in samples for block in part.step(step).blocks):
            losses = {f"loss_{n}".removesuffix("_1"): t for n, t in enumerate(block.losses, 1)}
            self._likenesses |= block.named | losses
            self._scaled |= _scaled_gradients(block)

    def run(self, ledgers: Sequence[Ledger], only: int | None, track: Track) -> None:
        """Check one step, or with None all of them."""
        kept = set(self._part.kept_steps)
        from_history = [each for each in ledgers if each.watchpoint.selection.kind in _IN_HISTORY]
        known = kept | set(self._steps.tolist() if from_history else ())
        steps = sorted(known if only is None else known & {only - 1, only})
        buffers = frozenset(self._part.status.buffers)
        sheets, final = Sheets(buffers), FinalWeights(buffers)
        with np.errstate(all="ignore"):
            for step in track(steps):
                is_kept, is_asked = step in kept, only in (None, step)
                for block in self._blocks(step) if is_kept else [self._of_history(step)]:
                    sheet = sheets.open(block, self._read, self._rates.get(step - 1))
                    for ledger in (ledgers if is_kept else from_history) if is_asked else ():
                        ledger.check(sheet)
                    sheets.close(sheet)
                    final.see(sheet)
            if only is None and self._has_ended:
                self._check_final(ledgers, final)

    def _check_final(self, ledgers: Sequence[Ledger], final: FinalWeights) -> None:
        """A tensor filter takes only the tensors of a step."""
        if sheet := final.sheet(self._read, self._rates.get):
            for ledger in (each for each in ledgers if each.watchpoint.function is None):
                ledger.check(sheet)

    def _blocks(self, step: int) -> list[Columns]:
        return [columns_of(block) for block in self._part.step(step).blocks]

    def _of_history(self, step: int) -> Columns:
        start, stop = np.searchsorted(self._steps, [step, step + 1])
        entries, names = self._entries[start:stop], self._part.history.names
        rows = {
            names[number]: summary.tobytes()
            for number, summary in zip(entries["name"].tolist(), entries["summary"], strict=True)
            if names[number] in self._likenesses
        }
        tensors = [self._likenesses[name] for name in rows]
        return lone_tensors(
            _NO_BLOCK,
            step,
            sites=[tensor.node.site for tensor in tensors],
            stages=[int(tensor.node.stage) for tensor in tensors],
            layouts=[tensor.layout for tensor in tensors],
            rows=b"".join(NO_ROW if name in self._scaled else row for name, row in rows.items()),
            names=[tensor.name for tensor in tensors],
            losses=[at for at, tensor in enumerate(tensors) if tensor in tensor.node.block.losses],
        )

    def _read(self, ref: Ref) -> Array | None:
        tensor = self._part.tensor(ref)
        if tensor is None or self._values.source(tensor) in ("not kept", "not readable"):
            return None
        try:
            return self._values.of(tensor, with_ancestors=True)
        except ValueUnavailable:
            return None


def _scaled_gradients(block: Block) -> set[str]:
    if not any(node.meaning == UNSCALE for node in block.nodes):
        return set()
    columns = columns_of(block)
    scales = scaling.scales(columns, Roster(columns, None, ()))
    return {name for name, tensor in block.named.items() if tensor.position in scales}


def columns_of(block: Block) -> Columns:
    nodes, tensors = block.nodes, block.tensors
    rows = (ROW.pack(*figures_of(t.summary)) if t.summary else NO_ROW for t in tensors)
    return Columns(
        serial=block.serial,
        step=block.step,
        sites=[node.site for node in nodes],
        stages=[int(node.stage) for node in nodes],
        arguments=[(*node.args, node.kwargs) for node in nodes],
        input_counts=[len(node.inputs) for node in nodes],
        output_counts=[len(node.outputs) for node in nodes],
        forwards=[],
        inputs=[tensor.position for node in nodes for tensor in node.inputs],
        layouts=[tensor.layout for tensor in tensors],
        buffers=[tensor.buffer for tensor in tensors],
        rows=b"".join(rows),
        named={name: tensor.position for name, tensor in block.named.items()},
        losses=[tensor.position for tensor in block.losses],
        batches=[],
        notes=[],
        deliberate=[tensor.position for tensor in tensors if tensor.deliberate],
        earlier={},
        node_names=[node.name for node in nodes] if block.serial < _NO_BLOCK else None,
    )
