"""Finds where one step ends and the next begins.

A step is complete after its update. What follows in the same turn of the training loop still
belongs to it, so the next step begins when the program goes round that loop. What looks like a
new step is tentative until it has a backward pass: it may be an evaluation, or the end of the
program, and then it joins the step before.
"""

from __future__ import annotations

import enum
import threading
from collections.abc import Callable, Set
from typing import NamedTuple

from tdbg.capture.loops import Loops, Order
from tdbg.model.location import Stack


class Event(enum.Enum):
    OP = enum.auto()
    DIFFERENTIABLE_OP = enum.auto()
    MODEL_CALL = enum.auto()
    DIFFERENTIABLE_MODEL_CALL = enum.auto()
    BACKWARD = enum.auto()
    UPDATE = enum.auto()


class Update(NamedTuple):
    """One optimizer's turn. Weights are told apart by any number that is their own."""

    weights: Set[int]
    stack: Stack


class StepFinder:
    __slots__ = ("__dict__", "anchor")  # The native logger reads it in place.

    def __init__(self, loops: Loops, has_other_optimizer: Callable[[Set[int]], bool]) -> None:
        self.number = 0
        self.is_training = False
        self.is_explicit = False
        self.is_tentative = False
        # Set while the next op may begin a step: the last backward pass, or the last model call.
        self.anchor: Stack | None = None
        self._loops = loops
        self._has_other_optimizer = has_other_optimizer
        self._thread = 0
        self._needs_wrap = False
        self._has_wrapped = False
        self._has_run_alone = False
        self._updates: list[Update] = []
        self._earlier_updates: list[Update] = []

    def complete(self, anchor: Stack, update: Update | None, *, needs_wrap: bool = False) -> None:
        """The step has had its update, or what stands for one in a program that makes none."""
        self.is_tentative = False
        if not self.is_explicit:
            self.anchor, self._needs_wrap = anchor, needs_wrap
            self._thread = threading.get_ident()
            self._updates += [update] if update else []

    def ends_block(self, stack: Stack, event: Event, update: Update | None = None) -> bool:
        """Whether this event belongs to a later step. If so, `advance` must follow."""
        if self.anchor is None:
            return False
        if update is not None and not self._updated().isdisjoint(update.weights):
            self._has_wrapped = True
            return True
        is_model_call = event in (Event.MODEL_CALL, Event.DIFFERENTIABLE_MODEL_CALL)
        if threading.get_ident() != self._thread:
            self._has_wrapped = is_model_call  # Another thread's stack cannot show it.
            return is_model_call
        order = self._loops.order(self.anchor, stack)
        if order is Order.WRAPPED:
            self._has_wrapped = True
            return True
        if self.is_tentative or self._needs_wrap or event is Event.UPDATE:
            return False
        if not self.is_training:
            return is_model_call
        if order is Order.OTHER_LOOP and self._updates:
            return True
        if event is Event.DIFFERENTIABLE_OP:
            begins_forward = order is not Order.SAME_TURN
        else:
            begins_forward = event in (Event.DIFFERENTIABLE_MODEL_CALL, Event.BACKWARD)
        return begins_forward and not (self._updates and self._has_other_optimizer(self._updated()))

    def advance(self) -> None:
        if not self.is_tentative:
            self.number += 1
            self._earlier_updates, self._updates = self._updates, []
        self.is_tentative = True
        self._needs_wrap = self._has_wrapped
        if self._has_wrapped:
            self.anchor, self._has_wrapped = None, False

    def confirm(self) -> None:
        """The block in progress has a backward pass or a model call, so it is a step."""
        if self.is_tentative:
            self.is_tentative, self.anchor = False, None

    def note_turn(self, update: Update) -> None:
        """If the program went round a loop over its optimizers, that began no new step."""
        earlier = self._earlier_updates
        if self._updates or not earlier or self.is_explicit or earlier[-1].stack != update.stack:
            return
        # An optimizer that has followed itself at this place is in no loop over optimizers.
        if any(not other.weights.isdisjoint(update.weights) for other in earlier):
            self._has_run_alone = self._has_run_alone or len(earlier) == 1
        elif not self._has_run_alone:
            self.number -= 1
            self._updates, self._earlier_updates = earlier, []

    def forget_updates(self) -> None:
        """An optimizer made after an update does not take turns with the one that made it."""
        self._earlier_updates = []

    def restart(self) -> None:
        """All so far was the setup of step 0."""
        self.number, self.anchor, self.is_tentative = 0, None, False
        self._updates, self._earlier_updates = [], []

    def looks_like_new_step(self, *, is_differentiable: bool) -> bool:
        """The best guess for a block that is still open."""
        return not self.is_tentative or self.anchor is None or is_differentiable

    def _updated(self) -> Set[int]:
        return {weight for update in self._updates for weight in update.weights}
