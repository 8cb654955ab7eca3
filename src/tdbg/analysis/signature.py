"""A node's arguments, as the tensors that it takes and the settings that it has."""

from __future__ import annotations

from typing import Any, NamedTuple

from tdbg.model.graph import Node, Tensor
from tdbg.model.op import INPUT, OUTPUT, flatten

_UNNAMED_SLOT = "X"


class Signature(NamedTuple):
    """In a list of tensors, None stands for a place that has none, as in the index `[:, i]`."""

    slots: dict[str, list[Tensor | None]]
    attributes: dict[str, Any]


def signature(node: Node) -> Signature:
    inputs, result = iter(node.inputs), Signature({}, {})
    parameters = node.site.parameters
    names = [*parameters, *(f"arg{at}" for at in range(len(parameters), len(node.args)))]
    for name, value in [*zip(names, node.args, strict=False), *node.kwargs.items()]:
        items = list(flatten([value]))
        if INPUT in items:
            result.slots[name] = [next(inputs) if item == INPUT else None for item in items]
        elif OUTPUT not in items:
            result.attributes[name] = _plain(value)
    if others := list(inputs):
        result.slots[_UNNAMED_SLOT] = [*others]
    return result


def _plain(value: Any) -> Any:
    """Such as "float32" for "$dtype:float32"."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return value.partition(":")[2] if isinstance(value, str) and value.startswith("$") else value
