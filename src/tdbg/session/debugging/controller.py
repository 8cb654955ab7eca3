"""Pauses the program between ops, and lets it go on as the prompt orders."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable

from tdbg.capture.gate import Op, PastOp
from tdbg.capture.log import Value
from tdbg.capture.recorder import Recorder
from tdbg.control.channel import Channel, Closed, Message
from tdbg.control.orders import TERMINATED_STATUS, Order, Pause
from tdbg.errors import UsageError, ValueUnavailable
from tdbg.model.columns import Columns
from tdbg.model.dtypes import Array
from tdbg.model.hits import Halt
from tdbg.model.location import user_frame
from tdbg.model.op import Site, Stage
from tdbg.notices import flush_output, say
from tdbg.session.debugging import filters
from tdbg.session.debugging.answers import Answers, Host
from tdbg.session.debugging.injections import Injections
from tdbg.session.debugging.names import Names
from tdbg.session.debugging.stops import Stop, Stops


class Controller:
    """The gate of a program that a prompt has asked for. It first pauses as soon as it can.

    One thread at a time is in it, so the others wait at their next op during a pause.
    """

    def __init__(self, recorder: Recorder, host: Host, call: Callable[[], Channel | None]) -> None:
        self._recorder, self._host, self._call = recorder, host, call
        self._channel: Channel | None = None
        self._turnstile = threading.RLock()
        self._is_inside = self._is_over = self._has_begun = self._is_alone = False
        self._names = Names(recorder)
        self._injections = Injections(self._names)
        self._stops = Stops(Order(), self._names)
        self._last_site: Site | None = None
        self._last_step = 0
        self._halt: Halt | None = None
        self._checked = recorder.log.serial, 0  # the block, and how many of its values

    @property
    def is_recording(self) -> bool:
        return self._stops.order.is_recorded

    def on_model_call(self) -> None:
        """Or on a backward pass or an update. Each shows that step 0 has begun."""
        stack, folder = self._recorder.stacks.here(), self._host.framework_folder
        # The framework's own loops, as over its hooks, are not the training's.
        self._names.look_for_loop(tuple(f for f in stack if not f.file.startswith(folder)))
        self._has_begun = True

    def on_block(self, block: Columns) -> None:
        self._names.learn(block)

    def pause_at(self, halt: Halt) -> bool:
        """Pause before the next op. False if the prompt has left."""
        self._halt = self._halt or halt
        return not (self._is_alone or self._is_over)

    def pause_before_the_end(self) -> None:
        """There will be no next op, so a hit that waits for one pauses here."""
        log = self._recorder.log
        # Our caller holds the recorder's lock, which another thread in the turnstile may want.
        if self._halt and self._channel and log.sites and self._turnstile.acquire(blocking=False):
            try:
                last = PastOp(log.sites[-1], log.stages[len(log.sites) - 1])
                if not (self._is_inside or self._is_alone) and (stop := self._at_watchpoint()):
                    self._is_inside = True
                    with contextlib.suppress(Closed, SystemExit):
                        self._pause(stop, last, is_before=False)
                    self._is_inside = False
            finally:
                self._turnstile.release()

    def before_op(self, op: Op) -> None:
        self._pass(op, is_before=True)

    def after_op(self, op: Op) -> None:
        self._pass(op, is_before=False)

    def close(self, *, is_forked: bool = False) -> None:
        self._is_over, self._stops = True, Stops(Order(), self._names)
        if self._channel is not None:
            self._channel.close(for_all=not is_forked)

    def _pass(self, op: Op, *, is_before: bool) -> None:
        with self._turnstile:
            if self._is_over or self._is_inside:  # A signal handler may run ops during a pause.
                return
            self._is_inside = True
            try:
                if not self._is_alone:
                    (self._before if is_before else self._after)(op)
            except Closed:
                self._is_alone, self._stops = True, Stops(Order(), self._names)
            finally:
                self._is_inside = False
            if self._is_alone:
                self._finish_injections(op, is_before)

    def _finish_injections(self, op: Op, is_before: bool) -> None:
        """The prompt has left. What it injected ahead of its op is still due, within this step."""
        injections = self._injections
        with self._recorder.lock:
            self._catch_up(op)
            if self._names.step != self._last_step:
                injections.end_step()
            injections.apply(op, is_before=is_before)
        while injections.notes:
            say(injections.notes.pop(0))
        if not injections.waiting:
            self._host.on_detach()

    def _before(self, op: Op) -> None:
        with self._recorder.lock:
            is_first = self._channel is None
            if not self._has_step_begun(op):
                return
            self._catch_up(op)
            step = self._names.step
            is_new_step, self._last_step = step > self._last_step and not is_first, step
        if is_first:
            self._meet(op)
        elif is_new_step:
            self._injections.end_step()
            self._last_site = None
            if stop := self._at_watchpoint() or self._stops.at_new_step():
                self._pause(stop, op, is_before=True, is_before_step=True)
        self._look_at_values(op, is_before=True)
        stop = self._at_watchpoint() or self._stops.before(op.site, op.stage, self._last_site)
        if stop := stop or self._requested():
            self._pause(stop, op, is_before=True)
        self._inject(op, is_before=True)
        self._last_site = op.site

    def _after(self, op: Op) -> None:
        if self._channel is None:
            return
        with self._recorder.lock:
            self._catch_up(op)
        self._inject(op, is_before=False)
        has_paused = self._look_at_values(op, is_before=False)
        if not has_paused and (stop := self._stops.after(self._node_of(op, False))):
            self._pause(stop, op, is_before=False)
        self._inject(op, is_before=False)  # what was given for its outputs during a pause

    def _has_step_begun(self, op: Op) -> bool:
        recorder = self._recorder
        if recorder.steps.is_training or op.is_differentiable:
            self._names.look_for_loop(tuple(frame for frame in op.site.stack if frame.is_user))
        is_in_loop = self._names.has_loop or recorder.timeline.loop_stack is not None
        self._has_begun |= is_in_loop or op.is_differentiable or op.stage >= Stage.BACKWARD
        self._has_begun = self._has_begun or self._names.is_in_straight_script(op.site.stack)
        return self._has_begun or self._host.is_attached_late

    def _catch_up(self, op: Op) -> None:
        steps, log = self._recorder.steps, self._recorder.log
        is_differentiable = op.is_differentiable or bool(log.differentiable)
        is_new = steps.looks_like_new_step(is_differentiable=is_differentiable)
        self._names.catch_up(steps.number - (not is_new), op.own_names())

    def _meet(self, op: Op) -> None:
        if (channel := self._call()) is None:
            raise Closed
        self._channel = channel
        is_late = self._host.is_attached_late
        log = self._names.log
        self._checked = log.serial, len(log.values) if is_late else self._names.values_in_setup
        self._pause(Stop("request" if is_late else "step"), op, True, is_before_step=not is_late)

    def _look_at_values(self, op: Op, *, is_before: bool) -> bool:
        """Pause at each new tensor that the order asks for. Says whether it did."""
        has_paused = False
        while stop := self._next_value_stop(op):
            self._pause(stop, op, is_before)
            has_paused = True
        return has_paused

    def _next_value_stop(self, op: Op) -> Stop | None:
        with self._recorder.lock:
            self._catch_up(op)
            log, (serial, done) = self._names.log, self._checked
            if self._stops.needs_summaries:
                self._host.read_summaries()
            for value in log.values[done if serial == log.serial else 0 : log.value_ends[-1]]:
                self._checked = log.serial, value.position + 1
                if stop := self._stops.at_value(value, functools.partial(self._read, op, value)):
                    return stop
        return None

    def _read(self, op: Op, value: Value) -> Array:
        array = (
            op.read(value)
            if value in op.at_hand
            else self._answers(op, True).leaf(self._names.log.serial, value.position)
        )
        if array is None:
            raise ValueUnavailable(f"{self._names.of(value)[0]} has no values to read.")
        return array

    def _inject(self, op: Op, *, is_before: bool) -> None:
        with self._recorder.lock:
            is_ok = self._injections.apply(op, is_before=is_before)
        if not is_ok:
            self._pause(Stop("injection"), op, is_before)

    def _at_watchpoint(self) -> Stop | None:
        halt, self._halt = self._halt, None
        return halt and Stop("watchpoint", halt.hit.tensor, halt=halt)

    def _requested(self) -> Stop | None:
        assert self._channel is not None
        while self._channel.has_message():
            message = self._channel.receive()
            if message.kind == "terminate":
                self._terminate()
            if message.kind == "pause":
                return Stop("request")
        return None

    def _pause(self, stop: Stop, op: Op, is_before: bool, is_before_step: bool = False) -> None:
        assert self._channel is not None
        flush_output()
        with self._recorder.lock:
            self._catch_up(op)
            notes, self._injections.notes = self._injections.notes, []
            pause = Pause(
                stop.reason,
                self._names.step,
                is_before,
                is_before_step,
                self._node_of(op, is_before),
                user_frame(op.site.stack) or user_frame(op.site.related),
                stop.tensor,
                stop.breakpoint,
                [*notes, *filter(None, [stop.note])],
                list(filters.OWN),
                stop.halt,
            )
        self._channel.send(Message("paused", pause.to_json()))
        answers = self._answers(op, is_before)
        while not self._obey(self._channel, answers):
            pass

    def _obey(self, channel: Channel, answers: Answers) -> bool:
        """Whether to go on."""
        message = channel.receive()
        if message.kind == "terminate":
            self._terminate()
        if message.kind == "pause":  # It crossed with a pause that came anyway.
            return False
        try:
            with self._recorder.lock:
                if message.kind == "resume":
                    self._stops = Stops(Order.from_json(message.fields), self._names)
                    reply = Message("resumed", {})
                else:
                    reply = answers.to(message)
        except UsageError as error:
            reply = Message("error", {"text": str(error)})
        channel.send(reply)
        return reply.kind == "resumed"

    def _answers(self, op: Op, is_before: bool) -> Answers:
        return Answers(self._recorder, self._host, self._names, self._injections, op, is_before)

    def _node_of(self, op: Op, is_before: bool) -> str:
        names = self._names
        if not is_before:
            nodes = range(len(names.stages) - 1, -1, -1)
            if (at := next((n for n in nodes if names.log.sites[n] is op.site), None)) is not None:
                return names.node(at)
        return names.coming(op.site, op.stage, op.is_differentiable)

    def _terminate(self) -> None:
        self._host.on_terminate()
        raise SystemExit(TERMINATED_STATUS)
