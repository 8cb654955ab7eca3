"""Lays a sketch out as a script: its data, its ops under their source lines, and what it prints."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from tdbg.frameworks.torch.repro import data
from tdbg.frameworks.torch.repro.calls import Call, bind
from tdbg.frameworks.torch.repro.code import DEVICE, Code, subscript
from tdbg.frameworks.torch.repro.scope import Scope
from tdbg.frameworks.torch.repro.spellings import FIRST_OUTPUT_ONLY, ordinary
from tdbg.model.dtypes import Array
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Kind, Trait
from tdbg.model.quoting import WIDTH, comment
from tdbg.model.sketch import Fault, Raising, Script, Sketch, operands_of

_LONGEST_INLINED = 56
_LONGEST_CONSTANT = 24
_MOST_UNPACKED = 4
_READINGS = {
    "element": "",
    "elements": "",
    "highest": ".max()",
    "largest": ".abs().max()",
}


def write(sketch: Sketch) -> Script:
    return _Writer(sketch).script()


class _Writer:
    def __init__(self, sketch: Sketch) -> None:
        self._sketch = sketch
        pinned = list(_pinned(sketch))
        operands = [source for tensor in sketch.computed for source in operands_of(tensor)]
        self._scope = Scope(sketch, [*operands, *pinned])
        self._pinned = set(map(self._scope.first, pinned))
        self._stored: dict[str, Array] = {}
        self._lines: list[str] = []
        self._caption: str | None = None

    def script(self) -> Script:
        sketch = self._sketch
        for tensor, array in sketch.given.items():
            self._give(tensor, array)
        for tensor in sketch.computed:
            if not self._scope.has(tensor):
                self._compute(tensor)
        goal = sketch.goal
        expected = self._show_error(goal) if isinstance(goal, Raising) else self._show_fault(goal)
        code = "\n".join([*self._preamble(), *self._lines, ""])
        return Script(
            re.sub(r"\n{3,}", "\n\n", code),
            data.packed(self._stored) if self._stored else b"",
            expected,
        )

    def _preamble(self) -> Iterator[str]:
        code = "\n".join(line.partition("#")[0] for line in self._lines)
        if self._stored:
            yield from ("from pathlib import Path", "")
        yield "import torch"
        if re.search(r"\bF\.", code):
            yield "import torch.nn.functional as F"
        yield ""
        if re.search(rf"\b{DEVICE}\b", code):
            yield f'{DEVICE} = "cuda" if torch.cuda.is_available() else "cpu"'
        if self._stored:
            yield data.LOAD

    def _give(self, tensor: Tensor, array: Array) -> None:
        device = tensor.layout.device
        literal = data.literal(array, device)
        is_uniform = literal is not None and not literal.text.startswith("torch.tensor([")
        if literal and is_uniform and self._may_inline(tensor, literal, _LONGEST_CONSTANT):
            self._scope.inline(tensor, literal)
            return
        name = self._scope.name(tensor, may_rebind=False)
        content, source = self._sketch.remarks[tensor]
        if literal is None:
            self._stored[name] = array
            line = f'{name} = data["{name}"]' + f".to({DEVICE})" * (device != "cpu")
            self._lines += _remarked(line, [f"{content}; {source}".rstrip("; "), content])
        else:
            self._lines += _remarked(f"{name} = {literal.text}", [source])
        self._require_gradient(tensor, name)

    def _compute(self, tensor: Tensor) -> None:
        node = tensor.node
        if node.kind is Kind.REREAD:
            self._patch(tensor)
            return
        call = bind(node, tensor.slot, self._scope.refer)
        self._seed(node)
        needed = [output for output in node.outputs if output in self._sketch.computed]
        expression = None if self._sketch.is_literal else ordinary(call, needed)
        if expression is None and call.written and tensor.slot >= _returned(call, node):
            self._update(tensor, call)
            return
        expression = expression or _on_copies(call).as_aten()
        if len(needed) > 1 and _can_unpack(call, node):
            self._unpack(node, needed, expression)
            return
        expression = _output(expression, call, tensor)
        if node not in self._sketch.random_states and self._may_inline(
            tensor, expression, _LONGEST_INLINED
        ):
            self._scope.inline(tensor, expression)
            return
        name = self._scope.name(tensor)
        self._state(node, f"{name} = {expression.text}")
        self._require_gradient(tensor, name)

    def _unpack(self, node: Node, needed: list[Tensor], expression: Code) -> None:
        names = {tensor: self._scope.name(tensor, may_rebind=False) for tensor in needed}
        targets = ", ".join(names.get(tensor, "_") for tensor in node.outputs)
        self._state(node, f"{targets} = {expression.text}")
        for tensor, name in names.items():
            self._require_gradient(tensor, name)

    def _may_inline(self, tensor: Tensor, expression: Code, longest: int) -> bool:
        sketch, scope = self._sketch, self._scope
        if tensor in self._pinned or scope.uses_left(tensor) != 1 or sketch.names[tensor].is_own:
            return False
        user = next(t for t in sketch.computed if tensor in map(scope.first, operands_of(t)))
        is_near = sketch.captions.get(tensor.node) == sketch.captions[user.node]
        is_trivial = tensor in sketch.given or tensor.node.kind is Kind.VIEW
        return (is_near or is_trivial) and len(expression.text) <= longest

    def _patch(self, tensor: Tensor) -> None:
        """Memory that was written through views of it."""
        whole = self._scope.refer(tensor.node.inputs[0])
        name = self._scope.name(tensor, may_rebind=False)
        self._state(tensor.node, f"{name} = {whole.atom}.clone()")
        for part, write in zip(self._sketch.patches[tensor], tensor.node.inputs[1:], strict=True):
            value = self._scope.refer(write).text
            self._state(tensor.node, f"{name}{subscript(part) or '[...]'} = {value}")
        self._require_gradient(tensor, name)

    def _update(self, tensor: Tensor, call: Call) -> None:
        """An op that gives this tensor only by writing to an argument."""
        node = tensor.node
        written = [name for name in call.written if call.arguments[name] not in (None, [])]
        per_argument = len(node.args[0]) if call.spec.traits & Trait.PER_TENSOR else 1
        parameter = written[(tensor.slot - _returned(call, node)) // per_argument]
        before = _on_copies(call).arguments[parameter]
        name = self._scope.name(tensor, may_rebind=False)
        call.arguments[parameter] = [Code(name)] if isinstance(before, list) else Code(name)
        self._state(node, f"{name} = {(before[0] if isinstance(before, list) else before).text}")
        self._state(node, call.as_aten().text)
        self._require_gradient(tensor, name)

    def _seed(self, node: Node) -> None:
        if node not in self._sketch.random_states:
            return
        if (state := self._sketch.random_states[node]) is None:
            self._state(node, "torch.manual_seed(0)")
            return
        key = f"random state {len(self._stored)}"
        self._stored[key] = state
        if node.outputs[0].layout.device == "cpu":
            self._state(node, f'torch.set_rng_state(data["{key}"])')
        else:
            self._state(node, f'if {DEVICE} == "cuda":')
            self._state(node, f'    torch.cuda.set_rng_state(data["{key}"])')

    def _require_gradient(self, tensor: Tensor, name: str) -> None:
        backward = self._sketch.backward
        if backward and tensor is self._scope.first(backward.leaf):
            self._lines.append(f"{name}.requires_grad_()")

    def _state(self, node: Node, statement: str) -> None:
        caption = self._sketch.captions[node]
        if caption != self._caption:
            self._lines += ["", comment(caption)] if caption else [""]
            self._caption = caption
        self._lines += _wrapped(statement)

    def _show_fault(self, fault: Fault) -> str:
        refer, backward = self._scope.refer, self._sketch.backward
        if backward:
            self._lines += [
                "",
                f"{refer(backward.root).text}.backward({refer(backward.gradient).text})",
            ]
        self._lines.append("")
        for tensor, at, how in self._sketch.looks:
            self._print(refer(tensor).text + subscript(at) + _READINGS[how], how == "elements")
        result = f"{refer(backward.leaf).text}.grad" if backward else refer(fault.tensor).text
        if fault.tensor.layout.itemsize == 1:  # Few ops take an 8-bit float.
            result += ".float()"
        element = f"[~{result}.isfinite()][0]" if fault.at is None else subscript(fault.at)
        self._print(result + element, False)
        if fault.tensor.layout.count > 1:
            count = f"{{(~{result}.isfinite()).sum()}} of {{{result}.numel()}}"
            self._lines.append(f'print(f"{count} elements are not finite")')
        return rf"^{re.escape(result + element)} = .*{'nan' if fault.is_nan else 'inf'}"

    def _print(self, expression: str, is_list: bool) -> None:
        value = f"{expression}.{'tolist' if is_list else 'item'}()"
        self._lines += _wrapped(f'print("{expression} =", {value})')

    def _show_error(self, raising: Raising) -> str:
        call = bind(raising.node, 0, self._scope.refer)
        is_plain = not (self._sketch.is_literal or call.written)
        expression = (ordinary(call, []) if is_plain else None) or call.as_aten()
        self._state(raising.node, "try:")
        self._state(raising.node, f"    {expression.text}")
        self._lines += [
            "except Exception as error:",
            '    print(f"{type(error).__name__}: {error}")',
        ]
        return re.escape(f"{raising.type.rpartition('.')[2]}: {raising.message}")


def _pinned(sketch: Sketch) -> Iterator[Tensor]:
    """The tensors that the end of the script refers to."""
    yield from (look.tensor for look in sketch.looks)
    if isinstance(sketch.goal, Raising):
        yield from sketch.goal.node.inputs
    else:
        yield from sketch.backward or [sketch.goal.tensor]


def _returned(call: Call, node: Node) -> int:
    """The number of tensors that the op returns. Its other outputs are arguments that it wrote."""
    return min(len(call.spec.func._schema.returns), len(node.outputs))


def _can_unpack(call: Call, node: Node) -> bool:
    """Whether the op returns just its recorded outputs, and few of them."""
    is_plain = not (call.written or call.spec.traits & Trait.PER_TENSOR)
    return is_plain and "output_mask" not in call.arguments and len(node.outputs) <= _MOST_UNPACKED


def _on_copies(call: Call) -> Call:
    """A recorded tensor never changes, so an op that writes gets copies."""

    def copy(value: Any) -> Any:
        if isinstance(value, list):
            return [copy(item) for item in value]
        is_new = value is None or value.text.startswith("torch.empty(")
        return value if is_new else Code(f"{value.atom}.clone()")

    call.arguments |= {name: copy(call.arguments[name]) for name in call.written}
    return call


def _output(expression: Code, call: Call, tensor: Tensor) -> Code:
    """One output, of an op that may return several."""
    returns, slot = call.spec.func._schema.returns, tensor.slot
    is_aten = expression.text.startswith("torch.ops.aten._foreach")
    if call.spec.traits & Trait.PER_TENSOR:
        return Code(f"{expression.text}[0]") if is_aten else expression
    if call.spec.op in FIRST_OUTPUT_ONLY and expression.text.startswith("F."):
        return expression
    if len(returns) == 1 and "List" not in str(returns[0].type):
        return expression
    if mask := call.arguments.get("output_mask"):
        slot = [at for at, is_wanted in enumerate(mask) if is_wanted][slot]
    return Code(f"{expression.atom}[{slot}]")


def _remarked(statement: str, remarks: list[str]) -> list[str]:
    """With the first of the remarks that fits on its line."""
    lines = (f"{statement}  {comment(remark)}" for remark in remarks if remark)
    fitting = next((line for line in lines if len(line) <= WIDTH), None)
    return [fitting] if fitting else _wrapped(statement)


def _wrapped(statement: str) -> list[str]:
    """A line may end after any comma that is inside a bracket, but not inside a string."""
    indent = " " * (4 + len(statement) - len(statement.lstrip()))
    lines = [""]
    for piece in re.findall(r'(?:"[^"]*"|[^",])+,?', statement):
        so_far = "".join(lines)
        is_open = sum(map(so_far.count, "([")) > sum(map(so_far.count, ")]"))
        if is_open and len(lines[-1] + piece) > WIDTH:
            lines.append(indent + piece.lstrip())
        else:
            lines[-1] += piece
    return lines
