"""The private parts of PyTorch that capture and replay rely on, in one place."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

import torch

from tdbg.errors import Unsupported

# Before 2.9, compiled code runs eagerly under a dispatch mode, which would change its results.
if [int(number) for number in re.findall(r"\d+", torch.__version__)[:2]] < [2, 9]:
    raise Unsupported(f"tdbg needs PyTorch 2.9 or later, and this is {torch.__version__}")

FOLDER = os.path.join(os.path.dirname(torch.__file__), "")

_T = TypeVar("_T")
_C: Any = torch._C
_NOTHING = contextlib.nullcontext()

try:
    import torch._guards
    from torch.optim.optimizer import _global_optimizer_pre_hooks
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils._pytree import tree_leaves

    _COMPOSITE = _C.DispatchKey.CompositeImplicitAutograd
    # FSDP registers one Python function for all devices.
    _KEYS_OF_PARTS = {"prims": _C.DispatchKey.CompositeExplicitAutograd, "fsdp": _C.DispatchKey.CPU}

    next_sequence_number: Callable[[], int] = _C._autograd._get_sequence_nr
    current_autograd_node: Callable[[], Any] = _C._current_autograd_node
    without_subclass_functions: Callable[[], Any] = _C.DisableTorchFunctionSubclass
    without_modes: Callable[[], Any] = _C._DisableTorchDispatch
    is_compiling: Callable[[], bool] = torch.compiler.is_compiling
    set_frame_compiler: Callable[[Any], Any] = _C._dynamo.eval_frame.set_eval_frame
    push_mode: Callable[[Any], None] = _C._push_on_torch_dispatch_stack
except (ImportError, AttributeError) as error:
    raise Unsupported(f"tdbg cannot work with PyTorch {torch.__version__} ({error})") from None

# Only a build with CUDA has these. The public functions take several times as long.
current_gpu: Any = getattr(_C, "_cuda_getDevice", None)
current_stream_handle: Any = getattr(_C, "_cuda_getCurrentRawStream", None)
is_capturing_graph: Any = getattr(_C, "_cuda_isCurrentStreamCapturing", None)


class Mode(TorchDispatchMode):
    """A dispatch mode of ours, which leaves `torch.compile` and higher-order ops as they are."""

    supports_higher_order_operators = True

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # Otherwise compiled functions run eagerly, and for good.

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # `hide_from_compiler` does the same, with no wrapper to call for each op.

    def run_parts(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """From the handler: see the parts of a composite op, or of one of the compiler's."""
        key = _KEYS_OF_PARTS.get(func.namespace, _COMPOSITE)
        push_mode(self)
        try:
            return func._op_dk(key, *args, **kwargs)
        finally:
            remove_mode(self)


def remove_mode(mode: object) -> bool:
    """Take a mode off this thread's stack, wherever in it the mode is."""
    if modes_above(mode) is None:
        return False
    above = []
    while (top := _C._pop_torch_dispatch_stack(None)) is not mode:
        above.append(top)
    for entry in reversed(above):
        push_mode(entry)
    return True


def modes() -> list[Any]:
    """This thread's dispatch modes. An op passes the last one first."""
    return [_C._get_dispatch_stack_at(i) for i in range(_C._len_torch_dispatch_stack())]


def modes_above(mode: object) -> list[Any] | None:
    """None if the mode is not on this thread's stack."""
    stack = modes()
    return next((stack[at + 1 :] for at, entry in enumerate(stack) if entry is mode), None)


def past_function_modes() -> contextlib.AbstractContextManager[Any]:
    """A `TorchFunctionMode` of the program's should not see what we ask of its tensors."""
    return _C.DisableTorchFunction() if _C._is_torch_function_mode_enabled() else _NOTHING


def is_from_dispatcher() -> bool:
    """In a mode's handler: whether the dispatcher called it, which turns off the keys above."""
    return bool(_C._dispatch_tls_is_dispatch_key_excluded(_C.DispatchKey.Functionalize))


def is_observer_key_taken() -> bool:
    return bool(_C._dispatch_has_backend_fallback(_C._parse_dispatch_key("Fake")))


def is_in_compiler() -> bool:
    """Whether `torch.compile` is at work in this thread, and so any op is its own."""
    return torch._guards.CompileContext.try_get() is not None


