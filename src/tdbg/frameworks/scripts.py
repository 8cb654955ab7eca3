"""Lays a sketch out as a script with one statement to an op, for a framework that spells each."""

from __future__ import annotations

import builtins
import io
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tdbg.model.dtypes import computable
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import INPUT
from tdbg.model.quoting import comment, identifier
from tdbg.model.sketch import Fault, Script, Selection, Sketch

DATA_SUFFIX = ".npz"
_LOAD = f'data = np.load(Path(__file__).with_suffix("{DATA_SUFFIX}"))'
_WORD = re.compile(r"[\w.-]*", re.ASCII)
_READINGS = {"highest": "np.max({})", "largest": "np.abs({}).max()"}


class Code(str):
    """An expression of ours, as against a string from the recording."""


class Language(NamedTuple):
    """`call` gets a node's arguments with `Code` for its tensors, and then the tensors of its named
    arguments. It raises ValueError for an op that it cannot spell. `tensor` gets the code of a
    NumPy array, and the name of the type to give it, which NumPy may lack.
    """

    preamble: Sequence[str]
    call: Callable[[Node, list[Any]], str]
    tensor: Callable[[str, str], str]


def literal(value: Any) -> str:
    """Raises ValueError for what is neither code of ours nor a plain constant."""
    if isinstance(value, Code):
        return value
    if isinstance(value, list | tuple):
        return f"({', '.join(map(literal, value))}{',' * (len(value) == 1)})"
    if isinstance(value, float) and not math.isfinite(value):
        return "np.nan" if math.isnan(value) else "np.inf" if value > 0 else "-np.inf"
    if value is None or isinstance(value, bool | int | float):
        return repr(value)
    if isinstance(value, str) and _WORD.fullmatch(value):
        return f'"{value}"'
    raise ValueError(f"an argument of type {type(value).__name__} has no literal")


def can_spell(language: Language, node: Node) -> bool:
    try:
        language.call(node, _arguments(node, itertools.repeat(Code("x"), len(node.inputs))))
    except (ValueError, KeyError, IndexError, TypeError, StopIteration):
        return False
    return True


def write(language: Language, sketch: Sketch) -> Script:
    assert isinstance(sketch.goal, Fault)  # Only PyTorch's log has the ops that raise.
    names: dict[Tensor, str] = {}
    taken = {
        "data",
        "Path",
        "np",
        *vars(builtins),
        *re.findall(r"\w+", " ".join(language.preamble)),
    }

    def name(tensor: Tensor) -> str:
        stem = identifier(sketch.names[tensor].text)
        choices = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        names[tensor] = chosen = next(each for each in choices if each not in taken)
        taken.add(chosen)
        return chosen

    def refer(tensor: Tensor) -> Code:
        return Code(names[sketch.same.get(tensor, tensor)])

    lines, stored, caption = [], {}, None
    for tensor, array in sketch.given.items():
        stored[name(tensor)] = computable(array)
        loaded = language.tensor(f'data["{names[tensor]}"]', array.dtype.name)
        remark = "; ".join(filter(None, sketch.remarks[tensor]))
        lines += [comment(remark), f"{names[tensor]} = {loaded}"]
    for tensor in sketch.computed:
        node = tensor.node
        if sketch.captions[node] != caption:
            lines += ["", *[comment(caption := sketch.captions[node])] * bool(caption)]
        call = language.call(node, _arguments(node, map(refer, node.inputs)))
        lines.append(f"{name(tensor)} = {call}{f'[{tensor.slot}]' * (len(node.outputs) > 1)}")
    lines.append("")
    for tensor, at, how in sketch.looks:
        shown = _READINGS.get(how, "{}").format(_on_host(refer(tensor), tensor) + _subscript(at))
        lines.append(
            f'print("{refer(tensor)}{_subscript(at)}{f", {how}" * (how in _READINGS)} =", {shown})'
        )
    fault, result = sketch.goal, refer(sketch.goal.tensor)
    element = _subscript(fault.at) if fault.at is not None else "[~np.isfinite(result)][0]"
    label = result + (element if fault.at is not None else "")
    lines += [f"result = {_on_host(result, fault.tensor)}", f'print("{label} =", result{element})']
    if fault.tensor.layout.count > 1:
        lines.append(
            'print((~np.isfinite(result)).sum(), "of", result.size, "elements are not finite")'
        )
    head = ["from pathlib import Path", "", "import numpy as np", *language.preamble, "", _LOAD]
    file = io.BytesIO()
    np.savez(file, **stored)  # type: ignore[arg-type]
    expected = rf"^{re.escape(label)} = .*{'nan' if fault.is_nan else 'inf'}"
    return Script("\n".join([*head, *lines, ""]), file.getvalue(), expected)


def _arguments(node: Node, tensors: Iterator[Code]) -> list[Any]:
    def resolve(value: Any) -> Any:
        if isinstance(value, list):
            return [resolve(item) for item in value]
        return next(tensors) if value == INPUT else value

    return [*resolve(node.args), *tensors]


def _on_host(name: str, tensor: Tensor) -> str:
    is_narrow = tensor.layout.dtype.startswith(("bfloat", "float8"))
    return f"np.asarray({name}{', np.float32' * is_narrow})"


def _subscript(selection: Selection) -> str:
    def part(item: int | slice) -> str:
        if isinstance(item, int):
            return str(item)
        return f"{item.start or ''}:{'' if item.stop is None else item.stop}"

    return f"[{', '.join(map(part, selection))}]" if selection else ""
