"""The wrappers of `torch.distributed`. Capture looks through them, at this rank's own tensors.

They are known by name, so that a program that uses none does not have to load them.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from tdbg.capture.weak import dropping

# FSDP's record of a parameter, by the id of the whole one that it gathers. The shard itself must
# have no weak reference, or `Module.to` would refuse it.
gathered: dict[int, tuple[weakref.ref[Any], Any]] = {}


@functools.cache
def _attribute(kind: type) -> str | None:
    names = {c.__name__ for c in kind.__mro__ if c.__module__.startswith("torch.distributed")}
    if "DTensor" in names:
        return "_local_tensor"
    return "elem" if "AsyncCollectiveTensor" in names else None


def has_wrapper(types: Iterable[type]) -> bool:
    """Whether an op will come again, on the tensors inside its arguments."""
    return any(map(_attribute, types))


def local(tensor: Any) -> Any:
    """What is still on its way stays wrapped, and so is not read."""
    while (name := _attribute(tensor.__class__)) and (name != "elem" or tensor.completed):
        tensor = getattr(tensor, name)
    return tensor


def note_gathered(record: Any) -> None:
    key = id(record.unsharded_param)
    gathered[key] = weakref.ref(record), dropping(record.unsharded_param, gathered, key)


def shard_of(weight: torch.Tensor) -> torch.Tensor:
    """The parameter that an optimizer holds, if FSDP has gathered this one from it."""
    record = gathered[id(weight)][0]() if id(weight) in gathered else None
    return weight if record is None else record.sharded_param


def is_sharded_or_replicated(tensor: torch.Tensor) -> bool:
    return _attribute(type(tensor)) == "_local_tensor"


def is_data_parallel(module: nn.Module | None) -> bool:
    return isinstance(module, nn.parallel.DistributedDataParallel)