def has_compiled() -> bool:
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
    return bool(counters.get("stats"))


@contextlib.contextmanager
def unobserved() -> Iterator[None]:
    """Run ops of our own: past any mode, autocast, autograd and function transform."""
    with _C._DisableTorchDispatch(), on_our_own():
        yield


@contextlib.contextmanager
def on_our_own() -> Iterator[None]:
    """As `unobserved`, but modes see them."""
    with (
        _C.DisableTorchFunction(),
        _C._DisableAutocast(),
        _C._DisableFuncTorch(),
        torch.no_grad(),
    ):
        yield


def with_python_warnings(action: Callable[[], _T]) -> _T:
    """An op that is called directly prints its warnings, unless a Python binding is around it."""
    results = []

    def call(element: float) -> float:
        results.append(action())
        return element

    torch.zeros(1, device="cpu").apply_(call)
    return results[0]


def has_other_step_pre_hooks(optimizer: torch.optim.Optimizer) -> bool:
    """Beside the global one that is ours."""
    return bool(optimizer._optimizer_step_pre_hooks) or len(_global_optimizer_pre_hooks) > 1


def hide_from_compiler(function: Callable[..., Any]) -> None:
    """Keep `torch.compile` from compiling this function, or any that it calls."""
    frames = _C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))


def skip_custom_rules(mode_type: type) -> None:
    """PyTorch looks, for each op, for a rule that replaces the mode's handler. Ours has none."""
    registry: Any = torch._library.simple_registry
    find = registry.find_torch_dispatch_rule
    registry.find_torch_dispatch_rule = lambda op, cls: None if cls is mode_type else find(op, cls)


def is_composite(func: Any) -> bool:
    """Whether the op only calls other ops. Such an op reaches a mode only in inference mode."""
    name, has_kernel = func.name(), _C._dispatch_has_kernel_for_dispatch_key
    own = ("CPU", "CUDA", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
    return (
        is_dispatched(name)
        and has_kernel(name, _COMPOSITE)
        and not any(has_kernel(name, key) for key in own)
    )


def runs_on_cpu(func: Any) -> bool:
    return bool(_C._dispatch_has_computed_kernel_for_dispatch_key(func.name(), "CPU"))


def is_dispatched(name: str) -> bool:
    """Whether this is a tensor op, and not a built-in of TorchScript such as `aten::save`."""
    return bool(_C._dispatch_has_kernel(name))


def has_own_dispatch(tensor: torch.Tensor) -> bool:
    return bool(_C._dispatch_keys(tensor).has(_C.DispatchKey.Python))


def tensors_of(structure: Any) -> list[torch.Tensor]:
    """The tensors in a batch or in a model's output."""
    is_foreign = isinstance(structure, Mapping) and not isinstance(structure, dict)
    leaves = tree_leaves(dict(structure) if is_foreign else structure)
    return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]


def unwrapped(tensor: torch.Tensor) -> torch.Tensor:
    """The plain tensor inside those that `torch.func` hands to a function."""
    while _C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = _C._functorch.get_unwrapped(tensor)
    return tensor


def has_accelerator() -> bool:
    """Whether this build supports one. It does not start the device."""
    return torch.accelerator.current_accelerator() is not None


def wait_for_stream(device: torch.device) -> None:
    if device.type not in ("cpu", "meta"):
        torch.accelerator.current_stream(device).record_event().synchronize()


@contextlib.contextmanager
def after_all_streams(device: torch.device) -> Iterator[None]:
    """Wait for the device, and allow more waits even if the program has forbidden its own."""
    strictness = torch.cuda.get_sync_debug_mode() if device.type == "cuda" else 0
    with contextlib.ExitStack() as undo:
        if strictness:
            torch.cuda.set_sync_debug_mode(0)
            undo.callback(torch.cuda.set_sync_debug_mode, strictness)
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        yield


def process_group(name: str) -> Any:
    return _C._distributed_c10d._resolve_process_group(name)


def is_jit_tracing() -> bool:
    return bool(_C._get_tracing_state())


def tell_torchscript(function: Callable[..., Any], op: str) -> None:
    """Have `torch.jit.script` take a wrapper for the op that it wraps."""
    jit: Any = torch.jit
    jit._builtins._register_builtin(function, op)
