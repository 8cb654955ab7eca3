"""Where in the program an equation was traced."""

from __future__ import annotations

import re
import weakref
from dataclasses import dataclass
from types import CodeType
from typing import Any

from tdbg.capture.stacks import Stacks
from tdbg.frameworks.jax import internals
from tdbg.model.location import Frame, Stack

_MOST_PLACES = 200_000
_SCOPE = re.compile(r"[\w.-]+")  # `einsum` has its formula for one.
# Of JAX's own frames, only those of the functions that people call say anything.
_TELLING = re.compile(r"_src[/\\](nn|scipy|image|numpy[/\\](linalg|reductions))\b")
_CUSTOM = "_custom_lin_transpose"
_RECOMPUTED = "rematted_computation"


@dataclass(frozen=True, eq=False, slots=True)
class Place:
    """In a backward pass, the stack is that of the forward op."""

    stack: Stack
    scope: str = ""
    is_differentiated: bool = False
    is_backward: bool = False
    is_recomputed: bool = False
    is_custom: bool = False  # It is in a derivative that the user wrote, whose own stack this is.
    device: int = -1  # inside a `shard_map`


class Places:
    """Equal places are one object, and so are their stacks."""

    def __init__(self, stacks: Stacks) -> None:
        self._stacks = stacks
        self._forget()

    def of_call(self, stack: Stack) -> Place:
        if id(stack) not in self._of_calls:
            if len(self._of_calls) + len(self._places) > _MOST_PLACES:
                self._forget()
            frames = tuple(frame for frame in stack if _is_telling(frame.file))
            self._of_calls[id(stack)] = stack, self._place(frames, "", *[False] * 4)
        return self._of_calls[id(stack)][1]

    def of_equations(self, jaxpr: Any, outer: Place) -> list[Place]:
        """`outer` is the place of what holds the jaxpr."""
        known = self._of_jaxprs.setdefault(jaxpr, {})
        if outer not in known:
            sources = (equation.source_info for equation in jaxpr.eqns)
            known[outer] = [self._within(each, self._traced(each), outer) for each in sources]
        return known[outer]

    def inside(self, inner: Place, outer: Place) -> Place:
        """`inner` was found with no place around it."""
        if (inner, outer) not in self._nested:
            self._nested[inner, outer] = self._joined(inner, outer)
        return self._nested[inner, outer]

    def on_device(self, device: int, place: Place) -> Place:
        return self._joined(place, Place((), f"device_{device}", device=device))

    def of_eager_pass(self, call: Place, entry: Place, *, is_backward: bool) -> Place:
        """`entry` is where the program asked for the gradient."""
        source = internals.ambient_source()
        frames = self._traced(source) if is_backward else ()
        stack = frames + entry.stack if frames else call.stack
        return self._within(source, (), self._place(stack, "", True, is_backward, False, False))

    def _forget(self) -> None:
        self._frames: dict[tuple[CodeType, str, int], Frame | None] = {}
        self._equal_stacks: dict[Stack, Stack] = {}
        self._places: dict[tuple[Any, ...], Place] = {}
        self._of_calls: dict[int, tuple[Stack, Place]] = {}
        self._nested: dict[tuple[Place, Place], Place] = {}
        # A program may trace anew in each step.
        self._of_jaxprs = weakref.WeakKeyDictionary[Any, dict[Place, list[Place]]]()

    def _within(self, source: Any, frames: Stack, outer: Place) -> Place:
        scopes, transforms = internals.names_in(source)
        names = [name for name in scopes if name != _RECOMPUTED and _SCOPE.fullmatch(name)]
        marks = "jvp" in transforms, "transpose" in transforms, _RECOMPUTED in scopes
        is_custom = any(code.co_name == _CUSTOM for code, _ in internals.calls_in(source))
        return self._joined(Place(frames, ".".join(names), *marks, is_custom), outer)

    def _joined(self, inner: Place, outer: Place) -> Place:
        return self._place(
            inner.stack + outer.stack,
            ".".join(filter(None, [outer.scope, inner.scope])),
            outer.is_differentiated or inner.is_differentiated,
            outer.is_backward or inner.is_backward,
            outer.is_recomputed or inner.is_recomputed,
            outer.is_custom or inner.is_custom,
            max(outer.device, inner.device),
        )

    def _traced(self, source: Any) -> Stack:
        return tuple(filter(None, (self._frame(*call) for call in internals.calls_in(source))))

    def _frame(self, code: CodeType, offset: int) -> Frame | None:
        key = code, code.co_filename, offset  # Code from two files can be equal.
        if key not in self._frames:
            is_shown = _is_telling(code.co_filename) and not self._stacks.is_ours(code.co_filename)
            self._frames[key] = self._stacks.at_offset(code, offset) if is_shown else None
        return self._frames[key]

    def _place(self, stack: Stack, *rest: Any) -> Place:
        stack = self._equal_stacks.setdefault(stack, stack)
        key = id(stack), *rest
        return self._places.get(key) or self._places.setdefault(key, Place(stack, *rest))


def _is_telling(path: str) -> bool:
    return not path.startswith(internals.FOLDER) or bool(_TELLING.search(path))
