"""Capture of a Paddle program: each op of dynamic mode, and each run of a static program."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Set

from tdbg.capture.judge import Watched
from tdbg.capture.log import Value
from tdbg.frameworks.base import BaseEngine
from tdbg.frameworks.paddle import internals
from tdbg.frameworks.paddle.backward import BackwardPasses
from tdbg.frameworks.paddle.compiled import CompiledFunctions
from tdbg.frameworks.paddle.layers import Layers
from tdbg.frameworks.paddle.loaders import Loaders
from tdbg.frameworks.paddle.observer import Observer
from tdbg.frameworks.paddle.optimizers import Optimizers
from tdbg.frameworks.paddle.static import regions
from tdbg.frameworks.paddle.static.runs import Runs
from tdbg.frameworks.paddle.taps import Taps
from tdbg.model.dtypes import Array


class Engine(BaseEngine):
    folder = internals.FOLDER
    version = internals.VERSION

    def install(self, *, is_late: bool) -> None:
        super().install(is_late=is_late)
        observer = Observer(self.scribe, self.hooks)
        taps = Taps(observer)
        self._layers = Layers(observer)
        self._optimizers = Optimizers(observer, self._layers)
        self._backward = BackwardPasses(observer, self._optimizers)
        self._runs = Runs(self.scribe, self.hooks, self.listener)
        observer.name_of = self._layers.name_of
        self._layers.install(taps)
        self._backward.install(taps)
        self._optimizers.install(look_for_existing=is_late)
        self._compiled = CompiledFunctions(observer, taps, self._layers)
        self._compiled.install()
        Loaders(observer, self.listener.on_loader_worker).install()
        self._runs.install()
        taps.install()

    def state(self) -> Sequence[Watched]:
        stack = self.recorder.stacks.here()
        items = self._layers.state(stack) + self._optimizers.state(stack) + self._runs.state(stack)
        if not self.has_optimizer():
            items += self._optimizers.read_weights(self._backward.leaves, stack)
        return list({item[1]: item for item in reversed(items)}.values())[::-1]

    def leaf_gradients(self) -> Mapping[str, Value]:
        return self._backward.gradients(self.recorder.stacks.here())

    def has_optimizer(self, apart_from: Set[int] = frozenset()) -> bool:
        return self._optimizers.has_optimizer(apart_from) or self._runs.has_optimizer(apart_from)

    @staticmethod
    def has_op(op: str) -> bool:
        stem = op.removesuffix("_grad")
        modules = internals.c_ops, internals.legacy_c_ops
        is_kernel = any(hasattr(module, stem + end) for module in modules for end in ("", "_"))
        return is_kernel or stem in ("getitem", "setitem", "clone", "detach", "copy", "to_tensor")

    @property
    def has_regions(self) -> bool:  # type: ignore[override]
        return bool(self._compiled.regions)

    def before_the_end(self) -> None:
        self._runs.open_last()

    def _open_behind(self, harmed: Value, read: Callable[[int], Array | None]) -> None:
        regions.open_before(self.scribe, self._compiled.regions, harmed, read, self._layers.name_of)
