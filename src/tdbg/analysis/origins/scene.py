"""An op at the element where it went wrong: what the rules of `causes` look at."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal

from tdbg.analysis import wording
from tdbg.analysis.elements import Element, broadcast_from, number
from tdbg.analysis.replaying.replay import Replayer
from tdbg.model import families
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Kind, Trait
from tdbg.model.summary import Summary

Offence = Literal["zero", "negative", "large", "empty", "value"]


@dataclass(frozen=True)
class Operand:
    """A tensor or a number. Its tests go by its value at the element, or else by its summary."""

    name: str
    element: Element | None
    value: float | None

    @property
    def tensor(self) -> Tensor | None:
        return self.element.tensor if self.element else None

    @property
    def summary(self) -> Summary | None:
        return self.element.tensor.summary if self.element else None

    @property
    def maker(self) -> str:
        """The op that computed it, or "" for a number."""
        tensor = self.tensor
        while tensor and tensor.node.kind is Kind.VIEW and tensor.node.inputs:
            tensor = tensor.node.inputs[0]
        return tensor.node.meaning if tensor else ""

    @property
    def low(self) -> float:
        summary = self.summary
        return self.value if self.value is not None else summary.min if summary else math.nan

    @property
    def high(self) -> float:
        summary = self.summary
        return self.value if self.value is not None else summary.max if summary else math.nan

    @property
    def extreme(self) -> float:
        return self.low if abs(self.low) > abs(self.high) else self.high

    @property
    def is_zero(self) -> bool:
        summary = self.summary
        return self.value == 0 if self.value is not None else bool(summary and summary.zero)

    def how_many(self, kind: Literal["zero", "negative"], noun: str) -> str:
        """Such as "3 of 64 inputs are 0"."""
        summary, word = self.summary, "0" if kind == "zero" else kind
        if not summary or summary.count == 1:
            return f"the {noun} is {word}"
        return f"{wording.share(getattr(summary, kind), summary.count, noun)} {word}"


@dataclass(frozen=True)
class Cause:
    """`culprit` is the operand to trace further, and `offence` what is wrong with it.

    `asks_float64` is false where the text leaves no question of what float64 would have done.
    """

    text: str
    advice: tuple[str, ...]
    culprit: Operand | None = None
    offence: Offence = "value"
    asks_float64: bool = True


class Scene:
    def __init__(self, replayer: Replayer, node: Node, element: Element) -> None:
        """`element` is the bad one. `node` made it, or is the op that its maker differentiates."""
        self.node, self.element = node, element
        self.op = node.meaning.removeprefix("foreach_")
        self.title = wording.op_name(node.op)
        self.dtype = element.tensor.layout.dtype
        self.result = number(replayer, element)
        slot = element.tensor.slot if node is element.tensor.node else 0
        self.arguments: dict[str, Any] = dict(node.operands(slot))
        self.operands: list[Operand] = []
        # A derivative may pass through tensors of other shapes than the op's own result.
        is_alike = (
            bool(node.outputs) and node.outputs[slot].layout.shape == element.tensor.layout.shape
        )
        is_pointwise = is_alike and (
            node.site.traits & Trait.POINTWISE or self.op in families.CASTS
        )
        for name, value in self.arguments.items():
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, Tensor):
                    is_aligned = is_pointwise or not item.layout.shape
                    at = broadcast_from(element, item) if is_aligned else Element(item, None)
                    self.operands.append(Operand(name, at, number(replayer, at)))
                elif _is_quantity(node, name, item) and not isinstance(value, list):
                    self.operands.append(Operand(name, None, float(item)))

    def __getitem__(self, position: int) -> Operand:
        return self.operands[position] if position < len(self.operands) else Operand("", None, None)

    @property
    def outcome(self) -> str:
        """One of NaN, Inf and -Inf."""
        if self.result is not None:
            return wording.figure(self.result)
        summary = self.element.tensor.summary
        return "NaN" if not summary or summary.nan else "Inf" if summary.pos_inf else "-Inf"


def _is_quantity(node: Node, name: str, value: Any) -> bool:
    """As against a flag, a dimension or a size."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return False
    is_pointwise = bool(node.site.traits & Trait.POINTWISE)
    return isinstance(value, float) or (is_pointwise and name != "alpha")
