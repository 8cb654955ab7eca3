"""The arguments in which two calls of an op differ."""

from __future__ import annotations

from typing import Any, NamedTuple

from tdbg.analysis import wording
from tdbg.analysis.diff.alignment import has_same_arguments
from tdbg.model import families
from tdbg.model.dumped import DumpedNode
from tdbg.model.families import REDUCTIONS
from tdbg.model.graph import Node
from tdbg.model.op import INPUT, OUTPUT

# They say where a result goes, and not what it is.
_PLACES = frozenset({"device", "layout", "pin_memory", "memory_format", "non_blocking", "out"})
_TENSOR, _DEFAULT = "a tensor", "its default"


class Change(NamedTuple):
    name: str
    a: str
    b: str


def changes(a: Node, b: Node) -> list[Change]:
    is_comparable = isinstance(a, DumpedNode) == isinstance(b, DumpedNode)
    if not is_comparable or b.op in families.PSEUDO_OPS or has_same_arguments(a, b):
        return []
    ours, theirs = _named(a), _named(b)
    found = [
        Change(name, *_texts(ours.get(name), theirs.get(name)))
        for name in {**ours, **theirs}
        if name not in _PLACES and not _are_tensors(ours.get(name), theirs.get(name))
    ]
    return [change for change in found if change.a != change.b]


def _are_tensors(*values: Any) -> bool:
    return all(isinstance(each, list) and each[:1] == [INPUT] for each in values)


def _named(node: Node) -> dict[str, Any]:
    names = [*node.site.parameters, *(f"argument {n + 1}" for n in range(len(node.args)))]
    named = dict(zip(names, node.args, strict=False)) | node.kwargs
    if node.site.target.startswith("aten::") and named.get("reduction") in range(3):
        named["reduction"] = REDUCTIONS[named["reduction"]]
    return named


def _texts(one: Any, other: Any) -> tuple[str, str]:
    """With as many digits as tell them apart."""
    if one == other:
        return "", ""
    short = _text(one, 6), _text(other, 6)
    return short if short[0] != short[1] else (_text(one, 17), _text(other, 17))


def _text(value: Any, digits: int) -> str:
    if isinstance(value, list):
        items = [_text(item, digits) for item in value]
        is_repeated = len(items) > 4 and len(set(items)) == 1
        return f"all {items[0]}" if is_repeated else f"[{', '.join(items)}]"
    if isinstance(value, float):
        return f"{value:.{digits}g}" if value == value else wording.figure(value)
    if isinstance(value, str) and value.startswith("$"):
        return _TENSOR if value in (INPUT, OUTPUT) else value.partition(":")[2]
    return _DEFAULT if value is None else str(value)
