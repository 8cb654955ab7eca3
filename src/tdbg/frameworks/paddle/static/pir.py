"""Lists a program of PIR, Paddle's present IR."""

from __future__ import annotations

import copy
import re
from typing import Any

import paddle

from tdbg.capture.stacks import Stacks
from tdbg.frameworks.paddle import ops
from tdbg.frameworks.paddle.arguments import Encoder
from tdbg.frameworks.paddle.schemas import schema_of
from tdbg.frameworks.paddle.static.listing import (
    SLOTS,
    Body,
    Key,
    Line,
    Listing,
    stack_of,
    why_not_run_twice,
)
from tdbg.model import families
from tdbg.model.location import Stack
from tdbg.model.op import INPUT, Stage, Trait

_pir: Any = paddle.base.libpaddle.pir
_OP_NAME = re.compile(r'"(?:pd_op|builtin)\.(\w+)"')
_BOOKKEEPING = (
    "stop_gradient",
    "struct_name",
    "persistable",
    "op_callstack",
    "origin_id",
    "op_role",
)
_UNWRITTEN = ("xshape", "reserve_space", "inner_cache")
_SKIPPED = (
    "builtin.split",
    "builtin.shadow_output",
    "pd_op.fetch",
    "builtin.set_parameter",
    "cf.yield",
    "cf.stack_create",
)


def listing_of(program: Any, stacks: Stacks) -> Listing:
    lister = _Lister(stacks)
    for op in program.global_block().ops:
        lister.add(op)
    listing = lister.listing
    listing.key_of = lambda fetched: (
        lister.by_name.get(fetched) if isinstance(fetched, str) else key_of(fetched)
    )
    listing.why_closed = why_closed(program)
    listing.finish()
    return listing


def why_closed(program: Any) -> str:
    return why_not_run_twice(_OP_NAME.findall(str(program)))


