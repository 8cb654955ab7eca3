"""Lists a program of Paddle's legacy IR."""

from __future__ import annotations

import collections
from typing import Any

from tdbg.capture.stacks import Stacks
from tdbg.frameworks.paddle import ops
from tdbg.frameworks.paddle.internals import core
from tdbg.frameworks.paddle.ops import Op
from tdbg.frameworks.paddle.static import equivalents
from tdbg.frameworks.paddle.static.equivalents import Equivalent
from tdbg.frameworks.paddle.static.listing import (
    SLOTS,
    Key,
    Line,
    Listing,
    stack_of,
    why_not_run_twice,
)
from tdbg.model import families
from tdbg.model.op import INPUT, Stage, Trait

_BACKWARD, _OPTIMIZE, _SCHEDULE, _LOSS = 1, 2, 16, 256  # the bits of `op_role`
_FIRST_SLOTS = ("Condition", "X", "Input", "Logits", "Y")
_PRESENT_NAMES = ops.pairs("""
    elementwise_add:add elementwise_sub:subtract elementwise_mul:multiply elementwise_div:divide
    elementwise_max:maximum elementwise_min:minimum mul:matmul matmul_v2:matmul reduce_mean:mean
    reduce_sum:sum reduce_max:max reduce_min:min sum:add_n fill_constant:full
    fill_any_like:full_like reshape2:reshape transpose2:transpose squeeze2:squeeze
    unsqueeze2:unsqueeze expand_v2:expand lookup_table_v2:embedding
    softmax_with_cross_entropy:cross_entropy_with_softmax
""")


def listing_of(program: Any, stacks: Stacks) -> Listing:
    lister = _Lister(program.global_block(), stacks)
    for op in program.global_block().ops:
        if op.type not in ("feed", "fetch"):
            lister.add(op)
    listing, versions = lister.listing, lister.versions
    listing.fetchable = {key: name for key, name in lister.dense.items() if key == lister.key(name)}
    listing.updated = {name: lister.key(name) for name in listing.variables if versions[name]}
    listing.key_of = lambda fetched: lister.key(getattr(fetched, "name", fetched))
    listing.why_closed = why_not_run_twice(
        [op.type for block in program.blocks for op in block.ops]
    )
    listing.finish()
    return listing


