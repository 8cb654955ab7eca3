"""A recorded node as a call that is known to be safe.

The op and the names of its arguments come from PyTorch's own schema, never from the recording.
"""

from __future__ import annotations

import keyword
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tdbg.errors import ValueUnavailable
from tdbg.frameworks.torch.ops import UPDATE, OpSpec, decode_constant
from tdbg.frameworks.torch.replay import pure_op
from tdbg.frameworks.torch.repro.code import Code, code, listed, placement
from tdbg.model.graph import Node, Tensor
from tdbg.model.layout import Layout
from tdbg.model.op import INPUT, OUTPUT, Trait, flatten

_WITHOUT_EFFECT = ("pin_memory", "non_blocking", "generator")


@dataclass
class Call:
    """`arguments` are by name, without those that have their default."""

    spec: OpSpec
    arguments: dict[str, Any]
    inputs: list[Tensor]
    result: Layout | None

    @property
    def written(self) -> list[str]:
        return [name for name in self.arguments if self.spec.role_of[name] >= UPDATE]

    def split(self) -> tuple[list[Any], dict[str, Any]]:
        """The arguments as they are passed: by position up to the first optional one."""
        schema = [a for a in self.spec.func._schema.arguments if not a.kwarg_only]
        if not any(map(keyword.iskeyword, self.arguments)):  # such as `from`
            schema = [a for a in schema if not a.has_default_value()]
        defaults = {a.name: a.default_value for a in schema if a.has_default_value()}
        positional = {a.name: (defaults | self.arguments)[a.name] for a in schema}
        named = {name: value for name, value in self.arguments.items() if name not in positional}
        return list(positional.values()), named

    def as_aten(self) -> Code:
        name, overload = self.spec.target.removeprefix("aten::").split(".")
        positional, named = self.split()
        function = name if overload == "default" else f"{name}.{overload}"
        return Code(f"torch.ops.aten.{function}({listed(positional, **named)})")


def can_spell(node: Node) -> bool:
    try:
        call = bind(node, 0, lambda _: Code("x"))
        call.as_aten()
    except (ValueUnavailable, ValueError, LookupError, RuntimeError, StopIteration, TypeError):
        return False
    differing = call.spec.traits ^ node.site.traits
    return call.spec.op == node.op and not differing & Trait.PER_TENSOR


def bind(node: Node, slot: int, refer: Callable[[Tensor], Code]) -> Call:
    """Of an op on lists of tensors, only the position that gives the output `slot`."""
    spec = pure_op(node)
    inputs, outputs = iter(node.inputs), iter(node.outputs)

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return [decode(item) for item in value]
        if value == OUTPUT:
            return _blank(next(outputs).layout)
        if value == INPUT:
            return next(inputs)
        return decode_constant(value) if isinstance(value, str) else value

    def spell(value: Any) -> Any:
        if isinstance(value, list):
            return [spell(item) for item in value]
        return refer(value) if isinstance(value, Tensor) else value

    if len(node.args) > len(spec.parameters) or not node.kwargs.keys() <= spec.role_of.keys():
        raise ValueError("its arguments are not those of its op")
    recorded = dict(zip(spec.parameters, node.args, strict=False)) | node.kwargs
    values = {name: decode(v) for name, v in recorded.items() if name not in _WITHOUT_EFFECT}
    if spec.traits & Trait.PER_TENSOR:
        at = slot % len(node.args[0])
        values = {name: v[at : at + 1] if isinstance(v, list) else v for name, v in values.items()}
    arguments = {
        a.name: spell(values[a.name])
        for a in spec.func._schema.arguments
        if a.name in values and not (a.has_default_value() and values[a.name] == a.default_value)
    }
    tensors = [value for value in flatten(values.values()) if isinstance(value, Tensor)]
    return Call(spec, arguments, tensors, node.outputs[slot].layout if node.outputs else None)


def _blank(layout: Layout) -> Code:
    shape = code(list(layout.shape))
    return Code(f"torch.empty({listed([shape], **placement(layout.dtype, layout.device))})")
