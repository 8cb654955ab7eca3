"""What a framework's adapter talks to: it reports events here, and this decides what follows."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Protocol

from tdbg.capture import raised
from tdbg.capture.judge import Hit, Judge, Loss, Watched
from tdbg.capture.keeper import Buffers, Keeper
from tdbg.capture.ledger import Ledger
from tdbg.capture.light import Light
from tdbg.capture.log import ModelCall, OpLog, Value
from tdbg.capture.loops import Loops
from tdbg.capture.probes import Probe
from tdbg.capture.results import Results
from tdbg.capture.stacks import Stacks
from tdbg.capture.steps import Event, StepFinder, Update
from tdbg.capture.timeline import Closed, Sink, Timeline
from tdbg.model.conduct import Turn
from tdbg.model.dtypes import INEXACT
from tdbg.model.graph import LEARNING_RATE, LOSS, Note
from tdbg.model.location import Frame, Stack
from tdbg.model.outcome import Concern, Harmed
from tdbg.model.summary import row_of_number

try:
    from tdbg.capture._lock import RLock
except ImportError:  # An install without a compiler lacks it.
    from threading import RLock

_BYTES_PER_NODE = 1500  # in the open block, with its tensors and its share of encoding
_FEWEST_NODES = 5_000  # in a block that is cut for its size
_MOST_NOTES = 64
_SHORT_BLOCK = 20_000  # nodes, from which on a block is cut where that costs nothing


class Adapter(Buffers, Protocol):
    """What the recorder asks of a framework."""

    folder: str

    def state(self) -> Sequence[Watched]:
        """The weights, buffers and optimizer state that the program has now."""

    def leaf_gradients(self) -> Mapping[str, Value]:
        """The gradients of the last backward pass, in a program with no optimizer object."""

    def has_optimizer(self, apart_from: Set[int] = ...) -> bool: ...

    def on_new_step(self) -> None: ...

    def forget_freed(self) -> None:
        """Let go of the `Memory` of each buffer that is gone."""

    def has_unread_summaries(self) -> bool: ...

    def read_summaries(self) -> None:
        """Wait for the devices, and fill in the summaries that they made."""


class Listener(Protocol):
    def on_first_op(self) -> None: ...

    def on_training(self) -> None:
        """The process runs a model, so it is worth recording."""

    def wants_every_op(self, step: int, *, unasked_too: bool) -> bool:
        """Whether compiled code should be opened, at the user's wish or for the findings."""

    def on_loader_worker(self) -> None:
        """The process only loads data, so it is not."""

    def on_bug(self, error: Exception) -> None: ...

    def on_harm(self, harm: Harmed) -> None: ...

    def on_concern(self, concern: Concern) -> None: ...


class Checkpoints(Protocol):
    """The moments at which a watchpoint can stop the program."""

    def before_update(self) -> None: ...

    def act(self) -> None:
        """A block has ended."""