class _Lister:
    def __init__(self, stacks: Stacks) -> None:
        self.listing = Listing()
        self.by_name: dict[str, Key] = {}
        self._stacks = stacks
        self._constants: dict[Key, Any] = {}  # settings, such as an axis, that are given as tensors
        self._lists: dict[Key, list[Any]] = {}
        self._pushed: dict[Key, list[Key]] = {}  # by stack, for the gradient of a block
        self._variable_of: dict[Key, str] = {}
        self._latest: dict[Key, Key] = {}  # An op may still name a value that has been overwritten.
        self._from_backward: set[Key] = set()

    def add(self, op: Any) -> None:
        name, attributes = op.name(), op.attrs()
        if name in ("pd_op.data", "pd_op.feed", "builtin.parameter"):
            self._declare(op.result(0), attributes.get("name") or attributes["parameter_name"])
        elif name == "builtin.combine":
            self._lists[key_of(op.result(0))] = op.operands_source()
        elif name in ("pd_op.full", "pd_op.full_int_array") and _is_setting(op):
            self._constants[key_of(op.result(0))] = attributes["value"]
        elif name not in _SKIPPED:
            self._add_line(op, attributes)

    def _declare(self, value: Any, name: str) -> None:
        self.by_name[name] = key = key_of(value)
        if value.persistable:
            self.listing.variables[name], self._variable_of[key] = key, name
        else:
            self.listing.feeds[name] = key

    def _add_line(self, op: Any, attributes: dict[str, Any]) -> None:
        function = op.name().partition(".")[2]
        described, inputs = ops.c_op(function), list[Key]()
        slots, results = _slot_names(op)
        given = zip(slots, op.operands_source(), strict=True)
        operands = dict(given)
        if op.num_regions():
            used = [*op.operands_source()[:1], *_pir.get_used_external_value(op)]
            operands = {"x": [*{key_of(v): v for v in used if v.is_dense_tensor_type()}.values()]}
        encoder = Encoder()
        settings = {k: encoder.encode(v) for k, v in attributes.items() if k not in _BOOKKEEPING}
        names = ops.reordered(list(described.parameters), described.order)
        if function.endswith("_grad"):
            names = _gradient_parameters(op, function.removesuffix("_grad"), slots)
        is_pure = bool(described.target) and {*operands, *settings}.issuperset(names)
        is_pure = is_pure and encoder.is_complete and set(names).issuperset(operands)
        names = names if is_pure else list(operands)
        args = [
            self._encode(operands[n], inputs) if n in operands else settings.pop(n) for n in names
        ]
        outputs, listed = self._outputs(op, results)
        facts: dict[str, Any] = {"outputs": listed}
        if function.endswith("_grad") and len(listed) > 1:
            facts["results"] = [at for at, (_, items) in enumerate(listed) if items]
        named = {SLOTS: facts} | ({} if is_pure else settings)
        meaning = ops.meaning_of(described, dict(zip(names, args, strict=True)) | settings)
        described = described._replace(parameters=tuple(names), meaning=meaning)
        if not is_pure or not names:
            described = described._replace(target="", traits=described.traits | Trait.IMPURE)
        stack = stack_of(self._stacks, op.callstack)
        stage = self._stage(function, stack, inputs)
        scope = ".".join(filter(None, attributes.get("struct_name", "").split("/")))
        line = Line(described, (*args, named), inputs, outputs, stack, stage, scope)
        if op.num_regions() or op.name().startswith("cf."):
            self._note_control(op, line)
        self.listing.lines.append(line)
        self._note_roles(op, line, operands)

    def _note_control(self, op: Any, line: Line) -> None:
        line.operands = self._keys(op.operands_source())
        if not op.num_regions():  # It uses one end of a stack.
            stack = line.operands[0] = key_of(op.operand_source(0).get_defining_op().result(0))
            pushed = self._pushed.setdefault(stack, line.operands[1:])
            for key, earlier in zip(line.outputs, pushed, strict=False):
                if line.op.name == "tuple_pop" and earlier in self._constants:
                    self._constants[key] = self._constants[earlier]
            return
        line.op = line.op._replace(meaning=families.COMPILED)
        if line.op.name not in ("if", "while"):
            line.why_closed = "tdbg does not know this kind of block"
            return
        line.bodies = list(map(self._body, op.blocks()))
        inner = [each for body in line.bodies for each in body.lines]
        line.stack = line.stack or next((each.stack for each in inner if each.stack), ())
        if line.stage is Stage.BACKWARD or any(each.stage is Stage.BACKWARD for each in inner):
            for each in (line, *inner):
                each.stage = Stage.BACKWARD

    def _body(self, block: Any) -> Body:
        lister = copy.copy(self)
        lister.listing = Listing()
        for op in block.ops:
            lister.add(op)
        results = [
            v for op in block.ops[-1:] if op.name() == "cf.yield" for v in op.operands_source()
        ]
        return Body(list(map(key_of, block.args())), lister.listing.lines, self._keys(results))

    def _keys(self, values: list[Any]) -> list[Key]:
        return [self._latest.get(key, key) for key in map(key_of, values)]

    def _encode(self, value: Any, inputs: list[Key]) -> Any:
        if not isinstance(value, list) and not value.initialized():
            return None
        items = value if isinstance(value, list) else self._lists.get(key_of(value))
        if items is not None:
            return [self._encode(item, inputs) for item in items]
        if (key := key_of(value)) in self._constants:
            number = self._constants[key]
            is_whole = isinstance(number, float) and "int" in str(value.dtype)
            return int(number) if is_whole else number
        inputs.append(self._latest.get(key, key))
        return INPUT

    def _outputs(self, op: Any, slots: list[str]) -> tuple[list[Key], list[Any]]:
        outputs, listed = list[Key](), []
        for slot, result in zip(slots, op.results(), strict=True):
            values = [result] if result.initialized() and slot not in _UNWRITTEN else []
            splits = [o for v in values for o in v.all_used_ops() if o.name() == "builtin.split"]
            if splits:
                values = self._lists[key_of(result)] = splits[0].results()
            values = [v for v in values if v.initialized() and v.is_dense_tensor_type()]
            listed.append([slot, [[None, len(outputs) + at] for at in range(len(values))]])
            outputs += map(key_of, values)
            self.listing.fetchable.update({key_of(value): value for value in values})
        return outputs, listed

    def _stage(self, function: str, stack: Stack, inputs: list[Key]) -> Stage:
        files = [frame.file for frame in stack if not frame.is_user]
        follows_backward = not self._from_backward.isdisjoint(inputs)
        if "_grad" in function or any(file.endswith("ir_backward.py") for file in files):
            return Stage.BACKWARD
        if any("/optimizer/" in file for file in files):
            return Stage.OPTIMIZER
        return Stage.BACKWARD if follows_backward and not stack else Stage.FORWARD

    def _note_roles(self, op: Any, line: Line, operands: dict[str, Any]) -> None:
        listing = self.listing
        if line.stage is Stage.BACKWARD:
            self._from_backward.update(line.outputs)
            if line.op.name == "full_like" and line.arguments[1] == 1:
                line.op = line.op._replace(meaning="ones_like")
                listing.losses += line.inputs[:1]
        for result, operand in _pir.get_op_inplace_info(op).items():
            old, new = op.operand_source(operand), op.result(result)
            if not (old.initialized() and new.initialized() and key_of(new) in listing.fetchable):
                continue
            before = self._latest.get(key_of(old), key_of(old))
            if (value := listing.fetchable.pop(before, None)) is not None:
                listing.overwritten.append(value)
            self._latest[key_of(old)] = key_of(new)
            if (name := self._variable_of.get(before)) is not None:
                self._variable_of[key_of(new)], listing.updated[name] = name, key_of(new)
                listing.kinds[name] = "state" if line.stage is Stage.OPTIMIZER else "buffer"
        if {"param", "grad"} <= operands.keys():
            if (name := self._variable_of.get(key_of(operands["param"]))) is not None:
                listing.gradients[name] = self._latest.get(key := key_of(operands["grad"]), key)
            if "learning_rate" in operands:
                listing.rate = self._variable_of.get(
                    key_of(operands["learning_rate"]), listing.rate
                )


