"""The forms that a reproduction can take, from the most telling to the plainest."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from tdbg.analysis import causes, wording
from tdbg.analysis.elements import Element, first_bad
from tdbg.analysis.origins import culprit
from tdbg.analysis.origins.origin import Trail
from tdbg.analysis.replaying.replay import Replayer, draws_numbers
from tdbg.analysis.repro import lead_in, looks, stand_ins
from tdbg.analysis.repro.cut import Cut, base_of, is_arrangement, is_copy, value_of
from tdbg.analysis.repro.derivatives import Derivative, derivatives
from tdbg.analysis.repro.patches import patches
from tdbg.analysis.verdict import Verdict
from tdbg.errors import UsageError
from tdbg.model import families
from tdbg.model.dtypes import INEXACT, Array
from tdbg.model.graph import Node, Tensor
from tdbg.model.layout import Index
from tdbg.model.op import Kind
from tdbg.model.outcome import Failure
from tdbg.model.sketch import Fault, Look, Raising, Sketch
from tdbg.recording.part import Part

_LENGTHS = (10, 6, 3)  # in ops
_MOST_HOPS = 16
_NOT_INSIDE = {
    families.COMPILED: "The compiled region's ops are not inside",
    families.EXTERNAL_WRITE: "The code that wrote it is not inside",
}
_OWN_DRAW = "The generator's state was not kept, so the script draws other numbers than the run."
_ZEROS = "Zeros stand in for the floating-point values, on which the error does not depend."
_STAND_INS = (
    "The recording has no values for this op. Its operands here are stand-ins: constants that "
    "their summaries show them to have held."
)


class Sketcher:
    def __init__(self, part: Part, can_spell: Callable[[Node], bool]) -> None:
        self._part, self._can_spell = part, can_spell
        self._replayer = Replayer(part, part.status)

    def of_harm(self, verdict: Verdict) -> Iterator[Sketch]:
        origin = self._tensor(verdict.recorded_step, verdict.origin.tensor)
        if origin is None:
            raise UsageError("the ops at the origin are missing from this recording.")
        at = tuple(map(int, re.findall(r"\d+", verdict.element)))
        fault = self._fault(origin, at)
        node = origin.node
        if node.kind is Kind.COMPUTE and origin.sources and self._can_spell(node):
            yield from self._of_op(fault)
        else:
            path = (self._tensor(hop.step, hop.tensor) for hop in verdict.path)
            yield from self._of_arrival(fault, list(filter(None, path)))

    def of_error(self, failure: Failure, node: Node) -> Iterator[Sketch]:
        if not self._can_spell(node):
            return
        goal = Raising(node, failure.type, failure.message.strip().partition("\n")[0])
        cut = self._cut(node.inputs)
        if cut.require([]):
            for tensor in node.inputs:
                if is_arrangement(tensor) and base_of(tensor).own_name:
                    cut.add(tensor)
            sketch = self._sketch(cut, goal)
            zeros = {t: stand_ins.filled(t, 0) for t in sketch.given if t.layout.dtype in INEXACT}
            if zeros:
                yield replace(sketch, given=sketch.given | zeros, caveat=_ZEROS)
        else:
            extremes = {t: max(stand_ins.extremes(t), key=abs) for t in node.inputs}
            given = {tensor: stand_ins.filled(tensor, x) for tensor, x in extremes.items()}
            sketch = Sketch(given, [], goal, caveat=_STAND_INS)
        yield sketch
        yield replace(sketch, is_literal=True)

    def _of_op(self, fault: Fault) -> Iterator[Sketch]:
        origin, element = fault.tensor, Element(fault.tensor, fault.at)
        culprits = self._culprits(element)
        for length in _LENGTHS:
            for derivative in derivatives(origin):
                yield from self._by_autograd(fault, derivative, culprits, length)
        for length in (*_LENGTHS, 1):
            cut = self._cut([origin])
            if not cut.require([origin]):
                break
            lead_in.extend(cut, origin.node, culprits, length)
            sketch = self._sketch(cut, fault, looks.at_operands(element))
            if any(state is None for state in sketch.random_states.values()):
                sketch = replace(sketch, goal=fault._replace(at=None), caveat=_OWN_DRAW)
            yield sketch
        else:
            yield replace(sketch, is_literal=True)
            return
        if made_up := stand_ins.sketch(self._replayer, fault):
            yield replace(made_up, caveat=_STAND_INS)

    def _by_autograd(
        self, fault: Fault, derivative: Derivative, culprits: list[Tensor], length: int
    ) -> Iterator[Sketch]:
        backward, output = derivative.backward, derivative.forward[0]
        cut = self._cut([backward.root, backward.leaf], kept=[backward.gradient])
        if not cut.require(derivative.forward):
            return
        lead_in.extend(cut, output.node, culprits, length)
        result = self._fault(derivative.result, fault.at)
        is_aligned = output.layout.shape == result.tensor.layout.shape
        shown = looks.at_operands(Element(output, result.at if is_aligned else None))
        yield replace(self._sketch(cut, result, shown), backward=backward)

    def _of_arrival(self, fault: Fault, path: list[Tensor]) -> Iterator[Sketch]:
        """No op of a script can make the value. It is loaded, and the first op on it is run."""
        origin = fault.tensor
        near = list(dict.fromkeys([origin, *path]))[:_MOST_HOPS]
        held = [tensor for tensor in near if self._value(tensor) is not None]
        if not held:
            return
        caveat = f"{_why_outside(origin.node)}: the script starts from the bad value."
        moves = list(itertools.takewhile(lambda t: t is held[0] or not _computes(t), held))
        user = next((t for t in held[len(moves) :] if moves[-1] in t.node.inputs), None)
        if user is not None and (arrived := self._fault(moves[-1], None)).at is not None:
            cut = self._cut([user], kept=[arrived.tensor])
            if cut.require([user]):
                shown = [Look(arrived.tensor, arrived.at, "element")]
                yield replace(self._sketch(cut, self._fault(user, None), shown), caveat=caveat)
        fault = fault if held[0] is origin else self._fault(held[0], None)
        yield replace(self._sketch(self._cut([held[0]]), fault), caveat=caveat)

    def _value(self, tensor: Tensor) -> Array | None:
        return value_of(self._replayer, tensor)

    def _cut(self, goals: Iterable[Tensor], kept: Iterable[Tensor] = ()) -> Cut:
        return Cut(self._replayer, self._can_spell, goals, kept)

    def _sketch(self, cut: Cut, goal: Fault | Raising, shown: Iterable[Look] = ()) -> Sketch:
        sketch = Sketch({}, [], goal, looks=list(shown))
        firsts: dict[object, Tensor] = {}
        for tensor in cut.given:  # The program may have taken the same view twice.
            first = firsts.setdefault(
                (base_of(tensor), tensor.buffer, tensor.layout.fields()), tensor
            )
            if first is tensor:
                sketch.given[tensor] = self._replayer.hold(tensor)
            else:
                sketch.same[tensor] = first
        for tensor in cut.computed:
            node = tensor.node
            if is_copy(tensor):
                sketch.same[tensor] = sketch.same.get(node.inputs[0], node.inputs[0])
                continue
            sketch.computed.append(tensor)
            if node.kind is Kind.REREAD:
                sketch.patches[tensor] = patches(tensor) or []
            if draws_numbers(node):
                sketch.random_states[node] = self._part.random_state(node)
        return sketch

    def _tensor(self, step: int, name: str) -> Tensor | None:
        return self._part.step(step).tensors.get(name) if step in self._part.kept_steps else None

    def _fault(self, tensor: Tensor, at: Index | None) -> Fault:
        """At `at` if that element is bad, or else at the first bad one."""
        shape, array = tensor.layout.shape, self._value(tensor)
        if at is not None and (len(at) != len(shape) or any(map(int.__ge__, at, shape))):
            at = None
        if array is not None and (at is None or np.isfinite(array[at])):
            at = first_bad(array)
        if array is None or at is None:
            return Fault(tensor, at, bool(tensor.summary and tensor.summary.nan))
        return Fault(tensor, at, bool(np.isnan(array[at])))

    def _culprits(self, origin: Element) -> list[Tensor]:
        """The tensors through which the report traces the offending operand."""
        with contextlib.suppress(UsageError):
            cause, _ = causes.find(self._replayer, Trail([origin], 0, False, False, True, False))
            if cause.culprit and (operand := cause.culprit.element):
                chain = culprit.follow(self._part, self._replayer, operand, cause.offence)
                return [link.element.tensor for link in chain.links]
        return []


def _computes(tensor: Tensor) -> bool:
    return tensor.node.kind is Kind.COMPUTE and tensor.node.meaning not in families.MOVES


def _why_outside(node: Node) -> str:
    if node.meaning in _NOT_INSIDE:
        return _NOT_INSIDE[node.meaning]
    if node.is_from_outside or node.meaning == families.BATCH:
        return "The code that made the data is not inside"
    if not node.outputs[0].sources:
        return f"{wording.op_name(node.op)} wrote it from its arguments alone"
    return f"{wording.op_name(node.op)} is not a pure tensor op, and is not inside"
