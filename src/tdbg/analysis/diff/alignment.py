"""Pairs the nodes of two steps.

It follows the flow of data and not the order of the ops, so it needs no names or line numbers.
Forwards, two ops pair if they read paired tensors or give equal values. Backwards, two ops pair if
paired ops read them, which is the way back after an op that only one run has.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Hashable, Iterable

from tdbg.analysis.diff import asides
from tdbg.analysis.diff.agreement import Side, fingerprint
from tdbg.analysis.diff.flow import Flow
from tdbg.model import families
from tdbg.model.dumped import DumpedStep
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Kind, Site, Stage

_PASS_ON = families.CASTS | families.names("clone detach alias reread compiled_result pin_memory")
_LOOK_AHEAD = 8

Key = Callable[[Node, bool], Hashable]  # of a node, which is B's if the flag is set; or None


def passes_on(node: Node) -> bool:
    """Whether it only copies or casts. Such nodes are looked through, and never paired."""
    site = node.site
    return (
        (site.meaning in _PASS_ON or site.op in _PASS_ON)
        and len(node.inputs) == len(node.outputs) == 1
        and node.inputs[0].layout.shape == node.outputs[0].layout.shape
    )


def has_same_arguments(a: Node, b: Node) -> bool:
    return (a.args == b.args and a.kwargs == b.kwargs) or b.site.kind is Kind.LEAF


class Alignment:
    def __init__(self, a: Side, b: Side) -> None:
        self.a, self.b = a, b
        self.of_a: dict[Node, Node] = {}  # B's node for each of A's
        self.of_b: dict[Node, Node] = {}
        self.side_passes: set[Node] = set()
        self._origins: dict[Tensor, Tensor] = {}
        self._code = functools.cache(self._code_of)
        self.is_by_name = isinstance(a.step, DumpedStep) or isinstance(b.step, DumpedStep)
        if self.is_by_name:
            self._left = a.nodes, b.nodes
            self._by_keys(lambda node, _: node.name)
        else:
            self._align_steps()

    @property
    def is_complete(self) -> bool:
        """Whether each op that may lead to a loss or a weight has its twin."""
        return not any(self._left) and bool(self.a.flow.losses and self.b.flow.losses)

    def origin(self, tensor: Tensor) -> Tensor:
        """Before it was copied or cast."""
        return self._origins.get(tensor, tensor)

    def is_looked_through(self, node: Node) -> bool:
        return bool(node.outputs) and node.outputs[0] in self._origins

    def twin(self, tensor: Tensor) -> Tensor | None:
        """In the other run, whichever this one is of."""
        node = self.of_b.get(tensor.node) or self.of_a.get(tensor.node)
        return node.outputs[tensor.slot] if node and tensor.slot < len(node.outputs) else None

    def code(self, node: Node, is_b: bool) -> str:
        """The text of its line."""
        return self._code(node.site, is_b)

    def _align_steps(self) -> None:
        flows = self.a.flow, self.b.flow
        again: dict[Tensor, Tensor] = {}
        if len(self.a.nodes) != len(self.b.nodes):
            self.side_passes = asides.side_passes(self.a) | asides.side_passes(self.b)
            if (is_b := asides.recomputes(flows[1])) != asides.recomputes(flows[0]):
                again = asides.recomputed(self.b if is_b else self.a)
        ours, theirs = (self._computing(flow, again) for flow in flows)
        if aside := self.side_passes:
            self._left = [n for n in ours if n not in aside], [n for n in theirs if n not in aside]
            self._align()
            ours = [node for node in ours if node not in self.of_a]
            theirs = [node for node in theirs if node not in self.of_b]
        self._left = ours, theirs
        self._align()

    def _computing(self, flow: Flow, again: dict[Tensor, Tensor]) -> list[Node]:
        found, origins = [], self._origins
        for node in flow.feeding():
            if passes_on(node):
                origins[node.outputs[0]] = origins.get(node.inputs[0], node.inputs[0])
            elif again and (equal := [tensor for tensor in node.outputs if tensor in again]):
                origins.update({each: self.origin(again[each]) for each in equal})
            elif flow.carried and node.outputs and (earlier := flow.carried.get(node.outputs[0])):
                origins[node.outputs[0]] = origins.get(earlier, earlier)
            elif node.outputs:
                found.append(node)
        return found

    def _align(self) -> None:
        self._in_step()
        self._by_keys(self._named_value)
        self._by_keys(self._exact_call, self._placed_value)
        self._backwards(zip(self.a.flow.losses, self.b.flow.losses, strict=False))
        self._backwards(self._inputs_of(self.of_b))
        for weaker in (self._value, self._own_name, self._place, self._first_input, self._role):
            before = len(self.of_b)
            self._by_keys(self._call, weaker)
            self._backwards(self._inputs_of(list(self.of_b)[before:]))

    def _in_step(self) -> None:
        """Most steps run the same ops in the same order, apart from a few that one run adds."""
        (ours, theirs), at = self._left, 0
        of_a, of_b = self.of_a, self.of_b
        for b in theirs:
            if at == len(ours):
                break
            a = ours[at]
            if b.inputs and a.site.op == b.site.op and a.args == b.args and a.kwargs == b.kwargs:
                # The commonest case, without a call.
                for x, y in zip(a.inputs, b.inputs):  # noqa: B905 - A keyword costs a third here.
                    if of_b.get(y.node) is not x.node:
                        break
                else:
                    if len(a.inputs) == len(b.inputs):
                        of_a[a], of_b[b], at = b, a, at + 1
                        continue
            for ahead, a in enumerate(ours[at : at + _LOOK_AHEAD], at):
                if self._is_next(a, b):
                    of_a[a], of_b[b], at = b, a, ahead + 1
                    break

    def _is_next(self, a: Node, b: Node) -> bool:
        if a.site.op != b.site.op or len(a.inputs) != len(b.inputs):
            return False
        origins = self._origins
        for x, y in zip(a.inputs, b.inputs):  # noqa: B905
            is_paired = self.of_b.get(origins.get(y, y).node) is origins.get(x, x).node
            if not (is_paired or self._is_after_added_ops(a, b, x, y)):
                return False
        is_same = has_same_arguments(a, b) or self._is_same_line(a, b)
        return is_same and (bool(b.inputs) or self._is_same_source(a, b))

    def _is_same_line(self, a: Node, b: Node) -> bool:
        return a.site.scope == b.site.scope and self.code(a, False) == self.code(b, True) != ""

    def _is_after_added_ops(self, a: Node, b: Node, x: Tensor, y: Tensor) -> bool:
        """Whether one line reads tensors that a few ops of only one run have made of a pair."""
        if not self._is_same_line(a, b):
            return False
        nodes = []
        for tensor, paired in ((x, self.of_a), (y, self.of_b)):
            node = self.origin(tensor).node
            for _ in range(_LOOK_AHEAD):
                if node not in paired and node.inputs:
                    node = self.origin(node.inputs[0]).node
            nodes.append(node)
        is_direct = nodes[0] is self.origin(x).node or nodes[1] is self.origin(y).node
        return is_direct and self.of_b.get(nodes[1]) is nodes[0]

    def _is_same_source(self, a: Node, b: Node) -> bool:
        x, y = a.outputs[0], b.outputs[0]
        if x.layout.shape != y.layout.shape:
            return False
        if not has_same_arguments(a, b):
            return False
        if b.site.kind is Kind.ALLOCATE or y.summary is None:
            return self.code(a, False) == self.code(b, True)
        return x.summary == y.summary and x.own_name == y.own_name

    def _by_keys(self, *keys: Key) -> None:
        """In B's order, each node takes the first of A's that has an equal key."""
        ours = [node for node in self._left[0] if node not in self.of_a]
        theirs = [node for node in self._left[1] if node not in self.of_b]
        self._left = ours, theirs
        if not ours or not theirs:
            return
        tables: list[dict[Hashable, collections.deque[Node]]] = [{} for _ in keys]
        for key, table in zip(keys, tables, strict=True):
            for a in ours:
                if (found := key(a, False)) is not None:
                    table.setdefault(found, collections.deque()).append(a)
        for b in theirs:
            for key, table in zip(keys, tables, strict=True):
                waiting = table.get(key(b, True)) if table else None
                while waiting and waiting[0] in self.of_a:
                    waiting.popleft()
                if waiting:
                    self._pair(waiting.popleft(), b)
                    break

    def _backwards(self, pairs: Iterable[tuple[Tensor, Tensor]]) -> None:
        ours, theirs = self._left
        if not ours or not theirs:
            return
        waiting, origins = list(pairs), self._origins
        while waiting:
            x, y = waiting.pop()
            a, b = origins.get(x, x).node, origins.get(y, y).node
            if b not in self.of_b and a not in self.of_a and a.site.op == b.site.op:
                self._pair(a, b)
                waiting += zip(a.inputs, b.inputs, strict=False)

    def _inputs_of(self, nodes: Iterable[Node]) -> Iterable[tuple[Tensor, Tensor]]:
        for b in nodes:
            yield from zip(self.of_b[b].inputs, b.inputs, strict=False)

    def _pair(self, a: Node, b: Node) -> None:
        self.of_a[a], self.of_b[b] = b, a

    def _makers(self, tensors: list[Tensor], is_b: bool) -> tuple[object, ...] | None:
        """In A's terms."""
        makers: list[object] = []
        for tensor in map(self.origin, tensors):
            if (node := self.of_b.get(tensor.node) if is_b else tensor.node) is None:
                return None
            makers += node, tensor.slot
        return tuple(makers) or None

    def _call(self, node: Node, is_b: bool) -> Hashable:
        return (makers := self._makers(node.inputs, is_b)) and (node.op, makers)

    def _exact_call(self, node: Node, is_b: bool) -> Hashable:
        return (call := self._call(node, is_b)) and (call, repr(node.args))

    def _first_input(self, node: Node, is_b: bool) -> Hashable:
        return (makers := self._makers(node.inputs[:1], is_b)) and (node.op, makers)

    def _value(self, node: Node, is_b: bool) -> Hashable:
        """The backward pass turns a weight back, and so has the values of a forward op."""
        is_backward = node.stage is Stage.BACKWARD
        return (mark := fingerprint(node.outputs[0])) and (node.op, is_backward, mark)

    def _placed_value(self, node: Node, is_b: bool) -> Hashable:
        """Ops on other lines may give equal values by chance, as where one undoes another."""
        value = self._value(node, is_b)
        return (value, self.code(node, is_b)) if value and node.inputs else value

    def _named_value(self, node: Node, is_b: bool) -> Hashable:
        return (name := node.outputs[0].own_name) and (name, self._value(node, is_b))

    def _own_name(self, node: Node, is_b: bool) -> Hashable:
        return (name := node.outputs[0].own_name) and (name, node.op)

    def _place(self, node: Node, is_b: bool) -> Hashable:
        code = self.code(node, is_b)
        return (node.op, node.stage, code, node.outputs[0].layout.shape) if code else None

    def _role(self, node: Node, is_b: bool) -> Hashable:
        return None if node.inputs else (node.op, node.stage, node.outputs[0].layout.shape)

    def _code_of(self, site: Site, is_b: bool) -> str:
        frame = next((frame for frame in site.stack + site.related if frame.is_user), None)
        file = frame and (self.b if is_b else self.a).part.sources.get(frame.file)
        return "".join(file.lines[frame.line - 1 : frame.line]).strip() if frame and file else ""