def key_of(value: Any) -> Key:
    return int(value.hash())


def _is_setting(op: Any) -> bool:
    """Whether it is a constant that ops take for an axis, a shape or the like."""
    result = op.result(0)
    users = [user for user in result.all_used_ops() if user.name() != "cf.tuple_push"]
    return all(
        not op.callstack
        if user.name() == "builtin.combine"
        else _slots_of(user, result) <= _settings_of(user)
        for user in users
    )


def _slots_of(op: Any, value: Any) -> set[str]:
    given = zip(_slot_names(op)[0], op.operands_source(), strict=True)
    return {slot for slot, operand in given if operand.is_same(value)}


def _settings_of(op: Any) -> set[str]:
    return set(schema_of(op.name().partition(".")[2].removesuffix("_grad")).settings)


def _gradient_parameters(op: Any, forward: str, slots: list[str]) -> list[str]:
    """The header lacks these. Their tensors come first, then the forward op's settings in order."""
    schema = schema_of(forward)
    names = [*slots, *(name for name in op.attrs() if name not in _BOOKKEEPING)]
    tensors = [slot for slot in slots if slot not in schema.settings]
    settings = [name for name in schema.settings if name in names]
    return list(dict.fromkeys([*tensors, *settings, *names]))


def _slot_names(op: Any) -> tuple[list[str], list[str]]:
    inputs = [f"x{at}" for at in range(op.num_operands())]
    outputs = [f"out{at}" for at in range(op.num_results())]
    try:
        own = op.get_input_names(), op.get_output_names()
    except Exception:  # Control flow and built-in ops have none, and Paddle raises various types.
        return inputs, outputs
    return own if (len(own[0]), len(own[1])) == (len(inputs), len(outputs)) else (inputs, outputs)
