"""The Python side of the native observer: its start and end, and the ops that need more care."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import torch

from tdbg.frameworks.torch import internals, probing
from tdbg.frameworks.torch.calls import Call
from tdbg.frameworks.torch.hooks import Hooks
from tdbg.frameworks.torch.native._logger import NativeLogger, connect
from tdbg.frameworks.torch.observer import Observer
from tdbg.frameworks.torch.ops import OpSpec, spec_of, tensors_in, wait_for_arrival
from tdbg.frameworks.torch.tap import OnFailure, Tap
from tdbg.model.op import Site
from tdbg.summaries import kernels

Arguments = tuple[tuple[Any, ...], dict[str, Any]]

_NEW_PARAMETER = torch.nn.Parameter.__new__.__code__


class NativeTap(Tap):
    __slots__ = ("pausing",)  # The logger reads it in place.

    def __init__(
        self, library: ModuleType, observer: Observer, hooks: Hooks, on_failure: OnFailure
    ) -> None:
        super().__init__(observer, hooks, on_failure)
        self._library = library

    def install(self) -> None:
        calls = connect(self._library.reader())
        self._observer.quickly = logger = NativeLogger(self._observer, self, self._hooks)
        self._observer.tracker.storages.memories = logger.memories
        self._library.start(calls, logger)
        self._hooks.on_removal(lambda: self._library.stop(logger))
        kernels.use_threads(self._library.thread_pool())
        self._hooks.wrap(torch.utils._python_dispatch, "_disable_current_modes", self._unseen)
        super().install()

    def modes_above(self) -> list[Any] | None:
        return internals.modes() if self._library.sees_ops() else None

    def step_aside(self) -> None:
        self._library.look_away(True)

    def step_back(self) -> None:
        self._library.look_away(False)

    def _follow_thread(self) -> None:
        self._library.follow_thread(True)

    def _leave_thread(self) -> None:
        self._library.follow_thread(False)

    @contextlib.contextmanager
    def _unseen(self, without_modes: Callable[[], Any]) -> Iterator[Any]:
        """As when a tensor is printed."""
        with contextlib.ExitStack() as undo:
            if self._library.sees_ops():
                self.step_aside()
                undo.callback(self.step_back)
            yield undo.enter_context(without_modes())

    # The logger calls the rest.

    @staticmethod
    def spec_of(name: str, overload: str) -> OpSpec | None:
        namespace, _, op = name.partition("::")
        try:
            return spec_of(
                getattr(getattr(getattr(torch.ops, namespace), op), overload or "default")
            )
        except Exception:  # An op that Python cannot name runs unlogged.
            return None

    @staticmethod
    def ignores_new_stack() -> bool:
        """No mode sees these ops either."""
        frame = sys._getframe().f_back
        return internals.is_in_compiler() or (frame is not None and frame.f_code is _NEW_PARAMETER)

    def is_changed_at_pause(self, call: Call) -> bool:
        return self.pausing is not None and self.pausing.before(call, call.tensors)

    def is_probed(self, site: Site) -> bool:
        return any(probe.wants(site) for probe in self._observer.recorder.probes)

    def finish(
        self, call: Call, result: Any, given: Arguments, is_logged: bool
    ) -> list[tuple[int, torch.Tensor]]:
        """Gives the tensors that the program gets in place of the op's own, by their slots."""
        if call.spec.may_lag:
            wait_for_arrival(*given, result)
        if not is_logged:
            self._observer.end(call, result)
        if self._observer.recorder.probes:
            probing.show(self._observer, call, result)
        if self.pausing is None or (new := self.pausing.after(call, result)) is result:
            return []
        pairs = enumerate(zip(tensors_in(result), tensors_in(new), strict=True))
        return [(slot, other) for slot, (own, other) in pairs if other is not own]

    def on_failure(self, call: Call, message: str, is_oom: bool, given: Arguments) -> bool:
        error = torch.OutOfMemoryError(message) if is_oom else RuntimeError(message)
        return bool(self._hooks.safely(self._on_failure, call, error, *given))
