"""The walk back from a non-finite tensor, over ops whose results were dumped in part."""

from __future__ import annotations

import bisect
import collections
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

from tdbg.analysis.dumped import variables
from tdbg.analysis.dumped.values import DumpedValues
from tdbg.analysis.elements import Element, broadcast_from, first_bad, number_at_hand
from tdbg.analysis.origins import flow
from tdbg.analysis.origins.origin import Trail
from tdbg.model import families
from tdbg.model.dumped import DumpedTensor
from tdbg.model.graph import Tensor
from tdbg.model.op import Kind, Trait
from tdbg.recording.dumped.run_graph import UNKNOWN_OP
from tdbg.recording.dumped.source import Source

_FIRST_STEPS = 3
# Their results come from another graph, by a way that a dump does not record.
_CALLS = families.names("""
    While StatelessWhile If StatelessIf Case StatelessCase PartitionedCall StatefulPartitionedCall
    TensorListStack TensorListGetItem TensorListPopBack TensorArrayReadV3 StackPopV2
""")
# They make NaN or Inf of ordinary numbers.
_PARTIAL = families.names("""
    log log1p sqrt rsqrt div reciprocal pow exp expm1 acos asin acosh atanh lgamma digamma to_copy
    floor_divide remainder fmod xlogy xdivy mean sqrt_grad
""")
_NOT_NUMBERS = families.COMPARISONS | families.names("argmax argmin")


@dataclass
class DumpedTrail(Trail):
    """`is_guessed` says that a part of the path follows the order of the dumps, not the graph.

    `unknown` are the inputs of the birth that may have passed the value on unseen.
    """

    is_guessed: bool
    unknown: list[Tensor]


def trace(source: Source, values: DumpedValues, start: Element, *, by_values: bool) -> DumpedTrail:
    return _Walk(source, values, by_values).follow(start)


def has_nan(values: DumpedValues, element: Element) -> bool | None:
    """None if only NaN or Inf is known."""
    if (value := number_at_hand(values, element)) is not None:
        return math.isnan(value)
    health = element.tensor.health
    return None if health is None or health.nan is None else health.nan > 0


def reads_state(tensor: Tensor) -> bool:
    return variables.is_read(tensor) or tensor.node.kind is Kind.LEAF


