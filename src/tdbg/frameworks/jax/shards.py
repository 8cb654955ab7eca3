"""Opens a `shard_map` or a `pmap`: each op runs for each device, before the next one does."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from tdbg.frameworks.jax import internals, tape
from tdbg.frameworks.jax.places import Place, Places
from tdbg.frameworks.jax.tape import Live, Runner, Slot
from tdbg.frameworks.regions import Closed

_REDUCTIONS = {"psum": "add", "psum_invariant": "add", "pmax": "max", "pmin": "min"}
_GATHERS = ("all_gather", "all_gather_invariant")
_COLLECTIVES = {*_REDUCTIONS, *_GATHERS, "axis_index", "ppermute", "reduce_scatter", "all_to_all"}


class _Spread(list[Live]):
    """A tensor on each device. Any other is the same on all."""


class Shards(Runner):
    """Collectives are logged as the sums and moves that they amount to."""

    def __init__(self, whole: Runner, places: Places, equation: Any) -> None:
        """`whole` runs the ops of one device."""
        super().__init__(places)
        self._whole, self._params = whole, equation.params
        sizes, manual = self._params["mesh"].shape, self._params["newly_manual_axes"]
        self._sizes: dict[str, int] = {axis: size for axis, size in sizes.items() if axis in manual}
        spots = itertools.product(*map(range, self._sizes.values()))
        self._devices = [dict(zip(self._sizes, spot, strict=True)) for spot in spots]

    def run(self, inputs: list[Live], place: Place) -> list[Live]:
        pairs = zip(inputs, self._params["in_specs"], strict=True)
        shards = [self._split(x, spec, place) for x, spec in pairs]
        results = self.walk(self._params["jaxpr"], shards, place)
        pairs = zip(results, self._params["out_specs"], strict=True)
        return [self._assemble(x, [*_split_sides(spec)], 0, place) for x, spec in pairs]

    def primitive(self, equation: Any, inputs: list[Live], place: Place) -> list[Live]:
        if equation.primitive.name in _COLLECTIVES:
            made = [self._collective(equation, x, place) for x in inputs]
            return made or [self._collective(equation, None, place)]
        if _communicates(equation):
            raise Closed(f"it has a collective inside a {equation.primitive.name}")
        return self._on_each(inputs, place, functools.partial(self._whole.equation, equation))

    cond = while_loop = primitive

    def scan(self, equation: Any, inputs: list[Live], place: Place) -> list[Live]:
        if not _communicates(equation) or not equation.params["length"]:
            return self.primitive(equation, inputs, place)
        return self.all_turns(equation, inputs, place)

    def apply(
        self, op: str, params: dict[str, Any], inputs: Sequence[Live], aval: Any, place: Place
    ) -> Live:
        def run(shards: list[Live], place: Place) -> list[Live]:
            return [self._whole.apply(op, params, shards, aval, place)]

        return self._on_each([*inputs], place, run)[0]

    def _on_each(
        self, inputs: list[Live], place: Place, run: Callable[[list[Live], Place], list[Live]]
    ) -> list[Live]:
        if not any(isinstance(array, _Spread) for _, array in inputs):
            return run(inputs, place)
        # A backward op finds its forward op by going back through them.
        order = -1 if place.is_backward else 1
        results = [
            run([_on(x, device) for x in inputs], self._places.on_device(device, place))
            for device in range(len(self._devices))[::order]
        ]
        return [_spread(shards) for shards in zip(*results[::order], strict=True)]

    def _collective(self, equation: Any, x: Live | None, place: Place) -> Live:
        op, params = equation.primitive.name, equation.params
        axes = _as_tuple(params.get("axes", params.get("axis_name")))
        if params.get("axis_index_groups") or not self._sizes.keys() >= set(axes):
            raise Closed(f"its {op} is over only some of the devices of an axis")
        results: dict[int, Live] = {}
        for device in range(len(self._devices)):
            if device not in results:
                group = self._group(device, axes)
                if x is None:
                    aval = equation.outvars[0].aval
                    made = [tape.number(position, aval) for position in range(len(group))]
                else:
                    made = self._exchange(op, params, [_on(x, each) for each in group], place)
                results.update(zip(group, made, strict=True))
        return _spread([results[device] for device in sorted(results)])

    def _exchange(
        self, op: str, params: dict[str, Any], shards: list[Live], place: Place
    ) -> list[Live]:
        count, is_tiled = len(shards), params.get("tiled", True)
        if op in _REDUCTIONS:
            return [self._fold(_REDUCTIONS[op], shards, place)] * count
        if op in _GATHERS:
            side = params["all_gather_dimension"]
            if not is_tiled:
                sides = [*shards[0][0].shape[:side], 1, *shards[0][0].shape[side:]]
                shards = [self._reshape(shard, sides, place) for shard in shards]
            return [self._join(shards, side, place)] * count
        if op == "reduce_scatter":
            total, side = self._fold("add", shards, place), params["scatter_dimension"]
            pieces = [self._piece(total, side, at, count, place) for at in range(count)]
            sides = [size for at, size in enumerate(total[0].shape) if at != side]
            return pieces if is_tiled else [self._reshape(x, sides, place) for x in pieces]
        if op == "ppermute":
            sources, slot = {to: source for source, to in params["perm"]}, shards[0][0]
            zeros = np.zeros(slot.shape, slot.dtype)
            nothing = Slot(slot.shape, slot.dtype, constant=zeros), zeros
            return [shards[sources[at]] if at in sources else nothing for at in range(count)]
        if not is_tiled:
            raise Closed("it has an all_to_all that is not tiled")
        split, joined = params["split_axis"], params["concat_axis"]
        return [
            self._join([self._piece(x, split, at, count, place) for x in shards], joined, place)
            for at in range(count)
        ]

    def _split(self, x: Live, spec: Any, place: Place) -> Live:
        for side, axes in _split_sides(spec):
            count = math.prod(self._sizes[axis] for axis in axes)
            pieces: dict[tuple[int, int], Live] = {}
            shards = []
            for device in range(len(self._devices)):
                source, at = _on(x, device), self._group(device, axes).index(device)
                if (id(source[0]), at) not in pieces:
                    pieces[id(source[0]), at] = self._piece(source, side, at, count, place)
                shards.append(pieces[id(source[0]), at])
            x = _spread(shards)
        return x

    def _assemble(
        self, x: Live, sides: list[tuple[int, tuple[str, ...]]], device: int, place: Place
    ) -> Live:
        if not sides:
            return _on(x, device)
        (side, axes), *rest = sides
        shards = [self._assemble(x, rest, each, place) for each in self._group(device, axes)]
        return self._join(shards, side, place)

    def _group(self, device: int, axes: Sequence[str]) -> list[int]:
        """The devices that differ from it only along these axes, in their order."""
        spots = itertools.product(*(range(self._sizes[axis]) for axis in axes))
        here = self._devices[device]
        return [self._devices.index(here | dict(zip(axes, spot, strict=True))) for spot in spots]

    def _fold(self, op: str, shards: list[Live], place: Place) -> Live:
        def combine(first: Live, second: Live) -> Live:
            return self._whole.apply(op, {}, [first, second], first[0], place)

        return functools.reduce(combine, shards)

    def _piece(self, x: Live, side: int, at: int, count: int, place: Place) -> Live:
        starts, limits = [0] * len(x[0].shape), list(x[0].shape)
        size = limits[side] // count
        starts[side], limits[side] = at * size, (at + 1) * size
        params = {"start_indices": starts, "limit_indices": limits, "strides": None}
        shape = [limit - start for start, limit in zip(starts, limits, strict=True)]
        return self._whole.apply("slice", params, [x], _shaped(x, shape), place)

    def _join(self, shards: list[Live], side: int, place: Place) -> Live:
        shape = list(shards[0][0].shape)
        shape[side] *= len(shards)
        aval = _shaped(shards[0], shape)
        return self._whole.apply("concatenate", {"dimension": side}, shards, aval, place)

    def _reshape(self, x: Live, shape: list[int], place: Place) -> Live:
        params = {"new_sizes": shape, "dimensions": None, "sharding": None}
        return self._whole.apply("reshape", params, [x], _shaped(x, shape), place)


def _on(x: Live, device: int) -> Live:
    return x[1][device] if isinstance(x[1], _Spread) else x


def _spread(shards: Sequence[Live]) -> Live:
    is_one = all(slot is shards[0][0] for slot, _ in shards)
    return shards[0] if is_one else (shards[0][0], _Spread(shards))


def _shaped(x: Live, shape: list[int]) -> Any:
    return jax.ShapeDtypeStruct(shape, x[0].dtype)


def _as_tuple(axes: Any) -> tuple[Any, ...]:
    return axes if isinstance(axes, tuple) else (axes,)


def _split_sides(spec: Any) -> list[tuple[int, tuple[str, ...]]]:
    return [(side, _as_tuple(axes)) for side, axes in enumerate(spec) if axes]


def _communicates(equation: Any) -> bool:
    return any(
        inner.primitive.name in _COLLECTIVES or _communicates(inner)
        for jaxpr in internals.inner_jaxprs(equation.params)
        for inner in jaxpr.eqns
    )
