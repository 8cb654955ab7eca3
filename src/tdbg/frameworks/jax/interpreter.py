"""Runs a jaxpr op by op, into its loops, and summarises what each op gives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from tdbg.capture.arrays import formless, sight_of
from tdbg.capture.scribe import Scribe
from tdbg.frameworks.jax import internals, ops, running
from tdbg.frameworks.jax.places import Place, Places
from tdbg.frameworks.jax.shards import Shards
from tdbg.frameworks.jax.sights import is_key, on_host
from tdbg.frameworks.jax.tape import Live, Runner, avals_of, params_of, turns_of
from tdbg.frameworks.regions import Closed


class Interpreter(Runner):
    """Use it only under `unobserved`."""

    def __init__(self, places: Places, scribe: Scribe) -> None:
        """While there are probes, the outputs of rectifiers stay at hand, and others that fit."""
        super().__init__(places)
        recorder, self._scribe = scribe.recorder, scribe
        self._most_ops, self._is_probed = recorder.most_nodes, bool(recorder.probes)
        self._room = recorder.keeper.budget // 4 if self._is_probed else -1
        self._params: dict[int, dict[str, Any] | None] = {}

    def primitive(self, equation: Any, inputs: list[Live], place: Place) -> list[Live]:
        if equation.primitive.name == "shard_map":
            return Shards(self, self._places, equation).run(inputs, place)
        if id(equation) not in self._params:
            _check_may_run(equation)
            self._params[id(equation)] = params_of(equation)
        op, params = equation.primitive.name, self._params[id(equation)]
        operands = [_plain(array) for _, array in inputs]
        if params is not None:
            results = running.run_pure(op, params, operands)
        else:
            results = running.run(equation.primitive, equation.params, operands)
        return self._log(op, params, inputs, avals_of(equation), results, place)

    def cond(self, equation: Any, inputs: list[Live], place: Place) -> list[Live]:
        branches = equation.params["branches"]
        chosen = min(max(int(inputs[0][1]), 0), len(branches) - 1)
        return self.walk(branches[chosen], inputs[1:], place)

    def while_loop(self, equation: Any, inputs: list[Live], place: Place) -> list[Live]:
        params = equation.params
        if params["cond_jaxpr"].out_avals[0].shape:  # Under `vmap`, each row has its own end.
            return self.primitive(equation, inputs, place)
        first, second = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
        carry = inputs[second:]
        while self.walk(params["cond_jaxpr"], inputs[:first] + carry, place)[0][1]:
            carry = self.walk(params["body_jaxpr"], inputs[first:second] + carry, place)
        return carry

    def scan(self, equation: Any, inputs: list[Live], place: Place) -> list[Live]:
        turns = turns_of(equation)
        size = len(turns) * (size_of(equation.params["jaxpr"].jaxpr) + len(inputs))
        if not turns or size > (self._most_ops - len(self.entries)) // 2:
            return self._long_scan(equation, inputs, turns, place)
        return self.all_turns(equation, inputs, place)

    def _long_scan(
        self, equation: Any, inputs: list[Live], turns: range, place: Place
    ) -> list[Live]:
        """It is one op, apart from the turn in which a NaN or Inf first shows."""
        _check_may_run(equation)
        operands = [_plain(array) for _, array in inputs]
        results = running.run(equation.primitive, equation.params, operands)
        inside: list[Live] = []
        if any(map(_is_bad, results)) and (found := _first_bad_turn(equation, operands, turns)):
            avals = avals_of(equation)[: len(found[1])]
            carry = self._log("scan", None, inputs, avals, found[1], place)
            inside = self.turn(equation, inputs, carry, found[0], place)
        return self._log("scan", None, inside + inputs, avals_of(equation), results, place)

    def apply(
        self, op: str, params: dict[str, Any], inputs: Sequence[Live], aval: Any, place: Place
    ) -> Live:
        arrays = [_plain(array) for _, array in inputs]
        if not is_key(aval.dtype):
            return self._log(
                op, params, inputs, [aval], running.run_pure(op, params, arrays), place
            )[0]
        if op in (ops.TAKE, ops.STACK):
            keys = [arrays[0][params["turn"]] if op == ops.TAKE else jax.numpy.stack(arrays)]
        else:
            keys = running.run_pure(op, params, arrays)
        return self._log(op, None, inputs, [aval], keys, place)[0]

    def _log(
        self,
        op: str,
        params: dict[str, Any] | None,
        inputs: Sequence[Live],
        avals: Sequence[Any],
        results: list[Any],
        place: Place,
    ) -> list[Live]:
        if len(self.entries) >= self._most_ops:
            raise Closed(f"it runs more than {self._most_ops:,} ops")
        slots = self.add(op, params, inputs, avals, place)
        for slot, result in zip(slots, results, strict=True):
            if is_key(slot.dtype):
                slot.sight = formless("key", slot.shape, "random key")
            else:
                sight = sight_of(on_host(result))
                is_needed = params is None or (self._is_probed and op == "max")
                slot.sight = sight if is_needed else sight._replace(array=None)
                if sight.layout.nbytes <= self._room and self._scribe.is_probed(op, place.scope):
                    slot.shown, self._room = sight.array, self._room - sight.layout.nbytes
        return list(zip(slots, results, strict=True))


def _plain(array: Any) -> Any:
    """With no trace of how it was spread over devices."""
    if not isinstance(array, jax.Array):
        return np.asarray(array)
    if len(array.sharding.device_set) == 1 and not hasattr(array.sharding, "mesh"):
        return array
    if not is_key(array.dtype):
        return on_host(array)
    data = on_host(jax.random.key_data(array))
    return jax.random.wrap_key_data(data, impl=jax.random.key_impl(array))


def _first_bad_turn(
    equation: Any, operands: list[Any], turns: range
) -> tuple[int, list[Any]] | None:
    """With the carry that goes into it. The carry counts before what a turn only puts out."""
    first, carried = equation.params["num_consts"], equation.params["num_carry"]
    body: Callable[..., Any] = jax.jit(internals.core.jaxpr_as_fun(equation.params["jaxpr"]))
    carry, found = operands[first : first + carried], None
    rest = [x if is_key(x.dtype) else on_host(x) for x in operands[first + carried :]]
    was_bad = [*map(_is_bad, carry)]
    for turn in turns:
        results = internals.quickly(body, [*operands[:first], *carry, *(x[turn] for x in rest)])
        if any(not was and _is_bad(now) for was, now in zip(was_bad, results, strict=False)):
            return turn, carry
        if found is None and any(map(_is_bad, results[carried:])):
            found = turn, carry
        carry = results[:carried]
    return found


def _is_bad(array: Any) -> bool:
    return not is_key(array.dtype) and sight_of(on_host(array)).is_nonfinite


def size_of(jaxpr: Any) -> int:
    """Roughly how many ops it runs."""
    return sum(
        1 + e.params.get("length", 1) * sum(map(size_of, internals.inner_jaxprs(e.params)))
        for e in jaxpr.eqns
    )


def _check_may_run(equation: Any) -> None:
    """As one op, with all that it holds."""
    name = equation.primitive.name
    is_mutable = any("Ref" in type(var.aval).__name__ for var in equation.invars)
    if "callback" in name or name.startswith("debug_") or is_mutable:
        raise Closed(f"its {name} must not run twice")
    for jaxpr in internals.inner_jaxprs(equation.params):
        for inner in jaxpr.eqns:
            _check_may_run(inner)
