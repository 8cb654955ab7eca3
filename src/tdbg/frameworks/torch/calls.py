"""The state that capture holds for a thread, and for an op that is under way."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

import torch

from tdbg.capture.log import OpLog, Value
from tdbg.frameworks.torch import internals
from tdbg.frameworks.torch.makers import Maker, Makers
from tdbg.frameworks.torch.ops import OpSpec
from tdbg.model.location import Stack
from tdbg.model.op import Site, Stage

# Plain numbers, which are quicker to compare and to store than members of the enum.
LOADING, FORWARD, OPTIMIZER = map(int, (Stage.LOADING, Stage.FORWARD, Stage.OPTIMIZER))
BACKWARD, RECOMPUTE = map(int, (Stage.BACKWARD, Stage.RECOMPUTE))


class ThreadState:
    """Where one thread is in the program."""

    def __init__(self) -> None:
        # A thread that is first seen in an autograd node is a device's, and runs nothing else.
        self.stage = FORWARD if internals.current_autograd_node() is None else BACKWARD
        self.is_fetching = False  # A new thread is taken to load data, until it runs a model.
        self.scope = ""
        self.modules: list[tuple[int, str]] = []  # those being called: id, and the scope outside
        self.backward_call: Stack = ()
        self.makers = Makers()

    def begin_computing(self) -> None:
        if self.is_fetching:
            self.stage, self.is_fetching = FORWARD, False

    def note_autograd_nodes(self, site: Site, log: OpLog, sequence: int) -> None:
        """This op, which is logged next, made the autograd nodes that are new."""
        node = len(log.sites)
        self.makers.note(Maker(site, log.serial, node), sequence)
        log.differentiable.add(node)

    def note_write(self, site: Site, log: OpLog) -> None:
        self.makers.last_write = Maker(site, log.serial, len(log.sites))

    def maker_of(self, number: int, is_write_to_view: bool, caller: ThreadState) -> Maker | None:
        """Of an autograd node. `caller` is the thread that called backward."""
        found = caller.makers.find(number, is_write_to_view)
        return self.makers.find(number, is_write_to_view) if found is None else found

    def maker_of_node(self, node: Any, caller: ThreadState) -> Maker | None:
        if node is None:
            return None
        return self.maker_of(node._sequence_nr(), type(node).__name__ == "CopySlices", caller)

    def forward_of(
        self, maker: Maker | None, caller: ThreadState, serial: int
    ) -> tuple[str, Stack, int]:
        """The scope and the stack of a backward op, and its forward node in the block `serial`."""
        if maker is None:
            return self.scope, caller.backward_call, -1
        return self.scope or maker.scope, maker.stack, maker.node if maker.serial == serial else -1


class Local(threading.local):
    def __init__(self) -> None:
        self.state = ThreadState()


class Call:
    """An op between its start and its end."""

    if TYPE_CHECKING:  # Cython would take these for declarations, which calls.pxd makes.
        spec: OpSpec
        log: OpLog
        site: Site
        stage: int
        forward: int
        is_differentiable: bool
        arguments: tuple[Any, ...]
        inputs: list[Value]
        tensors: list[torch.Tensor]  # one for each input
        written: list[torch.Tensor]
        random_state: torch.Tensor | None
        lead: int
        began: int
        took: int  # 0 until it has run
        events: Any  # a `Pair` of the `GpuTimer`, or None

    def note_time(self) -> None:
        """Its node has just been logged."""
        if self.took:
            self.log.times.put(len(self.log.sites) - 1, self.lead, self.took)
            if self.events is not None:
                self.events.belongs_to(self.log.times, len(self.log.sites) - 1)
