"""When memory runs out, the values kept for replay give way to the program."""

from __future__ import annotations

from typing import Any

import torch

from tdbg.capture.recorder import Recorder
from tdbg.frameworks.torch.calls import Call
from tdbg.model.op import Trait


def is_out_of_memory(error: Exception) -> bool:
    """The host's allocator raises a plain RuntimeError."""
    return isinstance(error, torch.OutOfMemoryError) or "DefaultCPUAllocator: " in str(error)


class Room:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._made_for: tuple[int, int] | None = None  # the block and the node

    def make(self, call: Call, args: Any, kwargs: Any) -> bool:
        """For an op that found no memory. Says whether it should run again."""
        keeper, log = self._recorder.keeper, self._recorder.log
        if self._made_for == (log.serial, len(log.sites)):  # So it was none of our doing.
            self._made_for = None
            keeper.budget *= 2
            return False
        if not _rewind(call, args, kwargs):
            return False
        self._made_for = log.serial, len(log.sites)
        keeper.release()
        keeper.begin_block(log.serial)
        keeper.budget //= 2
        keeper.fell_short = True
        return True


def _rewind(call: Call, args: Any, kwargs: Any) -> bool:
    """Undo what the op did before it failed, if that can be done."""
    # An op on one tensor allocates before it writes. An op on a list may have got halfway.
    if call.spec.is_impure or (call.written and call.spec.traits & Trait.PER_TENSOR):
        return False
    if not call.spec.is_random:
        return True
    if call.random_state is None:
        return False
    given = [value for value in (*args, *kwargs.values()) if isinstance(value, torch.Generator)]
    if given:
        given[0].set_state(call.random_state)
    else:
        tensors = call.tensors or call.written
        device = kwargs.get("device") or (tensors[0].device if tensors else "cpu")
        if torch.device(device).type == "cpu":
            torch.set_rng_state(call.random_state)
        else:
            torch.cuda.set_rng_state(call.random_state, device)
    return True
