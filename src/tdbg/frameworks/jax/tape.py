"""A jaxpr as one flat list of ops, with no calls, branches or loops."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tdbg.capture.arrays import Sight
from tdbg.frameworks.jax import internals, ops
from tdbg.frameworks.jax.places import Place, Places
from tdbg.frameworks.jax.sights import Number, is_key
from tdbg.model.dtypes import Array

# Each calls the jaxpr in this parameter once, on its own operands.
_CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "custom_vmap_call": "call",
}


@dataclass(eq=False, slots=True)
class Slot:
    """A tensor, or a number that was written into the program."""

    shape: tuple[int, ...]
    dtype: Any
    maker: Entry | None = None
    number: Number | None = None
    sight: Sight | None = None  # once it has been computed
    shown: Array | None = None  # for probes, until it is logged
    constant: Any = None  # an array that the function closes over

    @property
    def is_inexact(self) -> bool:
        return "float" in self.dtype.name or "complex" in self.dtype.name


@dataclass(eq=False, slots=True)
class Entry:
    op: str
    params: dict[str, Any] | None  # as data, or None if replay cannot run it
    inputs: list[Slot]
    place: Place
    outputs: list[Slot] = field(default_factory=list)


@dataclass
class Tape:
    inputs: list[Slot]
    entries: list[Entry]
    outputs: list[Slot]


Live = tuple[Slot, Any]  # with its array, while that is needed


class Walker:
    """Computes nothing: it takes a loop's body once, and all the branches of a choice."""

    def __init__(self, places: Places) -> None:
        self.entries: list[Entry] = []
        self.has_control_flow = False
        self._places = places
        self._last_uses: dict[int, list[list[Any]]] = {}

    def tape(self, jaxpr: Any, inputs: Sequence[Live], place: Place) -> Tape:
        outputs = self.walk(jaxpr, inputs, place)
        return Tape([slot for slot, _ in inputs], self.entries, [slot for slot, _ in outputs])

    def walk(self, closed: Any, inputs: Sequence[Live], outer: Place) -> list[Live]:
        jaxpr = getattr(closed, "jaxpr", closed)
        constants = zip(jaxpr.constvars, getattr(closed, "consts", ()), strict=True)
        live = {var: _constant(value, var.aval) for var, value in constants}
        live.update(zip(jaxpr.invars, inputs, strict=True))

        def read(var: Any) -> Live:
            return _constant(var.val, var.aval) if isinstance(var, internals.Literal) else live[var]

        places, last_uses = self._places.of_equations(jaxpr, outer), self._spent_after_each(jaxpr)
        for equation, place, spent in zip(jaxpr.eqns, places, last_uses, strict=True):
            results = self.equation(equation, [*map(read, equation.invars)], place)
            live.update(zip(equation.outvars, results, strict=True))
            for var in spent:
                del live[var]
        return [*map(read, jaxpr.outvars)]

    def add(
        self,
        op: str,
        params: dict[str, Any] | None,
        inputs: Sequence[Live],
        avals: Sequence[Any],
        place: Place,
    ) -> list[Slot]:
        entry = Entry(op, params, [slot for slot, _ in inputs], place)
        entry.outputs = [slot_of(aval, entry) for aval in avals]
        self.entries.append(entry)
        return entry.outputs

    def primitive(self, equation: Any, inputs: list[Live], place: Place) -> list[Live]:
        op = equation.primitive.name
        if op == "shard_map":
            self.has_control_flow = True
            return self.walk(equation.params["jaxpr"], inputs, place)
        slots = self.add(op, params_of(equation), inputs, avals_of(equation), place)
        return [(slot, None) for slot in slots]

    def scan(self, equation: Any, inputs: list[Live], place: Place) -> list[Live]:
        params = equation.params
        first, body = params["num_consts"] + params["num_carry"], params["jaxpr"]
        pairs = zip(inputs[first:], body.in_avals[first:], strict=True)
        taken = [(self.add(ops.TAKE, {}, [x], [aval], place)[0], None) for x, aval in pairs]
        results = self.walk(body, inputs[:first] + taken, place)
        carried = params["num_carry"]
        stacked = zip(results[carried:], avals_of(equation)[carried:], strict=True)
        return results[:carried] + [
            (self.add(ops.STACK, {}, [y], [aval], place)[0], None) for y, aval in stacked
        ]

    def while_loop(self, equation: Any, inputs: list[Live], place: Place) -> list[Live]:
        return self.walk(
            equation.params["body_jaxpr"], inputs[equation.params["cond_nconsts"] :], place
        )

    def cond(self, equation: Any, inputs: list[Live], place: Place) -> list[Live]:
        branches = [self.walk(each, inputs[1:], place) for each in equation.params["branches"]]
        choices = zip(zip(*branches, strict=True), avals_of(equation), strict=True)
        return [
            (self.add("select_n", {}, [inputs[0], *cases], [aval], place)[0], None)
            for cases, aval in choices
        ]

    def equation(self, equation: Any, inputs: list[Live], place: Place) -> list[Live]:
        op = equation.primitive.name
        if op in _CALLS:
            return self.walk(equation.params[_CALLS[op]], inputs, place)
        if op in ops.IDENTITIES:
            return inputs
        if not equation.outvars:  # such as a print, which must not happen twice
            return []
        flow = {"scan": self.scan, "while": self.while_loop, "cond": self.cond}.get(op)
        self.has_control_flow |= flow is not None
        return (flow or self.primitive)(equation, inputs, place)

    def _spent_after_each(self, jaxpr: Any) -> list[list[Any]]:
        if id(jaxpr) not in self._last_uses:
            last = {
                var: at
                for at, equation in enumerate(jaxpr.eqns)
                for var in (*equation.invars, *equation.outvars)
                if not isinstance(var, internals.Literal)
            }
            results = {var for var in jaxpr.outvars if not isinstance(var, internals.Literal)}
            spent: list[list[Any]] = [[] for _ in jaxpr.eqns]
            for var in last.keys() - results:
                spent[last[var]].append(var)
            self._last_uses[id(jaxpr)] = spent
        return self._last_uses[id(jaxpr)]


