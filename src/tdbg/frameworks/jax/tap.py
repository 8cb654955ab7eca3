"""Stands in the way of each call of compiled code. Nothing is compiled anew for that."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax

from tdbg.capture.clock import Lap
from tdbg.capture.hooks import Hooks
from tdbg.frameworks.jax import internals
from tdbg.frameworks.jax.calls import Call
from tdbg.notices import say

# It takes a jaxpr, its arguments, and whether any is donated.
Begin = Callable[[Any, Sequence[Any], bool], Call | None]
End = Callable[[Call, Sequence[Any]], None]
Function = Callable[..., Any]

# Code that is compiled ahead of time does not keep its jaxpr, and may outlive a recording.
_jaxprs: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
_UNSEEN = "code that was compiled ahead of time, outside a recording, is not recorded."


class Tap:
    def __init__(self, hooks: Hooks, begin: Begin, end: End) -> None:
        self._hooks, self._begin, self._end = hooks, begin, end
        self._say_once = functools.cache(say)

    def install(self) -> None:
        wrap, pjit, stages = self._hooks.wrap, internals.pjit, internals.stages
        wrap(pjit, "_get_fastpath_data", self._quick_path)
        wrap(pjit, "_pjit_call_impl_python", self._call_directly)
        wrap(pjit.jit_p, "impl", self._call_as_primitive)
        wrap(stages.Traced, "lower", self._pass_on_jaxpr)
        wrap(stages.Lowered, "compile", self._pass_on_jaxpr)
        wrap(stages.Compiled, "__call__", self._call_compiled)
        internals.forget_call_paths()
        self._hooks.on_removal(internals.forget_call_paths)

    @staticmethod
    def _quick_path(data_of: Function, *args: Any, **kwargs: Any) -> Any:
        """With that data, C++ makes the function's later calls by itself."""
        return data_of(*args, **kwargs) if internals.thread.may_be_quick else None

    def _call_directly(self, run: Function, *arguments: Any, **params: Any) -> Any:
        if internals.thread.is_ours or internals.thread.may_be_quick:
            return run(*arguments, **params)
        if jax.config.jax_debug_nans or jax.config.jax_debug_infs:  # Each path raises differently.
            results = self._seen(params, arguments, lambda: run(*arguments, **params)[0])
        else:
            results = self._call_as_primitive(internals.pjit._pjit_call_impl, *arguments, **params)
        return results, None, None, []

    def _call_as_primitive(self, run: Function, *arguments: Any, **params: Any) -> Any:
        """From here on, the way through C++ is open: we come before it in each call."""
        if internals.thread.is_ours:
            return run(*arguments, **params)
        return self._seen(params, arguments, lambda: internals.quickly(run, arguments, params))

    def _seen(self, params: dict[str, Any], arguments: Sequence[Any], run: Function) -> Any:
        is_donating = any(params["donated_invars"])
        call = self._hooks.safely(self._begin, params["jaxpr"], arguments, is_donating)
        lap = Lap()
        results = run()
        self._finish(call, results, lap)
        return results

    def _finish(self, call: Call | None, results: Sequence[Any], lap: Lap) -> None:
        if call is None:
            return
        # Not under the recorder's lock, which a callback may want. A failure shows again later.
        with contextlib.suppress(Exception):
            jax.block_until_ready(results)
        call.lap = lap.end()
        self._hooks.safely(self._end, call, results)

    def _pass_on_jaxpr(self, advance: Function, stage: Any, *args: Any, **kwargs: Any) -> Any:
        later = advance(stage, *args, **kwargs)
        self._hooks.safely(self._note_jaxpr, stage, later)
        return later

    def _note_jaxpr(self, stage: Any, later: Any) -> None:
        is_traced = isinstance(stage, internals.stages.Traced)
        if (jaxpr := stage.jaxpr if is_traced else _jaxprs.get(stage)) is not None:
            _jaxprs[later] = jaxpr

    def _call_compiled(self, run: Function, compiled: Any, /, *args: Any, **kwargs: Any) -> Any:
        jaxpr, arguments = _jaxprs.get(compiled), jax.tree.leaves((args, kwargs))
        if jaxpr is None:
            self._hooks.safely(self._say_once, _UNSEEN)
        if jaxpr is None or len(arguments) != len(jaxpr.in_avals) or not internals.is_eager():
            return run(compiled, *args, **kwargs)
        call = self._hooks.safely(self._begin, jaxpr, arguments, True)
        lap = Lap()
        result = run(compiled, *args, **kwargs)
        self._finish(call, jax.tree.leaves(result), lap)
        return result
