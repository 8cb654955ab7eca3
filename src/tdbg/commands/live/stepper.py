"""The stepper of a paused program. Its moves are the program's own."""

from __future__ import annotations

from collections.abc import Sequence

from tdbg.analysis.index import StepIndex
from tdbg.commands.live import screens
from tdbg.commands.live.cursor import LiveCursor
from tdbg.commands.suggest import hint
from tdbg.control.channel import Message, with_array
from tdbg.control.orders import Order, Pause
from tdbg.errors import UsageError
from tdbg.model.dtypes import Array
from tdbg.model.families import INJECTION
from tdbg.model.graph import Node, Tensor
from tdbg.model.injection import fitted
from tdbg.model.op import OUTPUT, Kind, Stage, flatten
from tdbg.model.stepping import FeedType, Move, Present, Target

_ONLY_FORWARDS = (
    "a running program cannot {}. Its recording can: leave with `exit`, and use `tdbg open`."
)


class LiveStepper:
    def __init__(self, cursor: LiveCursor) -> None:
        self._cursor = cursor
        self._targets: set[tuple[int, str]] = set()  # of earlier moves, with their steps
        self._known: tuple[StepIndex, list[Node], set[tuple[int, int]]] | None = None
        cursor.go_to(cursor.paused().step)

    @property
    def nodes(self) -> Sequence[Node]:
        return self._state()[1] if self._cursor.pause else []

    @property
    def next_at(self) -> int:
        return len(self._index.nodes) if self._cursor.pause else 0

    def labels(self, at: int) -> str:
        index, nodes, written = self._state()
        node, has_run = nodes[at], at < len(index.nodes)
        names = {node.name, *(tensor.name for tensor in node.outputs)}
        is_overridden = not names.isdisjoint(self._cursor.waiting) or (
            has_run and any(map(self._is_replaced, node.outputs))
        )
        facts = {
            "P": node.is_from_outside,
            "U": not node.outputs
            or all(t.layout.form for t in node.outputs)
            or node.kind in (Kind.OPAQUE, Kind.REREAD),
            "H": has_run and not node.is_from_outside,
            "I": has_run and any(map(self._cursor.part.has, node.outputs)),
            "O": is_overridden,
            "D": has_run
            and node.kind is Kind.LEAF
            and bool(node.outputs[0].own_name)
            and (node.block.serial, node.outputs[0].buffer) in written,
        }
        return "".join(label for label, is_so in facts.items() if is_so)

    def step(self, count: int) -> Move:
        return self._go(Order(ops=count), None)

    def cont(self, name: str, *, restore: bool, invalidate: bool) -> Move:
        if restore:
            raise UsageError(_ONLY_FORWARDS.format("restore its weights"))
        start = self._cursor.paused()
        step = start.step
        if (done := self._find(self._index, name)) is not None:
            is_just_made = done.ref in self._cursor.at_hand and not start.is_before_op
            if is_just_made or self._is_unread_input(done):
                return self._arrival(done.node, done)
            raise UsageError(
                f"{name} is already past in step {step}. `pt` shows it; `run` goes to the next."
            )
        if name in self._index.nodes_by_name:
            raise UsageError(f"{name} is already past in step {step}.")
        move = self._go(Order(target=self._name_ahead(name)), name)
        if (pause := self._cursor.pause) is not None and pause.reason == "missed":
            raise UsageError(
                f"{name} never ran in step {step}. The program is {screens.why_paused(pause)}."
            )
        return move

    def target(self, name: str) -> Target | None:
        """The shape of one that is still to come may differ from the last step's."""
        self._cursor.paused()
        if (tensor := self._find(self._index, name)) is None:
            self._name_ahead(name)
            return None
        return Target(tensor.name, tensor.layout.dtype, tensor.layout.shape)

    def inject(self, name: str, values: Array) -> Move:
        done = self._find(self._index, name)
        if done is not None and (latest := self._replacement(done)) is not None:
            sent = latest.name
        else:
            sent = done.name if done else self._name_ahead(name)
        if done is None and (like := self._expected(name)) is not None:
            fitted(values, name, like.layout.dtype, like.layout.shape)
        note = self._cursor.program.ask(with_array("inject", values, name=sent)).fields["note"]
        self._cursor.refresh()
        self._cursor.go_to(self._cursor.paused().step)
        tensor = self._find(self._index, name)
        is_done = tensor is not None and self._is_replaced(tensor)
        return Move(
            tensor.node if tensor else None, tensor if is_done else None, notes=[note] * bool(note)
        )

    def remove_override(self, name: str) -> Move:
        done = self._find(self._index, name)
        sent = done.name if done else self._name_ahead(name)
        self._cursor.program.ask(Message("withdraw", {"name": sent}))
        self._cursor.refresh()
        self._cursor.go_to(self._cursor.paused().step)
        return Move(notes=[f"Nothing will be injected into {name}."])

    def back(self, count: int) -> Move:
        raise UsageError(_ONLY_FORWARDS.format("go back"))

    def restore(self) -> Move:
        raise UsageError(_ONLY_FORWARDS.format("restore its weights"))

    def present(self, tensor: Tensor) -> Present | None:
        return self._cursor.present(tensor)

    def close(self) -> None:
        """The program stays where it is."""

    @property
    def _index(self) -> StepIndex:
        return self._cursor.index_of(self._cursor.paused().step)

    def _state(self) -> tuple[StepIndex, list[Node], set[tuple[int, int]]]:
        """The step so far, all its nodes as far as known, and the buffers that it has written."""
        index = self._index
        if self._known is None or self._known[0] is not index:
            expected = self._cursor.expected
            ahead = [] if expected is None else _still_to_come(expected, index)
            written = {(n.block.serial, t.buffer) for n in index.nodes for t in _written_by(n)}
            self._known = index, index.nodes + ahead, written
        return self._known

    def _go(self, order: Order, name: str | None) -> Move:
        cursor, before = self._cursor, self._index
        cursor.resume(order, "running; Ctrl-C pauses")
        if (pause := cursor.pause) is None:
            if cursor.program.state == "running":
                raise UsageError(cursor.program.why_not_paused)
            cursor.stepper = None
            verdict = cursor.job.verdict
            harm = f" {verdict.harm} `report` has more." if verdict else ""
            raise UsageError(f"{screens.how_it_ended(cursor)}, before it got there.{harm}")
        cursor.stepper = None  # `go_to` would close it.
        cursor.go_to(pause.step)
        cursor.stepper = self
        ran = (
            cursor.index_of(before.number).nodes[len(before.nodes) :]
            if before.number in cursor.part.kept_steps
            else []
        )
        tensor = self._find(self._index, pause.tensor) if pause.tensor else None
        node = (
            tensor.node
            if tensor
            else None
            if pause.is_before_op
            else self._index.nodes_by_name.get(pause.node)
        )
        return self._arrival(node, tensor, self._updated(before.number, ran), _notes(pause))

    def _arrival(
        self,
        node: Node | None,
        tensor: Tensor | None,
        updated: Sequence[str] = (),
        notes: Sequence[str] = (),
    ) -> Move:
        tensor = tensor or next(iter(node.outputs if node else []), None)
        feeds = {t.name: self._feed_type(t) for t in (node.inputs if node else [])}
        if tensor is not None:
            self._targets.add((tensor.node.block.step, tensor.name))
        return Move(
            node, tensor if tensor and tensor.summary else None, feeds, updated, notes=notes
        )

    def _feed_type(self, tensor: Tensor) -> FeedType:
        if tensor.node.op == INJECTION:
            return "override"
        if (tensor.node.block.step, tensor.name) in self._targets:
            return "handle"
        return "client" if tensor.node.is_from_outside else "dumped_intermediate"

    def _updated(self, step: int, ran: Sequence[Node]) -> list[str]:
        if not ran:
            return []
        written = {(node.block.serial, t.buffer) for node in ran for t in _written_by(node)}
        named = {
            n: t
            for block in self._cursor.index_of(step).step.blocks
            for n, t in block.named.items()
        }
        weights = (name for name in named if name.rpartition(".")[0] not in named)
        return [n for n in weights if (named[n].node.block.serial, named[n].buffer) in written]

    def _name_ahead(self, name: str) -> str:
        """A gradient gets its own name only at the update, so the program is told its node's."""
        expected = self._cursor.expected
        if expected is None or name in expected.nodes_by_name:
            return name
        if (tensor := self._expected(name)) is None:
            near = hint(name, expected.tensor_names, "`break` can wait for one that is new.")
            raise UsageError(
                f"{name} did not run in step {expected.number}, so it is not ahead.{near}"
            )
        return tensor.name if tensor.node.kind is Kind.LEAF else f"{tensor.node.name}:{tensor.slot}"

    def _expected(self, name: str) -> Tensor | None:
        expected = self._cursor.expected
        return None if expected is None else self._find(expected, name)

    def _find(self, index: StepIndex, name: str) -> Tensor | None:
        with self._cursor.visiting(index.number):
            return self._cursor.find_tensor(name)

    def _replacement(self, tensor: Tensor) -> Tensor | None:
        injections = [node for node in self._index.consumers(tensor) if node.op == INJECTION]
        return injections[-1].outputs[0] if injections else None

    def _is_replaced(self, tensor: Tensor) -> bool:
        return self._replacement(tensor) is not None

    def _is_unread_input(self, tensor: Tensor) -> bool:
        return tensor.node.kind is Kind.LEAF and not self._index.consumers(tensor)


def _still_to_come(expected: StepIndex, done: StepIndex) -> list[Node]:
    return [
        node
        for node in expected.nodes
        if node.name not in done.nodes_by_name
        and node.op != INJECTION
        and node.stage is not Stage.SETUP
    ]


def _written_by(node: Node) -> list[Tensor]:
    """Its outputs that lie in memory which was there before."""
    if node.kind is not Kind.COMPUTE:
        return []
    buffers = {tensor.buffer for tensor in node.inputs}
    has_destination = OUTPUT in flatten([node.args, node.kwargs])
    return [tensor for tensor in node.outputs if has_destination or tensor.buffer in buffers]


def _notes(pause: Pause) -> list[str]:
    is_as_asked = pause.reason in ("op", "target")
    return [*pause.notes, *[f"The program is {screens.why_paused(pause)}."] * (not is_as_asked)]
