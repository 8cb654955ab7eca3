"""Runs a region of ops in a wider type.

Values stay wide from one op of the region to the next, also through views. An op outside it gets
them rounded to the recorded type, as it would if the program cast there and back.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from tdbg.analysis.replaying import variants
from tdbg.analysis.replaying.replay import draws_numbers
from tdbg.model import families
from tdbg.model.dtypes import FLOATS, ITEMSIZES
from tdbg.model.graph import Node, Tensor
from tdbg.model.layout import Layout
from tdbg.model.op import Kind, Trait

_DTYPE = "$dtype:"


def can_widen(node: Node, dtype: str) -> bool:
    """A random op would draw other numbers in another type, so it stays as it is."""
    if node.kind is not Kind.COMPUTE or node.site.traits & Trait.IMPURE or not node.outputs:
        return False
    if draws_numbers(node):
        return False
    layouts = [tensor.layout for tensor in (*node.inputs, *node.outputs)]
    is_plain = not any(layout.form or layout.dtype.startswith("complex") for layout in layouts)
    return is_plain and any(_is_narrower(layout.dtype, dtype) for layout in layouts)


def with_derivatives(region: Iterable[Node], nodes: Iterable[Node]) -> set[Node]:
    """An op and its backward ops share a type, whichever of them was named."""
    forward = {node.forward or node for node in region}
    return {node for node in nodes if node in forward or node.forward in forward}


class Widening:
    def __init__(self, region: Iterable[Node], dtype: str) -> None:
        self.dtype = dtype
        self.region = {node for node in region if can_widen(node, dtype)}
        self.wide: dict[Tensor, Tensor] = {}  # by the recorded tensor, before it is rounded
        self._casts: dict[Tensor, Tensor] = {}

    def variants(self) -> Iterator[Tensor]:
        yield from self.wide.values()
        yield from self._casts.values()

    def outputs(self, node: Node, recorded: list[Tensor], inputs: list[Tensor]) -> list[Tensor]:
        """From `inputs` in place of those `recorded`, rounded. None if it is not in the region."""
        # Picking rows rounds nothing, and of a large table only the picked rows are kept.
        only_picks = node.meaning in families.GATHERS and self.wide.keys().isdisjoint(node.inputs)
        if node not in self.region or only_picks:
            if node.kind in (Kind.VIEW, Kind.REREAD) and self._passes_on(node):
                self._run_wide(node, recorded, inputs)
            return []
        pairs = zip(node.outputs, self._run_wide(node, recorded, inputs), strict=True)
        return [
            wide if wide.layout is old.layout else variants.cast(wide, old.layout)
            for old, wide in pairs
        ]

    def _passes_on(self, node: Node) -> bool:
        layouts = [tensor.layout for tensor in (*node.inputs, *node.outputs)]
        is_one_type = len({layout.dtype for layout in layouts}) == 1
        return is_one_type and any(tensor in self.wide for tensor in node.inputs)

    def _run_wide(self, node: Node, recorded: list[Tensor], inputs: list[Tensor]) -> list[Tensor]:
        pairs = zip(recorded, inputs, strict=True)
        wide_inputs = [self.wide.get(old) or self._widened(new) for old, new in pairs]
        variant = variants.of_node(node, wide_inputs, [self._layout(t) for t in node.outputs])
        names = [*node.site.parameters, *[""] * len(node.args)]
        variant.args = list(map(self._argument, names, node.args))
        variant.kwargs = {name: self._argument(name, value) for name, value in node.kwargs.items()}
        self.wide.update(zip(node.outputs, variant.outputs, strict=True))
        return variant.outputs

    def _widened(self, tensor: Tensor) -> Tensor:
        if tensor not in self._casts and (layout := self._layout(tensor)) is not tensor.layout:
            self._casts[tensor] = variants.cast(tensor, layout)
        return self._casts.get(tensor, tensor)

    def _layout(self, tensor: Tensor) -> Layout:
        layout = tensor.layout
        if not _is_narrower(layout.dtype, self.dtype):
            return layout
        return Layout(self.dtype, *layout.fields()[1:])

    def _argument(self, name: str, value: Any) -> Any:
        if name == "half_to_float":
            return False
        is_dtype = isinstance(value, str) and value.startswith(_DTYPE)
        is_narrow = is_dtype and _is_narrower(value.removeprefix(_DTYPE), self.dtype)
        return _DTYPE + self.dtype if is_narrow else value


def _is_narrower(dtype: str, wide: str) -> bool:
    return dtype in FLOATS and ITEMSIZES[dtype] < ITEMSIZES[wide]
