"""Stands between Python and Paddle's kernels, as Paddle has no hook for its ops."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, ModuleType
from typing import Any

import numpy as np

from tdbg.frameworks.paddle import internals, ops
from tdbg.frameworks.paddle.internals import Tensor, is_dynamic, thread
from tdbg.frameworks.paddle.observer import Observer
from tdbg.frameworks.paddle.ops import Op
from tdbg.imports import hide_frame

_METHODS = {
    "_getitem_dygraph": ops.describe("getitem", "method::_getitem_dygraph", "x index"),
    "_setitem_dygraph": ops.describe("setitem", "method::_setitem_dygraph", "x index value", (0,)),
    "clone": ops.describe("clone", "method::clone", "x"),
    "contiguous": ops.describe("contiguous", "method::contiguous", "x"),
    "detach": ops.describe("detach", "method::detach", "x"),
    "_copy_to": ops.describe("memcpy", "", "x place blocking")._replace(meaning="clone"),
    "numpy": ops.describe("numpy", "", "x")._replace(meaning="local_scalar_dense"),
    "_getitem_from_offset": ops.describe("item", "", "x")._replace(meaning="local_scalar_dense"),
}
_COPY = ops.describe("copy", "copy", "out x", (0,))
_IMPORT = ops.describe("to_tensor", "", "")._replace(meaning="lift_fresh")
_MODULES_OF_OPS = ("paddle.tensor", "paddle.nn", "paddle.linalg")


class Taps:
    """They can be lifted for a while, as `to_static` must find Paddle as it is."""

    def __init__(self, observer: Observer) -> None:
        self._observer, self._hooks = observer, observer.hooks
        self._functions: dict[ModuleType, tuple[dict[str, Any], dict[str, Any]]] = {}
        self._attributes: list[tuple[type, str, Any, Any]] = []
        self._lock = threading.Lock()
        self._lifts: set[object] = set()
        self._is_on: bool | None = False  # None while they are being switched

    def install(self) -> None:
        taps: dict[int, Any] = {}
        for module in (internals.c_ops, internals.legacy_c_ops):
            is_legacy = module is internals.legacy_c_ops
            for name, function in _builtins_of(module):
                op = functools.partial(ops.c_op, name, is_legacy=is_legacy)
                self._add_function(module, name, self._tap(function, op))
                taps.setdefault(id(function), self._functions[module][1][name])
        for module in [m for key, m in sys.modules.items() if key.startswith(_MODULES_OF_OPS)]:
            for name, function in _builtins_of(module):
                if id(function) in taps:
                    self._add_function(module, name, taps[id(function)])
        creation = sys.modules["paddle.tensor.creation"]
        make = creation._to_tensor_non_static
        self._add_function(creation, "_to_tensor_non_static", self._guard(make, self._import))
        self._add_methods()
        self._hooks.on_removal(self._remove)
        self._settle()

    def wrap(self, owner: type, name: str, around: Callable[..., Any]) -> None:
        """As `Hooks.wrap`, for dynamic mode. It must come before `install`."""
        original = vars(owner)[name]
        self._attributes.append((owner, name, original, self._guard(original, around)))

    @contextlib.contextmanager
    def lifted(self) -> Iterator[None]:
        lift = object()
        try:
            self._lifts.add(lift)
            self._settle()
            with internals.unobserved():
                yield
        finally:
            self._lifts.discard(lift)
            self._settle()

    def _remove(self) -> None:
        self._lifts.add(self)
        self._settle()

    def _settle(self) -> None:
        with self._lock:
            try:
                self._switch(is_on=not self._lifts)
            except BaseException:  # Ctrl-C must not leave Paddle half tapped.
                self._switch(is_on=not self._lifts)
                raise

    def _switch(self, *, is_on: bool) -> None:
        if self._is_on is is_on:
            return
        self._is_on = None
        for module, functions in self._functions.items():
            vars(module).update(functions[is_on])
        for owner, name, original, tap in self._attributes:
            # Otherwise the program has wrapped it in turn.
            if vars(owner).get(name) is (original if is_on else tap):
                setattr(owner, name, tap if is_on else original)
        self._is_on = is_on

    def _add_function(self, module: ModuleType, name: str, tap: Any) -> None:
        originals, taps = self._functions.setdefault(module, ({}, {}))
        originals[name], taps[name] = vars(module)[name], tap

    def _add_methods(self) -> None:
        for name, op in _METHODS.items():
            self.wrap(Tensor, name, functools.partial(self._call, op))
        for symbol, name in ops.OPERATORS.items():
            op = ops.describe(name, f"operator::{symbol}", "x y")
            self.wrap(Tensor, f"__{symbol}__", functools.partial(self._call, op))
            if f"__r{symbol}__" in vars(Tensor):
                self.wrap(Tensor, f"__r{symbol}__", functools.partial(self._reflected, op))
        self.wrap(Tensor, "__init__", self._construct)
        self.wrap(Tensor, "set_value", self._copy)
        self.wrap(Tensor, "copy_", self._copy)
        data, grad = vars(Tensor)["data"], vars(Tensor)["grad"]
        get_data = self._guard(data.__get__, self._alias)
        set_data = self._guard(data.__set__, self._copy)
        set_grad = self._guard(grad.__set__, self._set_gradient)
        self._attributes.append((Tensor, "data", data, property(get_data, set_data)))
        self._attributes.append((Tensor, "grad", grad, property(grad.__get__, set_grad)))

    def _guard(self, original: Any, around: Callable[..., Any]) -> Any:
        hooks = self._hooks

        def tap(*args: Any, **kwargs: Any) -> Any:
            try:
                if thread.is_unobserved or not hooks.is_active or not is_dynamic():
                    return original(*args, **kwargs)
                return around(original, *args, **kwargs)
            except Exception as error:
                hide_frame(error)
                raise

        return functools.wraps(original)(tap)

    def _tap(self, function: Any, op: Callable[[], Op]) -> Any:
        return self._guard(function, lambda *args, **kwargs: self._call(op(), *args, **kwargs))

    def _call(self, op: Op, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        run = functools.partial(function, *args, **kwargs)
        return self._observer.observe(op, run, args, kwargs)

    def _reflected(self, op: Op, method: Any, tensor: Any, other: Any) -> Any:
        run = functools.partial(method, tensor, other)
        return self._observer.observe(op, run, (other, tensor), {})

    def _import(self, make: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(data, Tensor):
            return make(data, *args, **kwargs)
        return self._observer.observe(_IMPORT, _unseen(make, data, *args, **kwargs), (), {})

    def _construct(self, construct: Any, tensor: Any, *args: Any, **kwargs: Any) -> None:
        run = _unseen(construct, tensor, *args, **kwargs)
        data = args[0] if args else kwargs.get("value", kwargs.get("data"))
        if type(tensor) is Tensor and isinstance(data, np.ndarray | list | tuple):
            self._observer.observe(_IMPORT, lambda: run() or tensor, (), {})
        else:
            run()

    def _copy(self, write: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        source = next(iter([*args, *kwargs.values()]), None)
        run = _unseen(write, tensor, *args, **kwargs)
        if not isinstance(source, Tensor | np.ndarray) or source is tensor:
            return run()
        return self._observer.observe(_COPY, run, (tensor, source), {})

    def _set_gradient(self, write: Any, tensor: Any, source: Any) -> None:
        run, old = _unseen(write, tensor, source), tensor._grad_ivar()
        if old is not None:
            self._hooks.safely(self._observer.tracker.release_gradient, old)
        run()
        self._hooks.safely(self._note_gradient, tensor, source)

    def _note_gradient(self, tensor: Any, source: Any) -> None:
        tracker, gradient = self._observer.tracker, tensor._grad_ivar()
        if gradient is not None and isinstance(source, Tensor) and (value := tracker.peek(source)):
            tracker.hold_gradient(tensor, gradient, value)
        if (entry := tracker.entry(tensor)) is not None and entry.cell is not None:
            entry.cell.is_cleared = False

    def _alias(self, get: Any, tensor: Any) -> Any:
        alias = get(tensor)
        self._hooks.safely(self._share, tensor, alias)
        return alias

    def _share(self, tensor: Any, alias: Any) -> None:
        if self._observer.tracker.entry(tensor) is not None:
            self._observer.tracker.share(tensor, alias)


def _unseen(function: Any, *args: Any, **kwargs: Any) -> Callable[[], Any]:
    def run() -> Any:
        with internals.unobserved():
            return function(*args, **kwargs)

    return run


def _builtins_of(module: ModuleType) -> list[tuple[str, Any]]:
    return [
        (name, function)
        for name, function in vars(module).items()
        if type(function) is BuiltinFunctionType and not name.endswith(("_grad", "_grad_"))
    ]
