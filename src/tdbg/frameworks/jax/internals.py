"""The private parts of JAX that the adapter relies on."""

from __future__ import annotations

import contextlib
import inspect
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FrameType
from typing import Any

import jax

from tdbg.errors import Unsupported
from tdbg.model.location import Stack

OLDEST = (0, 10)
FOLDER = os.path.join(os.path.dirname(jax.__file__), "")
_PMAP = os.path.join(FOLDER, "_src", "pmap.py")
_CALLBACKS = {os.path.join(FOLDER, "_src", name) for name in ("callback.py", "debugging.py")}

try:
    from jax._src import ad_util, api, config, core, pjit, source_info_util, stages
    from jax._src import mesh as meshes
    from jax._src.interpreters import ad

    Literal, Primitive = core.Literal, core.Primitive
    _HOOKED = pjit._pjit_call_impl_python, pjit._get_fastpath_data, api.vjp, ad.custom_lin_p
    UNEXPORTED = (ad_util.add_any_p,)
    _Transform = source_info_util.Transform
    _is_known = tuple(jax.__version_info__[:2]) >= OLDEST
except (ImportError, AttributeError):
    _is_known = False
if not _is_known:
    raise Unsupported(f"tdbg cannot work with JAX {jax.__version__}")

__all__ = ["api", "core", "pjit", "stages"]


class _Thread(threading.local):
    is_ours = False  # The calls that it makes now are not the program's.
    may_be_quick = False


thread = _Thread()


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """Runs ops on one device, past the program's transformations, checks and mesh."""
    if thread.is_ours:
        yield
        return
    with contextlib.ExitStack() as stack:
        stack.enter_context(core.eval_context())
        for flag in (jax.debug_nans, jax.debug_infs, jax.log_compiles, jax.no_tracing):
            stack.enter_context(flag(False))
        stack.enter_context(jax.disable_jit(False))
        stack.enter_context(jax.transfer_guard("allow"))
        stack.enter_context(meshes.use_abstract_mesh(meshes.empty_abstract_mesh))
        stack.callback(config.device_context.set_local, config.device_context.swap_local(None))
        thread.is_ours = True
        stack.callback(setattr, thread, "is_ours", False)
        yield


def quickly(
    function: Callable[..., Any], arguments: Sequence[Any], params: dict[str, Any] | None = None
) -> list[Any]:
    """Calls a function whose calls need not pass through Python from now on."""
    was_quick, thread.may_be_quick = thread.may_be_quick, True
    try:
        return list(function(*arguments, **params or {}))
    finally:
        thread.may_be_quick = was_quick


def forget_call_paths() -> None:
    """C++ remembers for good whether a function's calls pass through Python."""
    pjit._cpp_pjit_cache_fun_only.clear()
    pjit._cpp_pjit_cache_explicit_attributes.clear()


def trace_custom_derivatives() -> Callable[[], None]:
    """JAX would give their ops the line of the forward call. Returns what undoes this."""
    transposes, original = ad.primitive_transposes, ad.primitive_transposes[ad.custom_lin_p]

    def transpose(*args: Any, **kwargs: Any) -> Any:
        holder, outer = source_info_util._source_info_context, ambient_source()
        holder.context = source_info_util.SourceInfo(None, outer.name_stack)
        try:
            return original(*args, **kwargs)
        finally:
            holder.context = outer

    transposes[ad.custom_lin_p] = transpose
    return lambda: transposes.update({ad.custom_lin_p: original})


def is_in_callback(stack: Stack) -> bool:
    return any(frame.file in _CALLBACKS for frame in stack)


def call_of_pmap(frame: FrameType) -> tuple[Any, tuple[Any, ...]] | None:
    """The function and the arguments, if that is what the frame is."""
    if frame.f_code.co_filename != _PMAP or frame.f_code.co_name != "wrapped":
        return None
    makers = inspect.getclosurevars(frame.f_locals["infer_params"]).nonlocals
    function = getattr(makers.get("wrapped_fun"), "f", None)
    return None if function is None else (function, frame.f_locals["args"])


def is_eager() -> bool:
    """Whether no transformation is tracing."""
    return bool(core.trace_state_clean())


def ambient_source() -> Any:
    """In an eager backward pass, its traceback is that of the forward op."""
    return source_info_util._source_info_context.context


def calls_in(source: Any) -> list[tuple[CodeType, int]]:
    """The innermost first. They end where the tracing of the enclosing jaxpr began."""
    return list(zip(*source.traceback.raw_frames(), strict=True)) if source.traceback else []


def names_in(source: Any) -> tuple[list[str], list[str]]:
    """Its name scopes, and its transformations."""
    stack = source.name_stack.stack
    scopes = [item.name for item in stack if not isinstance(item, _Transform)]
    return scopes, [item.name for item in stack if isinstance(item, _Transform)]


def inner_jaxprs(params: dict[str, Any]) -> list[Any]:
    return list(core.jaxprs_in_params(params))
