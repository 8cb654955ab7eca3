"""What a framework's adapter talks to: it reports events here, and this cuts them into steps."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from tdbg.capture import raised
from tdbg.capture.judge import Hit, Loss, Watched
from tdbg.capture.judging import Audience, Evidence, Judging
from tdbg.capture.keeper import Buffers, Keeper
from tdbg.capture.ledger import Ledger
from tdbg.capture.light import Light
from tdbg.capture.log import ModelCall, OpLog, Value
from tdbg.capture.loops import Loops
from tdbg.capture.probes import Probe
from tdbg.capture.stacks import Stacks
from tdbg.capture.steps import Event, StepFinder, Update
from tdbg.capture.timeline import Sink, Timeline
from tdbg.model.conduct import Turn
from tdbg.model.dtypes import INEXACT
from tdbg.model.graph import LEARNING_RATE, LOSS, Note
from tdbg.model.location import Frame, Stack
from tdbg.model.summary import row_of_number

try:
    from tdbg.capture._lock import RLock
except ImportError:  # An install without a compiler lacks it.
    from threading import RLock

_BYTES_PER_NODE = 1500  # in the open block, with its tensors and its share of encoding
_FEWEST_NODES = 5_000  # in a block that is cut for its size
_MOST_NOTES = 64
_SHORT_BLOCK = 20_000  # nodes, from which on a block is cut where that costs nothing


class Adapter(Buffers, Evidence, Protocol):
    """What the recorder asks of a framework."""

    folder: str

    def on_new_step(self) -> None: ...


class Listener(Audience, Protocol):
    def on_first_op(self) -> None: ...

    def on_training(self) -> None:
        """The process runs a model, so it is worth recording."""

    def wants_every_op(self, step: int, *, unasked_too: bool) -> bool:
        """Whether compiled code should be opened, at the user's wish or for the findings."""

    def on_loader_worker(self) -> None:
        """The process only loads data, so it is not."""

    def on_bug(self, error: Exception) -> None: ...