class Runner(Walker, abc.ABC):
    """It computes, and so takes each turn of a `scan`."""

    @abc.abstractmethod
    def apply(
        self, op: str, params: dict[str, Any], inputs: Sequence[Live], aval: Any, place: Place
    ) -> Live:
        """An op that no equation stands for."""

    def all_turns(self, equation: Any, inputs: list[Live], place: Place) -> list[Live]:
        first, carried = equation.params["num_consts"], equation.params["num_carry"]
        carry, rows = inputs[first : first + carried], {}
        for turn in turns_of(equation):
            results = self.turn(equation, inputs, carry, turn, place)
            carry, rows[turn] = results[:carried], results[carried:]
        columns = zip(*(rows[turn] for turn in sorted(rows)), strict=True)
        return carry + [
            self.apply(ops.STACK, {}, column, aval, place)
            for column, aval in zip(columns, avals_of(equation)[carried:], strict=True)
        ]

    def turn(
        self, equation: Any, inputs: list[Live], carry: list[Live], turn: int, place: Place
    ) -> list[Live]:
        first, body = equation.params["num_consts"], equation.params["jaxpr"]
        rest = zip(inputs[first + len(carry) :], body.in_avals[first + len(carry) :], strict=True)
        taken = [self.apply(ops.TAKE, {"turn": turn}, [x], aval, place) for x, aval in rest]
        return self.walk(body, inputs[:first] + carry + taken, place)


def turns_of(scan: Any) -> range:
    return range(scan.params["length"])[:: -1 if scan.params["reverse"] else 1]


def slot_of(aval: Any, maker: Entry | None = None) -> Slot:
    return Slot(getattr(aval, "shape", ()), getattr(aval, "dtype", np.dtype(object)), maker)


def avals_of(equation: Any) -> list[Any]:
    return [var.aval for var in equation.outvars]


def params_of(equation: Any) -> dict[str, Any] | None:
    variables = (*equation.invars, *equation.outvars)
    if any(is_key(getattr(var.aval, "dtype", None)) for var in variables):
        return None
    try:
        return ops.encode(equation.primitive.name, equation.params)
    except ops.NotData:
        return None


def number(value: Any, aval: Any) -> Live:
    array = np.asarray(value, aval.dtype)
    shortest = float(str(array)) if array.dtype.kind == "f" else array.item()  # with the same bits
    return Slot((), array.dtype, number=shortest), array


def _constant(value: Any, aval: Any) -> Live:
    slot = slot_of(aval)
    if not slot.shape and not is_key(slot.dtype) and slot.dtype.kind not in "cO":
        return number(value, aval)
    slot.constant = value
    return slot, value
