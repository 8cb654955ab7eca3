"""Nodes that the program never ran. Replay computes them beside the recorded ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NoReturn

import numpy as np

from tdbg.errors import ValueUnavailable
from tdbg.model.dtypes import NUMPY_DTYPES, Array
from tdbg.model.graph import Node, Tensor
from tdbg.model.layout import Layout
from tdbg.model.op import Kind, Trait

Compute = Callable[[list[Array]], list[Array]]
Role = Literal["op", "injection", "cast", "obstacle"]


@dataclass(eq=False, slots=True, repr=False)
class Variant(Node):
    """A recorded node on other inputs or, with `compute`, something else in its place.

    Its outputs get their summaries when they are first computed. `injections` names the replaced
    tensors that it depends on.
    """

    role: Role = "op"
    compute: Compute | None = None
    injections: frozenset[str] = frozenset()


def of_node(node: Node, inputs: list[Tensor], layouts: Iterable[Layout] | None = None) -> Variant:
    variant = _like(node, inputs)
    layouts = layouts or (tensor.layout for tensor in node.outputs)
    variant.outputs = [_output(variant, *pair) for pair in zip(node.outputs, layouts, strict=True)]
    return variant


def injected(tensor: Tensor, values: Array) -> Tensor:
    variant = _computed(tensor, tensor.layout, [], "injection", lambda _: [values])
    variant.injections = frozenset([tensor.name])
    variant.outputs[0].deliberate = False
    return variant.outputs[0]


def cast(tensor: Tensor, layout: Layout) -> Tensor:
    def compute(inputs: list[Array]) -> list[Array]:
        with np.errstate(all="ignore"):
            return [inputs[0].astype(NUMPY_DTYPES[layout.dtype])]

    return _computed(tensor, layout, [tensor], "cast", compute).outputs[0]


def passed_on(tensor: Tensor, source: Tensor) -> Tensor:
    return _computed(tensor, tensor.layout, [source], "op", lambda inputs: inputs).outputs[0]


def unobtainable(tensor: Tensor, reason: str) -> Tensor:
    def refuse(_: list[Array]) -> NoReturn:
        raise ValueUnavailable(reason)

    return _computed(tensor, tensor.layout, [], "obstacle", refuse).outputs[0]


def overlaid(tensor: Tensor, writes: Sequence[Tensor]) -> Tensor:
    """What the tensor's memory holds after these writes, in their order."""
    variant = _like(tensor.node, list(writes))
    variant.site = replace(variant.site, kind=Kind.REREAD, traits=Trait.NONE)
    variant.position = max(write.node.position for write in writes)
    variant.outputs = [_output(variant, tensor, tensor.layout, slot=0)]
    return variant.outputs[0]


def _computed(
    tensor: Tensor, layout: Layout, inputs: list[Tensor], role: Role, compute: Compute
) -> Variant:
    variant = _like(tensor.node, inputs)
    variant.site = replace(variant.site, kind=Kind.COMPUTE, traits=Trait.NONE)
    variant.args, variant.kwargs, variant.role, variant.compute = [], {}, role, compute
    variant.outputs = [_output(variant, tensor, layout, slot=0)]
    return variant


def _like(node: Node, inputs: list[Tensor]) -> Variant:
    variant = Variant(
        node.block, node.position, node.site, node.stage, node.args, node.kwargs, inputs
    )
    variant.forward, variant.name = node.forward, node.name
    makers = (tensor.node for tensor in inputs)
    variant.injections = frozenset().union(
        *(n.injections for n in makers if isinstance(n, Variant))
    )
    return variant


def _output(variant: Variant, tensor: Tensor, layout: Layout, slot: int | None = None) -> Tensor:
    slot = tensor.slot if slot is None else slot
    return replace(tensor, node=variant, slot=slot, layout=layout, summary=None)