class _Lister:
    def __init__(self, block: Any, stacks: Stacks) -> None:
        self.listing = Listing()
        self.versions: collections.Counter[str] = collections.Counter()
        self.dense: dict[Key, str] = {}
        self._block, self._stacks = block, stacks

    def key(self, name: str) -> Key:
        return name, self.versions[name]

    def add(self, op: Any) -> None:
        role = int(op.attr("op_role")) if op.has_attr("op_role") else 0
        stage = Stage.OPTIMIZER if role & (_OPTIMIZE | _SCHEDULE) else Stage.FORWARD
        stage = Stage.BACKWARD if role & _BACKWARD else stage
        filled = [slot for slot in op.input_names if op.input(slot)]
        slots = sorted(filled, key=lambda s: (*_FIRST_SLOTS, s).index(s))
        if (equivalent := equivalents.equivalent_of(op)) is not None:
            slots = equivalent.slots
        inputs, read = list[Key](), {}
        for slot in slots:
            read[slot] = [[name, len(inputs) + at] for at, name in enumerate(op.input(slot))]
            inputs += map(self._read, op.input(slot))
        if "Param" in slots and "Grad" in slots:
            self.listing.gradients[op.input("Param")[0]] = self.key(op.input("Grad")[0])
            self.listing.rate = op.input("LearningRate")[0] if "LearningRate" in slots else None
        outputs = list[Key]()
        by_slot = {
            slot: [self._write(name, slot, stage, outputs) for name in op.output(slot)]
            for slot in op.output_names
        }
        listed: dict[str, Any] = {
            "inputs": [[slot, read.get(slot, [])] for slot in op.input_names],
            "outputs": list(map(list, by_slot.items())),
            "attributes": {n: _attribute(op, n) for n in op.attr_names if n != "op_callstack"},
        }
        given = [slot for slot, items in by_slot.items() if any(at is not None for _, at in items)]
        if equivalent is not None and set(given).issubset(equivalent.results):
            described, args = _as_kernel(op, equivalent)
            if len(equivalent.results) > 1:
                listed["results"] = list(map(equivalent.results.index, given))
        else:
            described, args = _as_it_is(op, slots)
        if role == _LOSS | _BACKWARD:
            described = described._replace(meaning="ones_like")
        callstack = op.attr("op_callstack") if op.has_attr("op_callstack") else ()
        stack = stack_of(self._stacks, callstack)
        arguments = *args, {SLOTS: listed}
        self.listing.lines.append(line := Line(described, arguments, inputs, outputs, stack, stage))
        if op.has_attr("sub_block"):
            line.op = described._replace(meaning=families.COMPILED)
            line.why_closed = "it is a block of the legacy IR"
        self.listing.losses += outputs[:1] if role == _LOSS else []

    def _read(self, name: str) -> Key:
        key, variable = self.key(name), self._block._find_var_recursive(name)
        if not self.versions[name] and variable is not None:
            (self.listing.variables if variable.persistable else self.listing.feeds)[name] = key
        return key

    def _write(self, name: str, slot: str, stage: Stage, outputs: list[Key]) -> list[Any]:
        variable = self._block._find_var_recursive(name)
        is_dense = variable is not None and variable.type == core.VarDesc.VarType.DENSE_TENSOR
        if not is_dense or slot in ("XShape", "ReserveSpace"):
            return [name, None]
        self.versions[name] += 1
        self.dense[self.key(name)] = name
        outputs.append(self.key(name))
        if variable.persistable:
            self.listing.kinds[name] = "state" if stage is Stage.OPTIMIZER else "buffer"
        return [name, len(outputs) - 1]


def _as_kernel(op: Any, equivalent: Equivalent) -> tuple[Op, list[Any]]:
    def argument(word: str) -> Any:
        if word.startswith("["):
            return [INPUT] * len(op.input(word.strip("[]")))
        return INPUT if word in equivalent.slots else equivalents.setting(op, word)

    described = ops.c_op(equivalent.function)
    parameters = described.parameters or tuple(equivalent.arguments)
    arguments = list(map(argument, equivalent.arguments))
    settings = dict(zip(parameters, arguments, strict=False))
    meaning = ops.meaning_of(described, settings)
    return described._replace(name=op.type, meaning=meaning, parameters=(*settings,)), arguments


def _as_it_is(op: Any, slots: list[str]) -> tuple[Op, list[Any]]:
    """Its values are kept, and it is never run again."""
    described = ops.describe(_PRESENT_NAMES.get(op.type, op.type), "", " ".join(slots))
    # The rules for these look for an axis among the operands, and here it is an attribute.
    if described.meaning in ("log_softmax", "logsumexp"):
        described = described._replace(meaning="softmax")
    if not equivalents.broadcasts_as_numpy(op):
        described = described._replace(traits=described.traits & ~Trait.POINTWISE)
    counts = (len(op.input(slot)) for slot in slots)
    return described._replace(name=op.type), [INPUT if n == 1 else [INPUT] * n for n in counts]


def _attribute(op: Any, name: str) -> Any:
    """As a JSON value that prints as Paddle prints the attribute."""
    kind, kinds = op.desc.attr_type(name, True), core.AttrType
    if kind == kinds.VAR:
        return f"Var['{op.desc.attr(name, True).name()}']"
    if kind == kinds.VARS:
        return "Vars[{}]".format(",".join(f"'{v.name()}'" for v in op.desc.attr(name, True)))
    if kind == kinds.BLOCK:
        return f"block[{op._block_attr_id(name)}]"
    if kind == kinds.BLOCKS:
        return f"blocks{op._blocks_attr_ids(name)}"
    value = op.desc.attr(name)
    items = value if isinstance(value, list) else [value]
    return value if all(isinstance(x, bool | int | float | str) for x in items) else str(value)
