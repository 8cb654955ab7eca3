"""Capture of a PyTorch program: a tap that sees its ops, and global hooks."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence, Set
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from tdbg.capture import numpy_warnings
from tdbg.capture.gate import Gate
from tdbg.capture.judge import Watched
from tdbg.capture.log import Value
from tdbg.capture.recorder import Listener, Recorder
from tdbg.capture.timeline import Sink
from tdbg.errors import EngineUnavailable
from tdbg.frameworks.torch import buffers, internals
from tdbg.frameworks.torch.backward import BackwardPasses
from tdbg.frameworks.torch.census import Census
from tdbg.frameworks.torch.compiled.graphs import CompiledGraphs
from tdbg.frameworks.torch.compiled.opening import Opening, Read
from tdbg.frameworks.torch.distributed import Distributed
from tdbg.frameworks.torch.failures import Failures
from tdbg.frameworks.torch.gpu.gpu_timer import GpuTimer
from tdbg.frameworks.torch.gpu.graphs import Graphs
from tdbg.frameworks.torch.hooks import Hooks
from tdbg.frameworks.torch.loaders import Loaders
from tdbg.frameworks.torch.mode import ModeTap
from tdbg.frameworks.torch.modules import Modules
from tdbg.frameworks.torch.native import loading
from tdbg.frameworks.torch.observer import Observer
from tdbg.frameworks.torch.optimizers import Optimizers
from tdbg.frameworks.torch.pausing import Pausing
from tdbg.frameworks.torch.regions import Regions
from tdbg.frameworks.torch.tap import Tap
from tdbg.frameworks.torch.weight_names import WeightNames
from tdbg.model.layout import Layout

_GPUS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")


def _has_gpu() -> bool:
    """Asking the driver would break the GPU for a process that the program forks."""
    return internals.has_accelerator() and any(map(os.path.exists, _GPUS))


def native_observer(*, is_late: bool, is_demanded: bool) -> ModuleType:
    """Raises EngineUnavailable."""
    if not is_demanded and is_late and internals.has_compiled():
        raise EngineUnavailable("torch.compile would have to compile again what it already has")
    if not is_demanded and _has_gpu():
        raise EngineUnavailable("it has yet to be tried on a GPU, which --engine native does")
    return loading.observer()


class Engine:
    name = "torch"
    folder = internals.FOLDER
    version = str(torch.__version__)
    has_light_mode = True
    address = staticmethod(buffers.address)
    fetch = staticmethod(buffers.fetch)
    threads = staticmethod(torch.get_num_threads)

    def __init__(
        self,
        sink: Sink,
        listener: Listener,
        max_memory: int,
        mailbox: Path,
        native: ModuleType | None,
    ) -> None:
        self._copy_natively = None if native is None else native.copy_of
        self.recorder = Recorder(self, sink, listener, max_memory)
        self.hooks = hooks = Hooks(self.recorder, listener.on_bug)
        self._observer = observer = Observer(self.recorder, listener.on_first_op)
        if _has_gpu():
            observer.gpu_timer = GpuTimer(self.recorder, observer.tracker)
        failures = Failures(observer)
        self.explain = failures.explain
        self._tap: Tap
        if native is None:
            self._tap = ModeTap(observer, hooks, failures.op_failed)
        else:
            from tdbg.frameworks.torch.native.tap import NativeTap  # It needs the extensions.

            self._tap = NativeTap(native, observer, hooks, failures.op_failed)
        self._modules = modules = Modules(observer, hooks)
        self._names = names = WeightNames(observer, hooks, modules)
        self._optimizers = optimizers = Optimizers(observer, hooks, names)
        self._regions = Regions(observer, hooks, self._tap)
        self._compiled = CompiledGraphs(observer, hooks, self._regions, self._tap)
        self._graphs = Graphs(observer, hooks, self._regions, self._tap)
        census = Census(observer, modules, optimizers, names)
        self._backward = BackwardPasses(observer, hooks, optimizers, self._regions, census)
        self._loaders = Loaders(observer, hooks, mailbox, listener.on_loader_worker)
        self._distributed = Distributed(observer, hooks, self._tap, modules, optimizers, names)

    def install(self, *, is_late: bool) -> None:
        """`is_late` says that the program has been using PyTorch already."""
        self._optimizers.install(look_for_existing=is_late)
        parts = self._modules, self._regions, self._compiled, self._graphs, self._backward
        for part in (self._tap, *parts, self._names, self._loaders):
            part.install()
        self.hooks.wrap(torch.Tensor, "data_ptr", self._data_ptr)
        if self.recorder.light is not None:
            self.hooks.wrap(torch.Tensor, "numpy", self._numpy)
        self.hooks.on_removal(numpy_warnings.watch_shown(self.hooks.note_warning))
        self._distributed.install()

    def before_the_end(self) -> None:
        """Each op has been logged already."""

    def set_gate(self, gate: Gate | None) -> None:
        self.recorder.log.is_light &= gate is None
        if self._observer.gpu_timer is not None:
            self._observer.gpu_timer.is_under_prompt = gate is not None
        self._tap.pausing = (
            None if gate is None else Pausing(self._observer, gate, self._names.name_of)
        )

    @property
    def has_regions(self) -> bool:
        return bool(self._compiled.calls)

    def open_regions(self, harmed: Value, read: Read) -> None:
        self.hooks.pause()
        try:
            Opening(self._observer, self._compiled.calls, read).open_before(harmed)
        finally:
            self.hooks.resume()
        self.recorder.settle_quietly()

    @staticmethod
    def has_op(op: str) -> bool:
        spellings = (
            f"{before}{op}{after}" for before in ("", "_", "__") for after in ("", "_", "__")
        )
        return any(hasattr(torch.ops.aten, name) for name in spellings)

    def copy_on_device(self, buffer: Any, layout: Layout) -> torch.Tensor | None:
        return buffers.copy_on_device(buffer, layout, self._copy_natively)

    def state(self) -> Sequence[Watched]:
        stack = self.recorder.stacks.here()
        items = self._modules.state(stack) + self._optimizers.state(stack)
        if not self.has_optimizer():
            items += self._optimizers.read_weights(self._backward.leaves, stack)
        return list({item[1]: item for item in items}.values())

    def leaf_gradients(self) -> Mapping[str, Value]:
        return self._backward.gradients(self.recorder.stacks.here())

    def has_optimizer(self, apart_from: Set[int] = frozenset()) -> bool:
        return self._optimizers.has_optimizer(apart_from)

    def has_unread_summaries(self) -> bool:
        devices = self._observer.tracker.devices
        if devices.is_urgent:
            devices.read()
        return devices.has_unread

    def read_summaries(self) -> None:
        self._observer.tracker.devices.read()
        if self._observer.gpu_timer is not None:
            self._observer.gpu_timer.collect()

    def forget_freed(self) -> None:
        self._observer.tracker.storages.memories.forget_freed()

    def on_new_step(self) -> None:
        self._observer.local.state.makers.forget_older()

    def _data_ptr(self, data_ptr: Callable[[torch.Tensor], int], tensor: torch.Tensor) -> Any:
        """How Triton and ctypes get at a tensor, for a kernel that may write it."""
        if self._tap.modes_above() is not None:  # A compiled region is one node anyway.
            tracker, here = self._observer.tracker, self.recorder.stacks.here
            self.hooks.safely(lambda: tracker.expose(tensor, here()))
        return data_ptr(tensor)

    def _numpy(self, numpy: Any, tensor: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        if self._tap.modes_above() is not None and tensor.is_cpu:
            self.hooks.safely(self._observer.tracker.before_sharing, tensor)
        return numpy(tensor, *args, **kwargs)
