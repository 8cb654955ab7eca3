"""Names for the nodes of the step in progress.

A recording's names depend on what came of each op, which a pause cannot wait for. So an op is
taken to have the stage that it had in the step before, and otherwise the likeliest one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping

from tdbg.capture import phases
from tdbg.capture.log import Value
from tdbg.capture.loops import Loops
from tdbg.capture.recorder import Recorder
from tdbg.control.facts import NodeFacts, lone_tensor
from tdbg.model.columns import Columns
from tdbg.model.graph import Tensor, stem
from tdbg.model.location import Stack
from tdbg.model.op import Kind, Site, Stage


class Names:
    """Its callers hold the recorder's lock."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._loops = recorder, Loops(recorder.stacks.instructions)
        self.step, self.log = 0, recorder.log
        self.stages: list[int] = []
        self._nodes: list[str] = []
        self._own: dict[Value, str] = {}
        self._named = 0
        self._early: dict[str, Value] = {}  # names that the log does not have yet
        self._counts: Counter[str] = Counter()
        self._counts_before: Counter[str] = Counter()  # in the step's earlier blocks
        self._forward_sites: set[Site] = set()
        self._is_in_loop: Callable[[Stack], bool] | None = None
        self._loop_stack: Stack | None = None

    @property
    def has_loop(self) -> bool:
        return self._is_in_loop is not None

    @property
    def values_in_setup(self) -> int:
        return self.log.value_ends[self.stages.count(Stage.SETUP)]

    def learn(self, block: Columns) -> None:
        """From a block that is over, which of its ops led to a loss."""
        pairs = zip(block.sites, block.stages, strict=True)
        if sites := {site for site, stage in pairs if stage == Stage.FORWARD}:
            self._forward_sites = sites

    def look_for_loop(self, stack: Stack) -> None:
        """Until training has begun for sure, take the loop around this stack for its own."""
        timeline = self._recorder.timeline
        if timeline.loop_stack is not None or (self._is_in_loop and self._is_in_loop(stack)):
            return
        if found := self._loops.training_loop(stack, timeline.setup_stack):
            self._is_in_loop = found
            self._start_block_again()

    def is_in_straight_script(self, stack: Stack) -> bool:
        """Whether the user's own code runs this op, in a script that has no loop to wait for."""
        own = [frame for frame in stack if frame.is_user]
        return bool(own) and own[0] is stack[0] and not any(map(self._loops.has_any, own))

    def catch_up(self, step: int, own_names: Mapping[str, Value] | None = None) -> None:
        timeline, log = self._recorder.timeline, self._recorder.log
        if log is not self.log or step != self.step:
            self._name_new_nodes()
            self._counts_before = self._counts if step == self.step else Counter()
            self.step, self.log, self._early = step, log, {}
            self._start_block_again()
        if timeline.loop_stack is not self._loop_stack and timeline.loop_stack is not None:
            self._loop_stack = timeline.loop_stack
            self._is_in_loop = self._loops.training_loop(timeline.loop_stack, timeline.setup_stack)
            self._start_block_again()
        for name, value in (own_names or {}).items():
            if name not in log.named and (name.endswith(".grad") or name not in self._early):
                self._own.pop(self._early.get(name, value), None)
                self._early[name], self._own[value] = value, name
        self._name_new_nodes()

    def columns(self) -> Columns:
        """The block so far, such that a reader gives it these names."""
        columns = self.log.columns(self.step, [*map(int, self.stages)])
        columns.named |= {name: value.position for name, value in self._named_values().items()}
        return columns

    def node(self, position: int) -> str:
        return self._nodes[position]

    def coming(self, site: Site, stage: int, is_differentiable: bool) -> str:
        """The name of the op that is about to run."""
        name = stem(site, self._stage(site, stage, is_differentiable))
        return f"{name}_{self._counts[name] + 1}"

    def of(self, value: Value) -> list[str]:
        """All that it goes by, its usual name first."""
        node, slot = self._nodes[value.node], value.position - self.log.value_ends[value.node]
        own = [self._own[value]] if value in self._own else []
        return [*own, f"{node}:{slot}", *[node] * (slot == 0)]

    def find(self, name: str) -> Value | None:
        if name in (named := self._named_values()):
            return named[name]
        node, _, slot = name.rpartition(":")
        node, slot = (node, slot) if slot.isdecimal() and node in self._nodes else (name, "0")
        outputs = self.log.outputs_of(self._nodes.index(node)) if node in self._nodes else []
        return next(iter(outputs[int(slot) :]), None)

    def has_run(self, node: str) -> bool:
        name, _, number = node.rpartition("_")
        return number.isdecimal() and 0 < int(number) <= self._counts[name]

    def tensor(self, value: Value) -> Tensor:
        """As a filter sees it."""
        site, at = self.log.sites[value.node], value.node
        summary = value.summary if value.ready and value.summary.negative >= 0 else None
        node = NodeFacts(
            self._nodes[at], site.op, site.scope, site.kind, self.stages[at], self.step
        )
        return lone_tensor(self.of(value)[0], value.layout, summary, node)

    def _named_values(self) -> dict[str, Value]:
        return self.log.named | {n: v for n, v in self._early.items() if n not in self.log.named}

    def _start_block_again(self) -> None:
        self.stages, self._nodes, self._own, self._named = [], [], {}, -1
        self._counts = self._counts_before.copy()

    def _name_new_nodes(self) -> None:
        log, first = self.log, len(self.stages)
        if len(log.named) != self._named:
            self._named = len(log.named)
            self._own = {value: name for name, value in reversed(self._named_values().items())}
        self.stages += [
            self._stage(log.sites[at], log.stages[at], at in log.differentiable, at)
            for at in range(first, len(log.sites))
        ]
        if not first and not self.step and self._is_in_loop is not None:
            self._mark_setup(self._is_in_loop)
        for at in range(first, len(self.stages)):
            site = log.sites[at]
            if site.kind is Kind.LEAF and (own := self._own.get(log.outputs_of(at)[0])):
                self._nodes.append(own)
            else:
                self._counts[name := stem(site, Stage(self.stages[at]))] += 1
                self._nodes.append(f"{name}_{self._counts[name]}")

    def _mark_setup(self, is_in_loop: Callable[[Stack], bool]) -> None:
        if any(is_in_loop(site.stack) for site in dict.fromkeys(self.log.sites)):
            phases.mark_setup(self.log, self.stages, is_in_loop)
        elif self._recorder.timeline.first_serial >= self.log.serial:
            self.stages = [Stage.SETUP] * len(self.stages)  # The loop's first op is still to come.

    def _stage(
        self, site: Site, stage: int, is_differentiable: bool, at: int | None = None
    ) -> Stage:
        if stage != Stage.FORWARD or is_differentiable or site in self._forward_sites:
            return Stage(stage)
        log = self.log
        steps, backward = self._recorder.steps, log.first_backward
        is_tail = steps.is_training and self.step < steps.number
        follows_backward = backward is not None and (at is None or at >= backward)
        is_guessed_forward = bool(site.scope) and not self._forward_sites
        return (
            Stage.OPTIMIZER
            if is_tail or (follows_backward and not is_guessed_forward)
            else Stage.FORWARD
        )