class Recorder:
    """Its callers hold `lock`. It may raise `Harm`, through the listener, from any event."""

    def __init__(self, adapter: Adapter, sink: Sink, listener: Listener, max_memory: int) -> None:
        self.lock = RLock()
        self.stacks = Stacks(adapter.folder, sink.add_source)
        self.keeper = Keeper(max_memory * 7 // 8, adapter)
        self._loops = loops = Loops(self.stacks.instructions)
        self.steps = StepFinder(loops, adapter.has_optimizer)
        self.timeline = Timeline(sink, self.keeper, self.steps, loops)
        self.timeline.setup_stack = self.stacks.here()
        self.most_nodes = max(max_memory // 8 // _BYTES_PER_NODE, _FEWEST_NODES)
        self.probes: list[Probe] = []  # changed in place, as adapters hold it
        self.ledger = Ledger()
        self.judging = Judging(adapter, listener, self.timeline, self.ledger)
        self.on_update: Callable[[], None] | None = None  # called while the weights are intact
        self.buffers: set[str] = set()  # the names of those that could be taken for weights
        self.learning_rate: float | None = None
        self.has_seen_optimizer_step = False
        self.expects_manual_update = False
        self._adapter, self._listener = adapter, listener
        self._backward_stack: Stack | None = None
        self._judge = self.judging.judge
        self._has_guessed_steps = False

    @property
    def log(self) -> OpLog:
        return self.timeline.log

    @property
    def light(self) -> Light | None:
        return self.judging.light

    @property
    def is_in_forward_pass(self) -> bool:
        return self.log.first_backward is None and self.steps.anchor is None

    def before(self, stack: Stack, event: Event, update: Update | None = None) -> None:
        """Called before an op, at least while `steps.anchor` is set, and before larger events."""
        if self.steps.ends_block(stack, event, update):
            self._cut(self.steps.number - self.steps.is_tentative, stack)
            self.steps.advance()
            self._backward_stack = None
            if self.steps.is_training:
                self._adapter.on_new_step()
                self._choose_mode()

    def cut_long_block(self, stack: Stack) -> None:
        step, follows_backward = self.timeline.step, self.log.first_backward is not None
        if step == self.steps.number:
            self.steps.confirm()
        if 4 * len(self.log.differentiable) > len(self.log.sites):
            # This is no setup, but a first forward pass that outlasts a block.
            if self.steps.is_training:
                self.timeline.loop_stack = self.timeline.loop_stack or stack
            elif not step:  # With no optimizer, only its backward pass will show that it trains.
                self.timeline.long_pass = self.timeline.long_pass or (self.log.serial, stack)
        self._cut(step, stack, ends_step=False)
        self.log.first_backward = 0 if follows_backward else None

    def see(self, state: Sequence[Watched], *, is_new: bool = False) -> None:
        """The adapter has come across these named tensors."""
        if is_new:
            self._judge.forget(name for _, name, _ in state)
            self.buffers.update(
                name for kind, name, v in state if kind == "buffer" and v.layout.dtype in INEXACT
            )
        self._judge.see(state)
        named = self.log.named
        for _, name, value in state:
            named.setdefault(name, value)

    def model_call_begins(self, stack: Stack, *, has_gradient: bool, is_whole: bool) -> None:
        """`is_whole` is false for a part of a model, such as its own method may call."""
        self._listener.on_training()
        if has_gradient or is_whole:
            self.before(
                stack, Event.DIFFERENTIABLE_MODEL_CALL if has_gradient else Event.MODEL_CALL
            )
        else:
            self.before(stack, Event.OP)
        if not has_gradient and len(self.log.sites) > _SHORT_BLOCK:
            self.cut_long_block(stack)
        if not self.steps.is_training:
            self._enter_step(stack)

    def model_call_ended(self, stack: Stack, call: ModelCall, outputs: list[Value]) -> None:
        self.log.model_calls.append(call)
        self.log.side_outputs.update(value.position for value in outputs[1:])
        if self.steps.is_training:
            self._judge.evaluated += [] if call.has_gradient else outputs
            return
        # With gradients on, a backward pass may yet follow and make this a training program.
        self.steps.complete(stack, None, needs_wrap=call.has_gradient)
        self.judging.outputs += outputs

    def optimizer_made(self, stack: Stack) -> None:
        """The stack is empty for one that was made unseen."""
        if stack:
            self.timeline.long_pass = None  # What precedes an optimizer is setup, however long.
        if (
            stack
            and self.steps.number
            and not (
                self.judging.has_updated or self.steps.is_explicit or self.has_seen_optimizer_step
            )
        ):
            self.timeline.restart()  # The passes so far changed no weight.
        self._begin_training()
        if stack and self.timeline.loop_stack is None:
            self.timeline.setup_stack = stack
        self.steps.forget_updates()

    def backward_begins(self, stack: Stack, *, is_sure: bool) -> None:
        """A pass that is not sure gives its gradients by value, perhaps for no update."""
        if is_sure:
            self._listener.on_training()
            self._begin_training()
            self.before(stack, Event.BACKWARD)
            self._enter_step(stack)
            self._backward_stack = stack
            self.timeline.conduct.backward_calls.append(stack)
        self.judging.running_pass = [self.log.serial]
        if self.log.first_backward is None:
            self.log.first_backward = len(self.log.sites)

    def backward_ended(self, losses: list[Loss]) -> None:
        log, history = self.log, self.timeline.history
        self.judging.running_pass = []
        for loss in losses:
            self._judge.losses.append(
                loss._replace(backward=range(loss.backward.start, len(log.sites)))
            )
            log.losses += [loss.value] if loss.serial == log.serial else []
            if loss.is_sure or self._backward_stack is None:
                history[f"{LOSS}_{len(log.losses)}" if LOSS in history else LOSS] = loss.value
        if self._backward_stack is not None and not self._adapter.has_optimizer():
            self.steps.complete(self._backward_stack, None)
        self.expects_manual_update = not (
            self.has_seen_optimizer_step and self._adapter.has_optimizer()
        )

    def manual_update_begins(self, stack: Stack) -> None:
        """A weight is about to be written after a backward pass, and by no optimizer."""
        self.expects_manual_update = False
        if self._backward_stack is None:
            return
        self.steps.complete(self._backward_stack, None)
        if self._adapter.has_optimizer():  # That may yet step, and show this to be no update.
            self._has_guessed_steps = True
        gradients = self._adapter.leaf_gradients()
        self.timeline.conduct.turns.append(Turn(stack, gradients))
        self.judge_update(stack, gradients, is_excused=self._has_guessed_steps)

    def update_begins(self, update: Update) -> None:
        self._listener.on_training()
        self.expects_manual_update, self.has_seen_optimizer_step = False, True
        if self._has_guessed_steps and not self.steps.is_explicit:
            self.timeline.restart()
        self._has_guessed_steps = False
        self.before(update.stack, Event.UPDATE, update)
        self._enter_step(update.stack)
        self.steps.note_turn(update)

    def judge_update(
        self, stack: Stack, gradients: Mapping[str, Value], *, is_excused: bool = False
    ) -> None:
        """Look for harm just before these gradients are applied, or skipped by a loss scaler."""
        if self.on_update is not None:
            self.on_update()
        self.judging.before_update(stack, gradients, is_excused=is_excused)

    def stop_at(self, hit: Hit) -> None:
        """The adapter knows this non-finite value to be harm, though no gradient shows it."""
        self.judging.settle()
        self.judging.check(hit.stack, hit)

    def plan_copies(self, state: Sequence[Watched]) -> None:
        """An update overwrites leaves. If not all fit the budget, the weights come first."""
        room = self.keeper.budget
        for kind in ("weight", "state"):
            values = [
                value for its_kind, _, value in state if its_kind == kind and value.buffer >= 0
            ]
            room -= sum([value.layout.nbytes for value in values])
            for value in values if room < 0 else ():
                memory = self.log.memories[value.buffer]
                self.keeper.fell_short |= bool(memory.held)
                self.keeper.before_write(memory, value.layout, copy=False)

    def note_learning_rate(self, rate: float) -> None:
        self.learning_rate = rate
        self.timeline.history.setdefault(LEARNING_RATE, row_of_number(rate))

    def note(self, message: str, frame: Frame) -> None:
        """Something outside the ops made NaN or Inf. The next op may well receive it."""
        if self.steps.anchor is not None:
            self.before(self.stacks.here(), Event.OP)
        log = self.log
        note = Note(len(log.sites), message, frame)
        self.stacks.mention(frame.file)
        if note not in log.notes[-1:]:
            log.notes[:] = [*log.notes[1 - _MOST_NOTES :], note]

    def just_warned_at(self) -> Stack:
        """Where NumPy warned since the last op, if it did."""
        log = self.log
        return tuple(n.frame for n in log.notes[-1:] if n.position == len(log.sites) and n.frame)

    def update_ended(self, update: Update) -> None:
        self.steps.complete(self._backward_stack or update.stack, update)
        self.judging.after_update(update.stack)

    def end_step(self, stack: Stack) -> None:
        """The program itself says that a step is over. From now on, nothing is guessed."""
        if not self.steps.is_explicit:
            has_begun = self.timeline.loop_stack is not None or bool(self.log.differentiable)
            if not has_begun and (
                holds := self._loops.training_loop(stack, self.timeline.setup_stack)
            ):
                has_begun = any(holds(site.stack) for site in set(self.log.sites))
            self.steps.is_explicit = True
            if self.steps.number:
                self.timeline.restart()
            self.steps.anchor = None
            if not has_begun:
                return
        self.timeline.loop_stack = self.timeline.loop_stack or stack
        if self.log.sites:
            self.steps.confirm()
        self._cut(self.steps.number, stack)
        self.steps.advance()
        if self.steps.is_training:
            self._choose_mode()

    def op_raised(self, stack: Stack, cause: Value | None) -> None:
        """An op's exception ends the program. `cause` is a non-finite value that made it raise."""
        self.timeline.loop_stack = self.timeline.loop_stack or stack
        self.judging.settle()
        self.judging.check(stack, None if cause is None else Hit("raise", "", self.log.ref(cause)))
        self.judging.judge_outputs(stack)

    def check_raised(self, stack: Stack, message: str) -> None:
        """Python code ends the program, by an exception or by an exit with a failing status."""
        self.catch_up()
        self.judging.settle()
        self.op_raised(stack, raised.cause_of_check(self.log, message, stack))

    def program_ended(self) -> None:
        # So that the last step can be read in full. From a device, that would take too long.
        if all(value.layout.device == "cpu" for value in self.log.values):
            self.catch_up()
        if self.timeline.loop_stack is None:
            self.timeline.loop_stack = ()
            if not self.steps.is_training:
                self.judging.settle()
                self.judging.check((), self._judge.bad_last_result(self.log))
        self._cut(self.steps.number - self.steps.is_tentative, (), is_last=True)

    def settle_quietly(self) -> None:
        """Bring the open block up to date for a snapshot, and judge nothing."""
        with contextlib.suppress(RuntimeError):  # A device may have failed for good.
            self.judging.settle()

    def catch_up(self) -> None:
        """Make the summaries that light mode left out."""
        self.judging.catch_up()

    def _choose_mode(self) -> None:
        if self.light is not None:
            self.light.begin(self.log, self.steps.number)

    def _begin_training(self) -> None:
        if not self.steps.is_training:
            self.steps.is_training = True
            self.judging.outputs = []
            if not self.steps.is_explicit:
                self.timeline.restart()

    def _enter_step(self, stack: Stack) -> None:
        self.steps.confirm()
        self.timeline.loop_stack = self.timeline.loop_stack or stack
        self.timeline.let_go_before(self.steps.number - 1)

    def _cut(
        self, step: int, stack: Stack, *, ends_step: bool = True, is_last: bool = False
    ) -> None:
        self.expects_manual_update &= not ends_step
        self.judging.close_block(step, stack, ends_step=ends_step, is_last=is_last)
