"""The stepper on a recorded step. Moving costs a replay, and never changes the recording."""

from __future__ import annotations

import functools
import gc
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from tdbg.analysis import updates
from tdbg.analysis.changing.branch import Branch, injection
from tdbg.analysis.index import StepIndex
from tdbg.analysis.replaying.values import Values
from tdbg.analysis.replaying.variants import Variant
from tdbg.errors import UsageError, ValueUnavailable
from tdbg.model.dtypes import Array
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Kind, Trait
from tdbg.model.stepping import FeedType, Move, Present, Target


def target_of(tensor: Tensor) -> Target:
    if not _can_be_fed(tensor):
        raise UsageError(f"{tensor.name} has no elements that can be replaced: {tensor.layout}.")
    return Target(tensor.name, tensor.layout.dtype, tensor.layout.shape)


class RecordedStepper:
    def __init__(self, index: StepIndex, values: Values, find: Callable[[str], Tensor]) -> None:
        """`find` gives the step's tensor of a name, or raises a UsageError."""
        self.nodes, self.next_at = index.nodes, 0
        self._index, self._values, self._find = index, values, find
        self._places = {node: at for at, node in enumerate(index.nodes)}
        self._writes = updates.writes_by_tensor(index.step.blocks)
        self._overrides: dict[Tensor, Tensor] = {}
        self._carried: dict[Tensor, Tensor] = {}  # updated weights that the step now starts from
        self._carries_updates = False
        self._handles: set[Tensor] = set()  # as the branch has them, so a change drops them
        self._branch = Branch((), {})
        self._has_frozen = False

    def labels(self, at: int) -> str:
        node, branch = self.nodes[at], self._branch
        outputs = node.outputs
        is_handle = any(branch[tensor] in self._handles for tensor in outputs)
        is_overridden = any(tensor in self._overrides for tensor in outputs)
        is_stored = any(self._values.is_at_hand(branch[tensor]) for tensor in outputs)
        holds = {
            "P": node.is_from_outside,
            "U": not any(map(_can_be_fed, outputs)),
            "H": is_handle and not is_overridden,
            "I": is_stored and not (is_handle or is_overridden or node.is_from_outside),
            "O": is_overridden,
            "D": any(t in self._carried or self._done_writes(t) for t in outputs),
        }
        return "".join(letter for letter, is_so in holds.items() if is_so)

    def step(self, count: int) -> Move:
        left = len(self.nodes) - self.next_at
        if not left:
            raise UsageError(f"step {self._index.number} has no more nodes. `back` goes back.")
        move = self._move(self.next_at + min(count, left))
        return _noted(move, f"Step {self._index.number} ends here.") if count >= left else move

    def back(self, count: int) -> Move:
        if not self.next_at:
            return Move(notes=[f"Step {self._index.number} begins here."])
        move = self._move(max(self.next_at - count, 0))
        return move if self.next_at else _noted(move, f"Step {self._index.number} begins here.")

    def cont(self, name: str, *, restore: bool, invalidate: bool) -> Move:
        node = self._index.nodes_by_name.get(name)
        tensor = None if node is not None and not node.outputs else self._find(name)
        stop = self._places[tensor.node if tensor else self._index.nodes_by_name[name]] + 1
        restored = self.restore().restored if restore else ()
        if self._carries_updates and stop < self.next_at:
            self._carry_updates()
        move = self._move(stop, tensor)
        self._carries_updates |= invalidate
        return replace(move, restored=[*restored, *move.restored])

    def target(self, name: str) -> Target:
        return target_of(self._find(name))

    def inject(self, name: str, values: Array) -> Move:
        tensor = self._find(name)
        self._overrides[tensor] = injection(tensor, values)
        return self._after_change(tensor)

    def remove_override(self, name: str) -> Move:
        tensor = self._find(name)
        if self._overrides.pop(tensor, None) is None:
            return Move(notes=[f"{tensor.name} is not overridden."])
        return self._after_change(tensor)

    def restore(self) -> Move:
        if not (dirty := self._dirty()):
            return Move(notes=["No weight has been updated yet."])
        firsts = [self._places[w.node] for t in dirty for w in self._done_writes(t)[:1]]
        self.next_at, self._carries_updates = min([self.next_at, *firsts]), False
        if self._carried:
            self._carried = {}
            self._rebuild()
        return Move(restored=_weight_names(dirty))

    def present(self, tensor: Tensor) -> Present | None:
        writes = self._done_writes(tensor)
        if (now := self._now(tensor)) is tensor:
            return None
        values = self._values.of(now, with_ancestors=True)
        if writes:
            note = f"It was updated by {writes[-1].node.name}. `restore` takes that back."
        elif tensor in self._overrides:
            note = "It is overridden: these are not the recorded values."
        elif now.summary and tensor.summary and now.summary.agrees_with(tensor.summary):
            note = f"It was recomputed from {self._causes(now)}, and has the recorded summary."
        else:
            note = f"It was recomputed from {self._causes(now)}, and differs from the recording."
        return Present(values, " ".join([note, *self._branch.blind_spots.caveats(tensor.node)]))

    def close(self) -> None:
        self._values.replayer.forget(self._branch.variants())
        if self._has_frozen:
            gc.unfreeze()

    def _spare_the_collector(self) -> None:
        """Each scan of the framework's own objects would stall a move for 100 ms."""
        if self._values.replayer.ops_run and not self._has_frozen and not gc.get_freeze_count():
            gc.freeze()
            self._has_frozen = True

    def _move(self, stop: int, tensor: Tensor | None = None) -> Move:
        """Runs the nodes on the way too, so that a step back from there finds them done."""
        start, node = self.next_at, self.nodes[stop - 1] if stop else None
        tensor = tensor or next(iter(node.outputs if node else ()), None)
        passed = [t for each in self.nodes[start:stop] for t in each.outputs]
        wanted = [self._branch[t] for t in (*passed, *filter(None, [tensor]))]
        feeds = dict(self._feeds(node)) if node else {}
        later = functools.partial(
            self._distance_ahead if stop > start else self._distance_back, stop
        )
        self._values.replayer.advance(wanted, later)
        self._spare_the_collector()
        self.next_at = stop
        if tensor is not None and self._values.is_at_hand(self._branch[tensor]):
            self._handles.add(self._branch[tensor])
        written = self._written_between(*sorted((start, stop)))
        if stop < start:
            return Move(node, tensor, feeds, restored=written)
        return Move(node, tensor, feeds, updated=written)

    def _distance_ahead(self, at: int, tensor: Tensor) -> int | None:
        """In nodes, to its next reader. What was just made is about to be shown."""
        recorded = tensor.node.block.tensors[tensor.position]
        places = map(self._places.__getitem__, (recorded.node, *self._index.consumers(recorded)))
        return next((place - at + 2 for place in places if place >= at - 1), None)

    def _distance_back(self, at: int, tensor: Tensor) -> int | None:
        place = self._places.get(tensor.node.block.nodes[tensor.node.position], at)
        return at - place if place < at else None

    def _feeds(self, node: Node) -> Iterator[tuple[str, FeedType]]:
        for tensor in () if node.site.traits & Trait.SHAPE_ONLY else node.inputs:
            if tensor in self._overrides:
                yield tensor.name, "override"
            elif self._branch[tensor] in self._handles and not tensor.node.is_from_outside:
                yield tensor.name, "handle"
            else:
                is_fed = tensor.node.is_from_outside
                yield tensor.name, "client" if is_fed else "dumped_intermediate"
        reaching = {name for t in node.outputs for name in _injections(self._branch[t])}
        for tensor in self._overrides:
            if tensor.name in reaching:
                yield tensor.name, "override"

    def _after_change(self, tensor: Tensor) -> Move:
        start = self.next_at
        if writes := self._done_writes(tensor):  # The value is that from before the update.
            self.next_at = self._places[writes[0].node]
        self._rebuild()
        notes = self._branch.blind_spots.caveats()
        if tensor in self._overrides and tensor.node.kind is Kind.VIEW and tensor.node.inputs:
            base = _base(tensor).name
            notes.insert(0, f"It shares memory with {base}, so later readers of that see it too.")
        restored = self._written_between(self.next_at, start)
        return Move(tensor.node, tensor, restored=restored, notes=notes)

    def _rebuild(self) -> None:
        before, injections = self._branch, self._carried | self._overrides
        self._branch = Branch(self.nodes if injections else (), injections, earlier=before)
        dropped = set(before.variants()).difference(self._branch.variants())
        self._values.replayer.forget(dropped)
        self._handles -= dropped

    def _carry_updates(self) -> None:
        """Start the step again from the weights as they are now."""
        carried = {}
        for tensor in filter(self._done_writes, self._writes):
            try:
                carried[tensor] = injection(tensor, np.array(self._values.of(self._now(tensor))))
            except ValueUnavailable as error:
                raise UsageError(f"{error} `cont -r` goes back without the update.") from None
        for tensor in carried:
            self._overrides.pop(tensor, None)
        self._carried |= carried
        self._carries_updates, self.next_at = False, 0
        self._rebuild()

    def _now(self, tensor: Tensor) -> Tensor:
        if not (writes := self._done_writes(tensor)):
            return self._branch[tensor]
        return self._branch.after(tensor, writes, writes[-1].node.position + 1)

    def _done_writes(self, tensor: Tensor) -> list[Tensor]:
        return [w for w in self._writes.get(tensor, ()) if self._places[w.node] < self.next_at]

    def _dirty(self) -> list[Tensor]:
        return [t for t in self._writes if t in self._carried or self._done_writes(t)]

    def _written_between(self, start: int, stop: int) -> list[str]:
        def is_between(write: Tensor) -> bool:
            return start <= self._places[write.node] < stop

        return _weight_names(
            [t for t, writes in self._writes.items() if any(map(is_between, writes))]
        )

    def _causes(self, tensor: Tensor) -> str:
        names = _injections(tensor)
        causes = [f"the override of {t.name}" for t in self._overrides if t.name in names]
        is_carried = any(weight.name in names for weight in self._carried)
        return " and ".join(itertools.chain(causes, ["the updated weights"] * is_carried))


def _can_be_fed(tensor: Tensor) -> bool:
    return not tensor.layout.form and tensor.layout.count > 0


def _injections(tensor: Tensor) -> frozenset[str]:
    return tensor.node.injections if isinstance(tensor.node, Variant) else frozenset()


def _base(tensor: Tensor) -> Tensor:
    while tensor.node.kind is Kind.VIEW and tensor.node.inputs:
        tensor = tensor.node.inputs[0]
    return tensor


def _weight_names(tensors: Sequence[Tensor]) -> list[str]:
    return [t.name for t in tensors if not updates.is_optimizer_state(t.name, t.node.block)]


def _noted(move: Move, note: str) -> Move:
    return replace(move, notes=[*move.notes, note])