class Peers(Protocol):
    """The other ranks of the job, which may need to know what this one gave them."""

    def before_update(self, *, is_excused: bool) -> None:
        """The open block's summaries have been read, and show no harm."""

    def on_stored(self, serial: int) -> None: ...

    def act(self) -> None:
        """This is a good moment to stop the program."""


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
        self.checkpoints: Checkpoints | None = None
        self.ledger = Ledger()
        self.peers: Peers | None = None
        self.on_update: Callable[[], None] | None = None  # called while the weights are intact
        self.light: Light | None = None
        self.buffers: set[str] = set()  # the names of those that could be taken for weights
        self.learning_rate: float | None = None
        self.found_harm = False
        self.has_seen_optimizer_step = False
        self.expects_manual_update = False
        self.withholds_update = False  # The new weights are not the program's until they pass.
        self._adapter, self._listener = adapter, listener
        self._judge = Judge()
        self._unread: tuple[Closed, list[Loss], list[Value]] | None = None
        self._is_held = False  # whether that one waits for the end of an update
        self._outputs: list[Value] = []  # of a model that may turn out never to train
        self._backward_stack: Stack | None = None
        self._has_updated = self._has_guessed_steps = False
        self._concerns: set[str] = set()
        self._caught_up = -1  # the last open block that was replayed

    @property
    def log(self) -> OpLog:
        return self.timeline.log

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
        self._outputs += outputs

    def optimizer_made(self, stack: Stack) -> None:
        """The stack is empty for one that was made unseen."""
        if (
            stack
            and self.steps.number
            and not (self._has_updated or self.steps.is_explicit or self.has_seen_optimizer_step)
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
        if self.log.first_backward is None:
            self.log.first_backward = len(self.log.sites)

    def backward_ended(self, losses: list[Loss]) -> None:
        log, history = self.log, self.timeline.history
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
        self.steps.takes_turn(update)

    def judge_update(
        self, stack: Stack, gradients: Mapping[str, Value], *, is_excused: bool = False
    ) -> None:
        """Look for harm just before these gradients are applied, or skipped by a loss scaler."""
        if self.on_update is not None:
            self.on_update()
        self._judge_gradients(stack, gradients, is_excused)
        if self.checkpoints is not None:
            self.checkpoints.before_update()
        if self.peers is not None:
            self.peers.before_update(is_excused=is_excused)

    def stop_at(self, hit: Hit) -> None:
        """The adapter knows this non-finite value to be harm, though no gradient shows it."""
        self._settle()
        self._check(hit.stack, hit)

    def plan_copies(self, state: Sequence[Watched]) -> None:
        """An update overwrites leaves. If not all fit the budget, the weights come first."""
        room = self.keeper.budget
        for kind in ("weight", "state"):
            values = [
                value for its_kind, _, value in state if its_kind == kind and value.buffer >= 0
            ]
            room -= sum([value.layout.nbytes for value in values])
            for value in values if room < 0 else ():
                self.keeper.before_write(self.log.memories[value.buffer], value.layout, copy=False)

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
        if not self._adapter.has_unread_summaries():
            self._settle()
            self._check(update.stack)
        elif self._is_held:
            self._store()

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
        self._settle()
        self._check(stack, None if cause is None else Hit("raise", "", self.log.ref(cause)))
        self._judge_outputs(stack)

    def check_raised(self, stack: Stack, message: str) -> None:
        """Python code ends the program, by an exception or by an exit with a failing status."""
        self.catch_up()
        self._settle()
        self.op_raised(stack, raised.cause_of_check(self.log, message, stack))

    def program_ended(self) -> None:
        # So that the last step can be read in full. From a device, that would take too long.
        if all(value.layout.device == "cpu" for value in self.log.values):
            self.catch_up()
        if self.timeline.loop_stack is None:
            self.timeline.loop_stack = ()
            if not self.steps.is_training:
                self._settle()
                self._check((), self._judge.bad_last_result(self.log))
        self._cut(self.steps.number - self.steps.is_tentative, (), is_last=True)

    def settle_quietly(self) -> None:
        """Bring the open block up to date for a snapshot, and judge nothing."""
        with contextlib.suppress(RuntimeError):  # A device may have failed for good.
            self._settle()

    def catch_up(self, *, is_alarmed: bool = False) -> None:
        """Make the summaries that the open block and the one before it left out."""
        timeline, blocks = self.timeline, []
        if self._unread and (closed := self._unread[0]).log.has_unread:
            blocks.append((closed.log, closed.log.columns(closed.step, closed.stages)))
        if self.log.has_unread and self.log.serial != self._caught_up:
            blocks.append((self.log, timeline.snapshot()))
        if blocks and self.light is not None and not self.found_harm:
            self._caught_up = self.log.serial
            self._adapter.read_summaries()
            self.light.catch_up(blocks, is_alarmed=is_alarmed)

    def _choose_mode(self) -> None:
        if self.light is not None:
            self.light.begin(self.log, self.steps.number)

    def _begin_training(self) -> None:
        if not self.steps.is_training:
            self.steps.is_training = True
            self._outputs = []
            if not self.steps.is_explicit:
                self.timeline.restart()

    def _enter_step(self, stack: Stack) -> None:
        self.steps.confirm()
        self.timeline.loop_stack = self.timeline.loop_stack or stack
        self.timeline.let_go_before(self.steps.number - 1)

    def _cut(
        self, step: int, stack: Stack, *, ends_step: bool = True, is_last: bool = False
    ) -> None:
        judge = self._judge
        if self._outputs:
            self._judge_outputs(stack)
        is_final = is_last or not self._adapter.has_optimizer()
        if ends_step and is_final and judge.losses and not self._has_updated:
            # Nothing shows that this program would skip a bad batch.
            self._settle()
            gradients = self._adapter.leaf_gradients()
            if not (
                self.log.suspects and any(map(Results(self.log).is_handled, gradients.values()))
            ):
                self._judge_gradients(stack, gradients, False)
            self._has_updated = False
        if is_last or self._unread or not self._adapter.has_unread_summaries():
            self._settle()
            self._check(stack)
            judge.shed_losses()
        self._unread = self.timeline.close(step), judge.losses if ends_step else [], judge.evaluated
        judge.losses, judge.evaluated = [] if ends_step else judge.losses, []
        self.expects_manual_update &= not ends_step
        # A light block waits until the next update, which may show that it has to be replayed.
        if is_last or not (self._adapter.has_unread_summaries() or self._unread[0].log.has_unread):
            self._settle()
        if self.checkpoints is not None:
            self.checkpoints.act()
        if self.peers is not None and not is_last:
            self.peers.act()

    def _settle(self, *, may_replay: bool = True, may_hold: bool = False) -> None:
        self._adapter.read_summaries()
        previous = None if self._unread is None else self._unread[0].log
        if self.light is not None and may_replay:
            is_bad_update = self._is_held and bool(self.log.flagged)
            if is_bad_update or self.light.is_in_doubt(self.log, previous):
                self.catch_up(is_alarmed=True)
        if previous is not None:
            self.timeline.lineage.trace(previous)
            self._is_held = may_hold
            if not may_hold:
                self._store()
        if self.light is not None:
            self.light.mark_late_leaves(self.log)
        self.timeline.lineage.trace(self.log)

    def _store(self) -> None:
        if self._unread is None:
            return
        (closed, losses, evaluated), self._unread, self._is_held = self._unread, None, False
        concerns = self._judge.concerns(closed.log, losses, evaluated)
        if self.light is not None:
            self.light.note_stored(closed.log, closed.step)
        self._adapter.forget_freed()
        self.timeline.store(closed)
        if self.peers is not None:
            self.peers.on_stored(closed.log.serial)
        else:
            self.ledger.given.clear()
        for concern in concerns:
            if concern.kind not in self._concerns and not self.found_harm:
                self._concerns.add(concern.kind)
                self._listener.on_concern(concern)

    def _judge_gradients(
        self, stack: Stack, gradients: Mapping[str, Value], is_excused: bool
    ) -> None:
        log = self.log
        for name, value in gradients.items():
            log.named[name] = self.timeline.history[name] = value
            if (weight := log.named.get(name.removesuffix(".grad"))) is not None:
                self.timeline.history[name.removesuffix(".grad")] = weight
        self._adapter.read_summaries()
        # A loss scaler's overflow is not worth a replay.
        may_replay = not is_excused or any(loss.is_bad for loss in self._judge.losses)
        # The step before is stored after the update, which may overflow and call for its replay,
        # and which gives a device some work meanwhile. But a watchpoint needs that step now.
        self._settle(may_replay=may_replay, may_hold=not is_excused and self.checkpoints is None)
        hit = self._judge.applied_loss(log, gradients)
        if hit is None and not is_excused:
            hit = self._judge.applied_gradient(log, gradients)
        self._check(stack, hit)
        self._has_updated = True

    def _judge_outputs(self, stack: Stack) -> None:
        outputs, self._outputs = self._outputs, []
        self._settle()
        self._check(stack, self._judge.bad_output(self.log, outputs))

    def _check(self, stack: Stack, hit: Hit | None = None) -> None:
        """Stop at `hit`, or at any weight, buffer or optimizer state that has turned bad."""
        if self.found_harm or not (hit or self.log.suspects or self.log.unread_weights):
            return
        state = self._adapter.state()
        self.log.unread_weights.clear()
        self._settle()
        damaged = self._judge.damaged(self.log, state)
        if (hit := hit or next(iter(damaged), None)) is not None:
            self.catch_up(is_alarmed=True)
            self._settle()
            self.found_harm = True
            names = [] if self.withholds_update else [item.name for item in damaged]
            step = self.timeline.step
            self._listener.on_harm(
                Harmed(hit.kind, hit.name, hit.tensor, step, hit.stack or stack, names)
            )