class _Walk:
    def __init__(self, source: Source, values: DumpedValues, by_values: bool) -> None:
        self._source, self._values, self._by_values = source, values, by_values
        self._seen: set[Tensor] = set()
        self._is_guessed = False
        self._time = -1  # of the latest dump on the path so far

    def follow(self, start: Element) -> DumpedTrail:
        path: list[Element] = []
        element: Element | None = start
        is_traced = True
        while element is not None:
            tensor = cast(DumpedTensor, element.tensor)
            if element.at is None:
                is_traced &= not path or bool(tensor.summary and tensor.summary.nonfinite == 1)
                if self._values.is_at_hand(tensor):
                    element = Element(tensor, first_bad(self._values.value(tensor)))
            self._seen.add(tensor)
            self._time = tensor.time if tensor.time >= 0 else self._time
            path.append(element)
            element = self._previous(element)
        path.reverse()
        unknown = [source for source in path[0].tensor.sources if _may_hide(source)]
        origin_at = self._origin_on(path)
        steps = (bisect.bisect_left(self._source.numbers, t.node.block.step) for t, _ in path)
        has_gap = any(later - earlier > 1 for earlier, later in itertools.pairwise(steps))
        return DumpedTrail(
            path, origin_at, has_gap, False, is_traced, False, self._is_guessed, unknown
        )

    def _previous(self, element: Element) -> Element | None:
        tensor = cast(DumpedTensor, element.tensor)
        if tensor.carried is not None and tensor.carried.is_nonfinite:
            return self._unseen(Element(tensor.carried, element.at))
        if tensor.earlier_self is not None and (earlier := tensor.earlier_self()):
            return self._unseen(Element(earlier, element.at))
        is_pointwise = (
            self._by_values and element.at is not None and tensor.node.site.traits & Trait.POINTWISE
        )
        if is_pointwise and tensor.sources and all(map(self._values.is_at_hand, tensor.sources)):
            return self._unseen(flow.by_values(self._values, element))
        is_nan = has_nan(self._values, element)
        reached = list(self._nearest_known(tensor))
        carriers = [each for each in reached if self._may_carry(each, is_nan)]
        best = min(carriers, key=lambda each: _rank(each, tensor), default=None)
        if best is None:
            unexplained = [tensor, *filter(_may_hide, reached)]
            written = (
                self._written(each, is_nan) for each in filter(variables.is_read, unexplained)
            )
            best = next(filter(None, written), None) or self._by_order(unexplained, is_nan)
        if best is not None and is_pointwise and best in tensor.sources:
            same = broadcast_from(element, best)
            if (value := number_at_hand(self._values, same)) is not None and not math.isfinite(
                value
            ):
                return same
        return None if best is None else Element(best, None)

    def _unseen(self, element: Element | None) -> Element | None:
        return None if element is None or element.tensor in self._seen else element

    def _may_carry(self, tensor: Tensor, is_nan: bool | None) -> bool:
        """An Inf can become NaN, but not the other way."""
        if tensor in self._seen or not tensor.is_nonfinite or tensor.health is None:
            return False
        return is_nan is not False or tensor.health.inf != 0

    def _nearest_known(self, tensor: Tensor) -> Iterator[Tensor]:
        """Its inputs, and the inputs of those that were not dumped."""
        step = self._source.step(tensor.node.block.step)
        found, waiting = {tensor}, collections.deque([tensor])
        while waiting:
            taker = waiting.popleft()
            for source in taker.sources:
                if taker is not tensor and len(step.executions(taker.node)) == 1:
                    # One node stands for all turns of a loop, so time has to tell which it was.
                    earlier = [each for each in step.repeats(source) if each.time < self._time]
                    source = earlier[-1] if earlier else source
                if source not in found:
                    found.add(source)
                    waiting += [source] * _may_hide(source)
                    yield source

    def _by_order(self, unexplained: list[Tensor], is_nan: bool | None) -> Tensor | None:
        """Where the graph breaks off, the latest earlier dump that can be the same value."""
        number, found = unexplained[0].node.block.step, None
        if any(reads_state(each) and not _is_data(each) for each in unexplained):
            found = self._in_earlier_step(number, is_nan)
        # An eager copy is not recorded, so an input from nowhere may be an earlier result.
        may_be_copied = unexplained[0].node.meaning not in _PARTIAL and any(
            _is_data(each) and each.health is None for each in unexplained
        )
        if found is None and (may_be_copied or any(map(_is_gateway, unexplained))):
            found = self._latest(number, is_nan, before=self._time)
        self._is_guessed |= found is not None
        return found

    def _latest(self, number: int, is_nan: bool | None, before: float) -> Tensor | None:
        for each in reversed(self._source.step(number).listed):
            is_candidate = each.time < before and self._may_carry(each, is_nan)
            if is_candidate and each.is_suspect and not (is_nan and _lacks_nan(each)):
                return each
        return None

    def _written(self, read: Tensor, is_nan: bool | None) -> Tensor | None:
        """What was put into the variable."""
        number = read.node.block.step
        for step in map(self._source.step, [number, *self._earlier_steps(number, is_nan)]):
            for writer in variables.writers(step, read):
                given = (t for each in writer.inputs[1:] for t in (each, *self._behind(each)))
                carriers = [t for t in (*writer.outputs, *given) if self._may_carry(t, is_nan)]
                if carriers:
                    return min(carriers, key=lambda each: (_lacks_nan(each), each.deliberate))
        return None

    def _behind(self, tensor: Tensor) -> Iterator[Tensor]:
        return self._nearest_known(tensor) if _may_hide(tensor) else iter(())

    def _in_earlier_step(self, number: int, is_nan: bool | None) -> Tensor | None:
        steps = self._earlier_steps(number, is_nan)
        return next(filter(None, (self._latest(n, is_nan, before=math.inf) for n in steps)), None)

    def _earlier_steps(self, number: int, is_nan: bool | None) -> list[int]:
        """A bad weight stays so. These are the first few steps that may show it, and the last."""
        numbers, only_nan = self._source.numbers, is_nan is not False
        showing, idle = list[int](), 0
        for earlier in reversed(numbers[: bisect.bisect_left(numbers, number)]):
            if self._source.has_nonfinite(earlier, only_nan=only_nan):
                showing.append(earlier)
                idle = 0
            elif (idle := idle + 1) > self._source.most_idle_steps:
                break
        showing.reverse()
        return list(dict.fromkeys(showing[:_FIRST_STEPS] + showing[-1:]))

    def _origin_on(self, path: list[Element]) -> int:
        """If the birth wrote a mask, the origin is the op that failed to remove it."""
        birth = path[0].tensor
        is_literal = birth.node.op == "Const" or birth.node.meaning in families.FILLS
        if not (birth.deliberate or is_literal) or has_nan(self._values, path[0]) is not False:
            return 0
        for at, element in enumerate(path[1:], 1):
            node, mask = element.tensor.node, path[at - 1].tensor
            is_added = node.meaning in families.ADD_TO_PRODUCTS and node.inputs[:1] == [mask]
            is_combined = families.combines_elements(node.site) and not is_added
            if is_combined or has_nan(self._values, element):
                return at
        return 0


def _may_hide(tensor: Tensor) -> bool:
    """Whether it may be non-finite though no dump shows that."""
    if tensor.health is not None and tensor.health.is_nonfinite is not None:
        return False
    return tensor.node.meaning not in _NOT_NUMBERS and tensor.layout.form not in ("text", "handle")


def _is_data(tensor: Tensor) -> bool:
    return tensor.node.kind is Kind.LEAF and not tensor.own_name


def _is_gateway(tensor: Tensor) -> bool:
    node = tensor.node
    is_argument = node.op == "Placeholder" and not node.inputs
    is_call = node.op in _CALLS or node.op.startswith("__")
    return is_argument or is_call or node.op == UNKNOWN_OP


def _lacks_nan(tensor: Tensor) -> bool:
    return tensor.health is not None and tensor.health.nan == 0


def _rank(source: Tensor, tensor: Tensor) -> tuple[bool, ...]:
    """NaN before Inf, accidents before masks, and an input before what lies behind one."""
    return _lacks_nan(source), source.deliberate, source not in tensor.sources
