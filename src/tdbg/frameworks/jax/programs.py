"""What is known of a jitted function for one set of shapes, without running it."""

from __future__ import annotations

import inspect
import sys
import traceback
from collections.abc import Sequence
from types import FrameType
from typing import Any

import jax

from tdbg.capture.stacks import Stacks
from tdbg.frameworks import keras_names
from tdbg.frameworks.jax import internals, roles
from tdbg.frameworks.jax.interpreter import size_of
from tdbg.frameworks.jax.places import Place, Places
from tdbg.frameworks.jax.roles import Roles
from tdbg.frameworks.jax.tape import Walker, slot_of

_SMALL = 12  # ops, as in `jnp.where` or `jnp.mean`, whose call is no more than their name
_SPARE_OPS = 50_000  # of loops, in all the calls of one function that are opened unasked
_MICRO_BATCHES = ("mini_step",)  # in the state of `optax.MultiSteps`


class Program:
    """It must not refer to its jaxpr, with which it is to be freed."""

    def __init__(self, jaxpr: Any, places: Places, stacks: Stacks) -> None:
        walker, facts = Walker(places), jaxpr.jaxpr.debug_info
        inputs = [slot_of(aval) for aval in jaxpr.in_avals]
        self.tape = tape = walker.tape(jaxpr, [(slot, None) for slot in inputs], Place(()))
        self.name = str(facts.func_name).strip("<>_")
        self.is_users = bool(facts.func_filename) and stacks.mention(facts.func_filename)
        self.is_small = len(tape.entries) <= _SMALL and not walker.has_control_flow
        self.is_one_op = self.is_small and [e.outputs for e in tape.entries] == [tape.outputs]
        self.paths = [*map(roles.path_of, facts.safe_arg_names(len(inputs)))]
        if mapped := _call_of_pmap(len(inputs)):
            function, self.paths = mapped
            self.name = getattr(function, "__name__", "pmap")
            code = getattr(inspect.unwrap(function), "__code__", None)
            self.is_users = code is not None and stacks.mention(code.co_filename)
        self.has_loop = walker.has_control_flow
        results = map(roles.path_of, facts.safe_result_paths(len(jaxpr.out_avals)))
        self._outputs = list(zip(map(slot_of, jaxpr.out_avals), results, strict=True))
        counters = (at for at, (_, path) in enumerate(self._outputs) if path[-1:] == _MICRO_BATCHES)
        self.micro_batches = next(counters, None)  # the result that counts them
        self._repeated_ops = max(size_of(jaxpr.jaxpr) - 2 * len(tape.entries), 0)
        self._spare_ops = _SPARE_OPS
        self._roles: dict[tuple[frozenset[int], frozenset[int]], Roles] = {}
        self._names: list[str] | None = None
        self.opened_for: set[tuple[Any, ...]] = set()  # the kinds of NaN and Inf in its outputs
        self.why_closed = ""

    def name_of_result(self, out: int) -> str:
        return ".".join(self._outputs[out][1])

    def affords_opening(self) -> bool:
        """Unasked, that is. A loop's ops take far longer one by one than they do compiled."""
        if is_afforded := self._repeated_ops <= self._spare_ops:
            self._spare_ops -= self._repeated_ops
        return is_afforded

    def roles(self, gradients: frozenset[int], weights: frozenset[int]) -> Roles:
        if (gradients, weights) not in self._roles:
            inputs = list(zip(self.tape.inputs, self.paths, strict=True))
            found = roles.find(self.tape, inputs, self._outputs, gradients, weights)
            self._roles[gradients, weights] = found
        return self._roles[gradients, weights]

    def names(self, arguments: Sequence[Any]) -> list[str]:
        """Of its inputs. It must first be asked during a call."""
        if self._names is None:
            given, of_keras = _paths_given_to_library(), _names_in_keras()
            self._names = [
                of_keras.get(id(x))
                or ".".join(path[:1] + given[id(x)] if id(x) in given else path)
                or f"argument_{at}"
                for at, (x, path) in enumerate(zip(arguments, self.paths, strict=True))
            ]
        return self._names


def tree_paths(tree: Any) -> list[tuple[roles.Path, Any]]:
    leaves = jax.tree_util.tree_leaves_with_path(tree)
    paths = [(roles.path_of(jax.tree_util.keystr(path)), leaf) for path, leaf in leaves]
    # Flax holds each array in a variable.
    return [
        (path[:-1] if path[-1:] in [("value",), ("raw_value",)] else path, x) for path, x in paths
    ]


def _call_of_pmap(count: int) -> tuple[Any, list[roles.Path]] | None:
    """The user's function and the paths of its arguments, which `pmap` hands on as a bare list."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if (call := internals.call_of_pmap(frame)) is not None:
            function, args = call
            try:
                named = inspect.signature(function).bind(*args).arguments
            except (TypeError, ValueError):
                return None
            paths = [
                (name, *path)
                for name, tree in named.items()
                for path, leaf in tree_paths(tree)
                if hasattr(leaf, "shape")
            ]
            return (function, paths) if len(paths) == count else None
    return None


def _names_in_keras() -> dict[int, str]:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    of_keras = (each for each in frames if str(each.f_globals.get("__name__")).startswith("keras."))
    return next(filter(None, map(keras_names.state_of_trainer, of_keras)), {})


def _paths_given_to_library() -> dict[int, roles.Path]:
    """`nnx.jit` takes modules, and hands JAX bare lists of their arrays."""
    frame: FrameType | None = sys._getframe(1)
    found: dict[int, roles.Path] = {}
    while frame is not None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package == "flax" and isinstance(given := frame.f_locals.get("args"), tuple):
            for tree in reversed(given):
                found.update((id(leaf), path) for path, leaf in tree_paths(tree))
        elif package not in ("flax", "tdbg") and not frame.f_code.co_filename.startswith(
            internals.FOLDER
        ):
            break
        frame = frame.f_back
    return found
