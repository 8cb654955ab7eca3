"""`torch.distributed`: the rank, and what DDP, FSDP2 and DTensor do besides their ops."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection
from typing import Any

import torch
import torch.distributed as dist

from tdbg.capture.weak import WeakValues
from tdbg.frameworks.torch import wrappers
from tdbg.frameworks.torch.collectives import Collectives
from tdbg.frameworks.torch.hooks import Hooks
from tdbg.frameworks.torch.modules import Modules
from tdbg.frameworks.torch.observer import Observer
from tdbg.frameworks.torch.optimizers import Optimizers
from tdbg.frameworks.torch.tap import Tap
from tdbg.frameworks.torch.weight_names import WeightNames

_PROPAGATION = "torch.distributed.tensor._sharding_prop"
_FSDP = "torch.distributed.fsdp._fully_shard._fsdp_param"


class Distributed:
    def __init__(
        self,
        observer: Observer,
        hooks: Hooks,
        tap: Tap,
        modules: Modules,
        optimizers: Optimizers,
        names: WeightNames,
    ) -> None:
        self._observer, self._hooks, self._tap = observer, hooks, tap
        self._modules, self._optimizers, self._names = modules, optimizers, names
        self._ledger = observer.recorder.ledger
        self._collectives = Collectives(observer)
        self._wrapped: WeakValues[int, Any] = WeakValues()  # by DistributedDataParallel

    def install(self) -> None:
        if not dist.is_available():
            return
        self._observer.on_collective = self._collectives.note
        self._ledger.replicas = self._replicas
        self._wrap(dist.distributed_c10d, "_update_default_pg", self._set_default_group)
        self._wrap(torch.nn.parallel.DistributedDataParallel, "__init__", self._construct)
        # For some collectives, gloo ends by copying from a buffer of its own.
        self._wrap(dist.Work, "wait", self._unseen)
        self._hooks.on_import(_PROPAGATION, self._hide_propagation)
        self._hooks.on_import(_FSDP, self._follow_fsdp)
        self._hooks.safely(self._join, False)

    def _wrap(self, owner: Any, name: str, around: Callable[..., Any]) -> None:
        """These are private, and a program must not go unrecorded for one that it never uses."""
        if hasattr(owner, name):
            self._hooks.wrap(owner, name, around)

    def _set_default_group(self, set_group: Callable[[Any], None], group: Any) -> None:
        set_group(group)
        self._hooks.safely(self._join, True)

    def _join(self, is_own_doing: bool) -> None:
        """A forked helper inherits its parent's rank."""
        self._collectives.forget_groups()
        if dist.is_initialized() and dist.get_rank() >= 0:
            self._ledger.on_join(dist.get_rank(), dist.get_world_size(), is_own_doing)

    def _construct(self, construct: Any, wrapper: Any, *args: Any, **kwargs: Any) -> None:
        construct(wrapper, *args, **kwargs)
        self._wrapped[id(wrapper)] = wrapper

    def _replicas(self) -> dict[str, Collection[str]]:
        """A weight that is declared to be each rank's own has no group."""
        groups: dict[int, list[str]] = {}
        weights = [weight for weight, _ in self._optimizers.holders().values()]
        weights = weights or [weight for weight, _, _ in self._modules.weights().values()]
        for weight in filter(wrappers.is_sharded_or_replicated, weights):
            mesh, placements = weight.device_mesh, weight.placements  # type: ignore[attr-defined]
            dims = (dim for dim, placement in enumerate(placements) if placement.is_replicate())
            groups[id(weight)] = [self._collectives.group_of(mesh.get_group(dim)) for dim in dims]
        from_before: set[Any] = set(filter(wrappers.is_data_parallel, self._modules.roots()))
        for wrapper in from_before.union(self._wrapped.values()):
            group = self._collectives.group_of(wrapper.process_group)
            self._ledger.data_groups.add(group)
            for name, weight in wrapper.module.named_parameters():
                is_shared = name not in wrapper.parameters_to_ignore
                groups.setdefault(id(weight), []).extend([group] * is_shared)
        named = self._names.named([w for w in weights if id(w) in groups], ())
        return {name: groups[id(weight)] for name, weight in named}

    def _hide_propagation(self) -> None:
        """DTensor first tries each new op on tensors that have no elements."""
        propagator = sys.modules[_PROPAGATION].ShardingPropagator
        for name in ("propagate_op_sharding_non_cached", "_propagate_tensor_meta_non_cached"):
            self._wrap(propagator, name, self._unseen)

    def _unseen(self, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not self._tap.is_first:
            return run(*args, **kwargs)
        self._tap.step_aside()
        try:
            return run(*args, **kwargs)
        finally:
            self._tap.step_back()

    def _follow_fsdp(self) -> None:
        module = sys.modules[_FSDP]
        self._wrap(module, "free_storage", self._free)
        self._wrap(module.FSDPParam, "to_unsharded", self._gathered)

    def _free(self, free: Callable[[torch.Tensor], None], tensor: torch.Tensor) -> None:
        self._hooks.safely(self._observer.tracker.before_release, tensor)
        free(tensor)

    def _gathered(self, to_unsharded: Callable[[Any], None], parameter: Any) -> None:
        to_unsharded(parameter)
        if id(parameter.unsharded_param) not in wrappers.gathered:
            self._hooks.safely(self._note_shard, parameter)

    def _note_shard(self, parameter: Any) -> None:
        wrappers.note_gathered(parameter)
        for name in ("shard_process_group", "replicate_process_group"):
            if (group := getattr(parameter.mesh_info, name, None)) is not None:
                self._ledger.data_groups.add(self._collectives.group_of(group))
