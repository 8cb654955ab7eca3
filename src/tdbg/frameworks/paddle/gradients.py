"""Logs the ops of a backward pass, from the gradients that autograd's hooks show.

A forward op gets an `OP_grad` node, which replay computes by differentiating that op again.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tdbg.capture.arrays import Sight
from tdbg.capture.log import Value
from tdbg.capture.scribe import Scribe
from tdbg.frameworks.paddle import internals, ops, sights
from tdbg.frameworks.paddle.arguments import Interned
from tdbg.frameworks.paddle.cells import Cell, Forward
from tdbg.frameworks.paddle.internals import BACKWARD
from tdbg.frameworks.paddle.tracker import Tracker
from tdbg.model import families
from tdbg.model.location import Stack
from tdbg.model.op import INPUT, Trait
from tdbg.model.summary import NO_ROW


@dataclass
class _Parts:
    """What a tensor has been given so far."""

    seen: list[Value] = field(default_factory=list)
    unseen: list[tuple[Forward, int]] = field(default_factory=list)  # an op and its input
    address: int = 0  # of the first
    earlier: Value | None = None  # what a leaf's gradient held before the pass
    total: Value | None = None


@dataclass
class Pass:
    stack: Stack
    serial: int
    is_accumulating: bool
    roots: list[Cell | None]
    parts: dict[Cell, _Parts] = field(default_factory=dict)
    by_row: dict[tuple[bytes, tuple[int, ...]], Value] = field(default_factory=dict)
    loose: list[Value] = field(default_factory=list)  # what went into nodes that are not hooked
    ops: list[Forward] = field(default_factory=list)


class Gradients:
    def __init__(self, scribe: Scribe, tracker: Tracker) -> None:
        self._scribe, self._recorder, self._tracker = scribe, scribe.recorder, tracker
        self._interned = Interned()
        self.passes: list[Pass] = []  # One may run within another, to recompute a layer.
        self.leaves: weakref.WeakSet[Cell] = weakref.WeakSet()
        tracker.find_gradient = self._find

    def begin(self, new: Pass, seeds: list[Value]) -> None:
        if (outer := self._current()) is not None:
            new.by_row = outer.by_row
        new.by_row.update({(bytes(seed.row), seed.layout.shape): seed for seed in seeds})
        self.passes.append(new)

    def arrives(self, cell: Cell, maker: Forward | None, slot: int, gradient: Any) -> None:
        if (now := self._current()) is None or not internals.tensors_in(gradient):
            return
        value = self.total(cell, gradient)
        if maker is None:
            for leaf in () if now.loose else list(self.leaves):  # It may reach any of them.
                self._parts(now, leaf)
            now.loose.append(value)
            internals.thread.differentiated = cell.site.stack if cell.site else ()
            return
        if not maker.incoming:
            now.ops.append(maker)
            for at, source in enumerate(() if maker.is_hooked else maker.cells):
                if source is not None:
                    self._parts(now, source).unseen.append((maker, at))
        maker.incoming[slot] = value

    def replace(self, cell: Cell, value: Value) -> None:
        """A hook of the program's has put another gradient in this one's place."""
        if (now := self._current()) is not None:
            parts = self._parts(now, cell)
            for op in now.ops[-1:]:
                op.incoming = {k: value if v is parts.total else v for k, v in op.incoming.items()}
            parts.seen, parts.unseen, parts.total = [value], [], value

    def given(self, op: Forward, gradients: list[tuple[int, Any]]) -> None:
        if (now := self._current()) is None or not gradients or not op.incoming:
            return
        pairs = [(cell, tensor) for at, tensor in gradients if (cell := op.cells[at]) is not None]
        all_parts = [self._parts(now, cell) for cell, _ in pairs]
        wanted = [at for at, _ in gradients]
        values = self._derive(op, wanted, [(sights.look(t), t) for _, t in pairs])
        for parts, value, (_, tensor) in zip(all_parts, values, pairs, strict=True):
            parts.seen.append(value)
            parts.address = parts.address or sights.address_of(tensor)

    def total(self, cell: Cell, gradient: Any) -> Value:
        """The value of all that a tensor was given, which the program has as `gradient`."""
        now = self.passes[-1]
        parts = self._parts(now, cell)
        if parts.total is None:
            parts.total = self._sum(now, cell, parts, gradient)
        now.by_row[bytes(parts.total.row), parts.total.layout.shape] = parts.total
        return parts.total

    def accumulate(self, cell: Cell, leaf: Any, gradient: Any) -> bool:
        """Logs a leaf's gradient after the pass. Says whether the pass has reached it."""
        now, tracker = self.passes[-1], self._tracker
        parts = self._parts(now, cell)
        if not (parts.seen or parts.unseen) and _is_as_before(parts, sights.look(gradient)):
            if parts.earlier is not None:
                tracker.hold_gradient(leaf, gradient, parts.earlier)
            return False
        cell.is_cleared = False
        if parts.earlier is None:
            if parts.total is not None and parts.total.row != sights.look(gradient).row:
                parts.total = None
            tracker.hold_gradient(leaf, gradient, self.total(cell, gradient))
            return True
        if (born := self._born_in_region(now, parts, gradient, [parts.earlier])) is not None:
            tracker.hold_gradient(leaf, gradient, born)
            return True
        terms = [parts.earlier, *parts.seen, *self._derive_unseen(parts)]
        is_known = len(terms) > 1 and not now.loose and all(term.ready for term in terms)
        if not is_known:
            terms = [parts.earlier, *parts.seen, *self._behind(now, parts)]
        elif len(terms) > 2:
            terms[1:] = [self._add(terms[1:], Sight(terms[1].layout, NO_ROW, None), None, ())]
        tracker.hold_gradient(leaf, gradient, parts.earlier)
        tracker.write(gradient, now.stack, is_kept=not is_known)
        self._log_sum("add", terms, (), is_known=is_known)
        return True

    def _current(self) -> Pass | None:
        if not self.passes:
            return None
        now, serial = self.passes[-1], self._recorder.log.serial
        if now.serial != serial:  # The pass is too long for one block.
            now.serial, now.parts, now.by_row, now.loose = serial, {}, {}, []
            for op in now.ops:
                op.incoming = {}
        return now

    def _parts(self, now: Pass, cell: Cell) -> _Parts:
        if (parts := now.parts.get(cell)) is None:
            parts = now.parts[cell] = _Parts()
            leaf = cell.leaf() if cell.leaf else None
            old = leaf._grad_ivar() if leaf is not None and now.is_accumulating else None
            if old is not None and sights.is_readable(old):
                if not cell.is_cleared:
                    parts.earlier = self._tracker.read(old, now.stack)
                self._tracker.release_gradient(old)
        return parts

    def _sum(self, now: Pass, cell: Cell, parts: _Parts, gradient: Any) -> Value:
        seen, unseen, place = parts.seen, parts.unseen, cell.site.stack if cell.site else ()
        is_alone = len(seen) == 1 and not unseen
        if is_alone and not now.loose and parts.address == sights.address_of(gradient):
            return seen[0]
        sight = sights.look(gradient)
        if is_alone and sight.row == seen[0].row:
            return seen[0]
        if not seen and not unseen and (known := self._find(sight)) is not None:
            return known
        if not seen and not unseen and (cell in now.roots or sights.is_zero(sight)):
            # The seed, or what stands for the gradient of an output that was not used.
            meaning = "ones_like" if cell in now.roots else "zeros_like"
            site = self._scribe.site(
                "full_like", (), meaning=meaning, traits=Trait.IMPURE, related=now.stack
            )
            value = self._output(sight, gradient, is_kept=True)
            self._scribe.add(site, BACKWARD, (None,), ())
            return value
        if not now.loose and not seen and len(unseen) == 1:
            return self._derive(unseen[0][0], [unseen[0][1]], [(sight, gradient)])[0]
        if (born := self._born_in_region(now, parts, gradient, [])) is not None:
            return born
        is_hidden = bool(now.loose) or (bool(unseen) and sight.is_nonfinite)
        if not is_hidden and len(seen) + len(unseen) > 1:
            terms = [*seen, *self._derive_unseen(parts)]
            if len(terms) == len(seen) + len(unseen):
                return self._add(terms, sight, gradient, place)
        value = self._output(sight, gradient, is_kept=True)
        place = unseen[0][0].site.stack if unseen else internals.thread.differentiated or place
        self._log_sum("add_n", [*seen, *self._behind(now, parts)], place, is_known=False)
        return value

    def _born_in_region(
        self, now: Pass, parts: _Parts, gradient: Any, earlier: list[Value]
    ) -> Value | None:
        """A sum that only compiled graphs can have spoilt is their output, so that they are opened.

        Its node is the gradient of the first, and says where the others are.
        """
        regions = [pair for pair in parts.unseen if pair[0].site.meaning == families.COMPILED]
        added = [*earlier, *parts.seen]
        if not regions or any(v.is_nonfinite for v in (*added, *self._behind(now, parts))):
            return None
        if not (sight := sights.look(gradient)).is_nonfinite:
            return None
        (op, at), *rest = regions
        others = [
            [other.node, [wanted], [[slot, v.position] for slot, v in other.incoming.items()]]
            for other, wanted in rest
            if other.serial == now.serial
        ]
        return self._derive(op, [at], [(sight, gradient)], added, others)[0]

    def _behind(self, now: Pass, parts: _Parts) -> list[Value]:
        """What the unseen terms of a sum may stem from."""
        incoming = [value for op, _ in parts.unseen for value in op.incoming.values()]
        loose = [value for value in now.loose if value.is_nonfinite]
        return [*dict.fromkeys([*incoming, *(loose or now.loose[-1:])])]

    def _derive_unseen(self, parts: _Parts) -> list[Value]:
        """Those that replay can compute. They get no summary."""
        serial = self._recorder.log.serial
        return [
            self._derive(op, [at], [(Sight(op.inputs[at].layout, NO_ROW, None), None)])[0]
            for op, at in parts.unseen
            if op.site.target and op.serial == serial and not op.inputs[at].layout.form
        ]

    def _derive(
        self,
        op: Forward,
        wanted: list[int],
        made: list[tuple[Sight, Any]],
        added_to: Sequence[Value] = (),
        other_calls: Sequence[Any] = (),
    ) -> list[Value]:
        scribe, forward = self._scribe, op.site
        is_here = op.serial == self._recorder.log.serial
        is_pure = is_here and bool(forward.target)
        *args, kwargs = op.arguments if is_here else (None,)
        inputs, more = [*op.inputs] if is_here else [], dict[str, Any]()
        if is_here and forward.op in ops.USES_RESULT:
            more["out"] = INPUT
            inputs += op.outputs[:1]
        more["out_grad"] = [INPUT if at in op.incoming else None for at in range(len(op.outputs))]
        inputs += [op.incoming[at] for at in sorted(op.incoming)]
        if added_to:
            more["added_to"] = [INPUT] * len(added_to)
            inputs += added_to
        if other_calls:
            more["other_calls"] = other_calls
        traits = Trait.NONE if is_pure else Trait.IMPURE
        if len(op.inputs) == len(op.outputs) == 1:
            traits |= forward.traits & Trait.POINTWISE
        site = scribe.site(
            f"{forward.op}_grad",
            (),
            meaning=forward.meaning + "_backward" * (forward.meaning != families.COMPILED),
            target=ops.DERIVATIVE + forward.target if is_pure else "",
            traits=traits,
            parameters=forward.parameters if is_here else (),
            scope=forward.scope,
            related=forward.stack,
        )
        scribe.announce(site, BACKWARD)
        values = [self._output(sight, tensor, is_kept=not is_pure) for sight, tensor in made]
        arguments = self._interned((*args, {**(kwargs or {}), **more, "wrt": wanted}))
        node = scribe.add(site, BACKWARD, arguments, inputs, forward=op.node if is_here else -1)
        if internals.is_on_cpu():
            self._recorder.log.times.put_since_last(node, is_op_time=True)
        return values

    def _add(self, terms: list[Value], sight: Sight, gradient: Any, place: Stack) -> Value:
        value = self._output(sight, gradient, is_kept=False)
        self._log_sum("add_n", terms, place, is_known=True)
        return value

    def _log_sum(self, op: str, terms: list[Value], place: Stack, *, is_known: bool) -> None:
        """One that is not known has terms that no hook saw, and its inputs only lead to them."""
        site = self._scribe.site(
            op if is_known else "unseen_grad",
            (),
            meaning="add" if is_known or op == "add" else "",
            target="sum" if is_known else "",
            traits=Trait.POINTWISE if is_known else Trait.IMPURE,
            parameters=("inputs",),
            related=place or self.passes[-1].stack,
        )
        self._scribe.add(site, BACKWARD, self._interned(([INPUT] * len(terms), None)), terms)

    def _output(self, sight: Sight, tensor: Any, *, is_kept: bool) -> Value:
        """Autograd adds to gradients in place, so one that is kept is copied."""
        if is_kept and sight.array is None and not sight.layout.form:
            sight = sight._replace(array=sights.copy_of(tensor))
        is_shown = self._recorder.probes and tensor is not None and not sight.layout.form
        shown = sights.borrow(tensor, sight.layout) if is_shown else None
        return self._scribe.output(sight, (), is_kept=is_kept, shown=shown)

    def _find(self, sight: Sight) -> Value | None:
        now = self._current()
        is_told = now is not None and sight.row is not NO_ROW
        return now.by_row.get((sight.row, sight.layout.shape)) if now and is_told else None

    def note(self, values: list[Value]) -> None:
        """Backward code in Python has computed these, and may hand them to autograd."""
        if (now := self._current()) is not None:
            now.by_row.update({(bytes(v.row), v.layout.shape): v for v in values})
            now.loose += [value for value in values if value.is_nonfinite]


def _is_as_before(parts: _Parts, sight: Sight) -> bool:
    return sights.is_zero(sight) if parts.earlier is None else sight.row == parts.earlier.row
