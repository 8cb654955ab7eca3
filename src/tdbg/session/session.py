"""The life of one process's recording: from the framework's import to its end, harm or a bug."""

from __future__ import annotations

import _thread
import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from tdbg.capture.clock import CLOCK
from tdbg.capture.light import Light
from tdbg.errors import EngineUnavailable, Harm, Stopped, Unsupported
from tdbg.model.columns import Columns, Leaves
from tdbg.model.hits import Halt
from tdbg.model.outcome import Concern, Failure, Harmed
from tdbg.notices import say
from tdbg.recording import folder, signals
from tdbg.recording.status import Ending
from tdbg.session import aftermath, catching_up, engine, telling
from tdbg.session.crew import Crew
from tdbg.session.debugging.steering import Steering
from tdbg.session.findings import Findings
from tdbg.session.plan import Plan
from tdbg.session.ranks import reporting
from tdbg.session.tap import Tap
from tdbg.session.writer import Writer
from tdbg.sinks.file import FileSink

if TYPE_CHECKING:
    from tdbg.session.watching.watcher import Watcher
    from tdbg.watching.watchpoint import Watchpoint

_PATIENCE_SECONDS = 20  # A process that is told to end must not wait for ever on a stuck thread.


class Session:
    """The recorder calls the `on_` methods, and holds its lock for all but `on_bug`."""

    def __init__(self, plan: Plan, claim: Callable[[Session, bool], bool]) -> None:
        """`claim` says whether it may have the process's part. It is told if a model has run."""
        self.plan, self._claim = plan, claim
        self.framework = ""
        self.on_leave: Callable[[], None] = lambda: None
        self.is_over = False
        self.owes_status = False  # It has found harm, or a watchpoint has stopped it.
        self._status = plan.new_status()
        self._sink = FileSink(plan.recording, self._status, plan.options.max_disk)
        self._lock = threading.RLock()  # gives way to the recorder's
        self._steering = Steering(plan.recording, self._status.rank, self._watching)
        self._tap = Tap(self._sink, self._steering, range(*plan.options.steps), self._leaves_of)
        findings = Findings(plan.recording, self._sink, plan.options.silence, self._open)
        self._crew = Crew(self._sink, self._steering, findings)
        self._why_python = ""
        self._is_in_job = False

    @property
    def has_had_last_word(self) -> bool:
        """Whether it ended early, with a report or a warning."""
        has_obeyed = self._status.exchange is not None and self._status.exchange.obeyed
        return has_obeyed or self._status.ending in ("harmed", "stopped", "abandoned")

    @property
    def has_part(self) -> bool:
        return self._crew.writer is not None and not self.is_over

    def attach(self, framework: str, *, is_late: bool) -> None:
        """`is_late` says that the program may have used the framework already."""
        self.framework = framework
        with self._guard():
            try:
                self._attach(is_late)
            except Unsupported as reason:
                say(f"{reason}, so its ops are not recorded.")

    def withdraw(self) -> None:
        """Another framework's session has the process's part, or is about to."""
        self.is_over = True
        if self._crew.dumper is not None:
            self._crew.dumper.close(is_hurried=True)  # It may be writing into the part.
        self._sink.discard()
        self._stop()

    def end_step(self) -> None:
        if self._crew.engine is not None:
            recorder = self._crew.engine.recorder
            with self._guard(), CLOCK, self._lock:
                if not self.is_over:
                    recorder.end_step(recorder.stacks.here())

    def watch(self, watchpoints: list[Watchpoint]) -> None:
        with self._lock:
            if self._crew.engine is not None:
                self._watching().add(watchpoints)
            self.plan.watchpoints.extend(w for w in watchpoints if w not in self.plan.watchpoints)

    def when_idle(self, action: Callable[[], None]) -> None:
        """Run a signal handler's work, but not in the midst of the code of ours it interrupted."""

        def run() -> None:
            with self._locked_patiently():
                action()

        if self._lock._is_owned():  # type: ignore[attr-defined]
            _thread.start_new_thread(run, ())
        else:
            run()

    def save(self, ending: Ending) -> None:
        """Write everything now, as the process is about to be killed. Needs `when_idle`."""
        if (
            self._crew.writer is not None
            and not self.is_over
            and self._lock.acquire(blocking=False)
        ):
            try:
                with self._guard():
                    self._status.ending = ending
                    self._crew.save_before_death()
            finally:
                self._lock.release()

    def finish(self, error: BaseException | None) -> None:
        """Raises `Harm` if the end of the program, or its exception, shows one."""
        try:
            if not self.is_over:
                with self._guard(), self._locked_patiently() as is_locked:
                    if is_locked and not self.is_over:
                        self._finish(error)
        finally:
            self.leave()

    def leave(self) -> None:
        """Take the hooks out. It takes no lock, as after a fork their holders may be gone."""
        crew = self._crew
        self.is_over = True
        self.on_leave()
        if crew.member is not None:
            crew.member.leave()
        self._steering.on_detach()
        if crew.engine is not None:
            crew.engine.hooks.remove()

    def on_first_op(self) -> None:
        if self.plan.role in ("main", "child") and self._claim(self, False):
            self._open()

    def on_join(self, rank: int, size: int, is_own_doing: bool) -> None:
        """The process is a rank of a job, which its environment need not have said."""
        status = self._status
        status.rank, status.world_size, self._is_in_job = rank, size, size > 1
        self._steering.set_rank(rank)
        if self._crew.writer is None:
            status.max_disk = self.plan.options.max_disk // size
        if self._crew.writer is not None or (
            is_own_doing and size > 1 and self._claim(self, False)
        ):
            self._open()

    def on_training(self) -> None:
        if self._claim(self, True):
            self._status.threads = self._crew.attached.threads()
            self._open()
            self._steering.on_training()

    def wants_every_op(self, step: int, *, unasked_too: bool) -> bool:
        options = self.plan.options
        is_hashed_in_full = options.hash and not (options.light or range(*options.steps))
        if self._crew.dumper is not None or is_hashed_in_full:
            return True
        is_for_findings = unasked_too and not self.plan.options.light
        return self._is_asked_for(step) or (
            is_for_findings and self._crew.findings.wants_look(step)
        )

    def on_loader_worker(self) -> None:
        with self._lock:
            self._stop()
        self.leave()

    def on_bug(self, error: Exception) -> None:
        if self.is_over:  # Before the lock too, which after a fork may never be free.
            return
        with self._lock:
            if self.is_over:
                return
            self._status.ending, self._status.reason = "abandoned", telling.reason(error)
            say(f"recording stopped, and the program goes on: {self._status.reason}.")
            telling.show_where(error)
            with contextlib.suppress(Exception):
                self._crew.dump_the_rest()  # A full disk is no reason to keep it from a server.
            self._stop()

    def on_concern(self, concern: Concern) -> None:
        self._crew.findings.on_concern(concern)

    def on_harm(self, harm: Harmed) -> None:
        """Whatever fails from here on, the user is told, and the program is stopped."""
        if self.plan.role == "bystander" or not self._claim(self, True):
            return
        self.owes_status = True
        stops = not self.plan.options.keep_going
        saving = aftermath.HarmSaving(self._sink, harm)
        self._crew.save_harm(saving, self._open, stops=stops)
        if stops:
            self._stop()
            self.leave()
        summary = telling.tell_of_harm(self.plan.recording, saving, self._crew.job, stops=stops)
        if stops:
            raise Harm(summary)

    def pause_at(self, halt: Halt) -> bool:
        return self._steering.pause_at(halt)

    def stop_at(self, halt: Halt) -> None:
        """As on harm, the program is stopped whatever else fails."""
        if self.is_over or self._crew.writer is None:
            return
        self.owes_status, self._status.ending = True, "stopped"
        error: Exception | None = None
        try:
            self._crew.save_halt(halt)
        except Exception as failure:
            error = failure
        self._stop()
        self.leave()
        raise Stopped(telling.tell_of_halt(self.plan.recording, halt, error, self._crew.job))

    def stop_with_job(self) -> None:
        """Another rank has found harm, or has stopped at a watchpoint."""
        assert self._crew.job is not None
        self.owes_status, self._status.ending = True, "interrupted"
        with self._guard():
            self._crew.save_for_job()
        self._stop()
        self.leave()
        recording = self.plan.recording
        reporting.wait_for_report(recording, self._crew.job)
        kind = Harm if folder.harm_found(recording) else Stopped
        raise kind(
            f"another rank has stopped the job. See `tdbg report {folder.shown(recording)}`."
        )

    def _leaves_of(self, serial: int) -> Leaves:
        return self._crew.attached.recorder.keeper.leaves(serial)

    def _watching(self) -> Watcher:
        crew = self._crew
        if crew.watcher is None:
            from tdbg.session.watching.watcher import Watcher

            recorder = crew.attached.recorder
            crew.watcher = Watcher(recorder, self._sink, self)
            recorder.judging.checkpoints = self._tap.watcher = crew.watcher
        return crew.watcher

    def _may_be_light(self, step: int) -> bool:
        return not (self._is_asked_for(step) or self._crew.findings.wants_summaries(step))

    def _is_asked_for(self, step: int) -> bool:
        return (
            step in range(*self.plan.options.steps)
            or self._steering.has_prompt
            or (self._crew.watcher is not None and self._crew.watcher.wants_summaries)
        )

    def _replay(self, blocks: Sequence[Columns], is_alarmed: bool) -> list[dict[int, bytes]]:
        keeper = self._crew.attached.recorder.keeper
        return catching_up.replay(
            blocks, keeper, self._sink, self._crew.writer, is_alarmed=is_alarmed
        )

    def _on_progress(self, is_routine: bool) -> None:
        if self._crew.watcher is not None:
            self._crew.watcher.write(is_routine)

    def _attach(self, is_late: bool) -> None:
        crew = self._crew
        mailbox = folder.mailbox(self.plan.recording)
        native, memory = self._native_observer(is_late), self._status.max_memory
        loaded = engine.load(self.framework, self._tap, self, memory, mailbox, native)
        self._status.engine = "python" if native is None else "native"
        crew.engine, self._lock = loaded, loaded.recorder.lock
        self._status.framework = self.framework
        self._status.versions[self.framework] = loaded.version
        crew.findings.attach(loaded.recorder)
        is_light = self.plan.options.light or bool(range(*self.plan.options.steps))
        self._status.is_light = is_light and loaded.has_light_mode
        if self._status.is_light:
            loaded.recorder.judging.light = Light(self._may_be_light, self._replay)
        if self.plan.options.watch or self.plan.watchpoints:
            self._watching().begin(self.plan.options.watch, self.plan.watchpoints)
        if self.plan.options.dump and self.plan.role != "bystander":
            from tdbg.session.dumping.dumper import Dumper

            crew.dumper = Dumper(loaded.recorder, self._sink, self.plan.options.dump)
            self._tap.dumper = crew.dumper
        loaded.recorder.ledger.on_join = self.on_join
        if self.plan.options.hash and self.plan.role != "bystander":
            self._tap.hash_tensors(loaded.recorder)
        loaded.install(is_late=is_late)

    def _native_observer(self, is_late: bool) -> object:
        is_demanded = self.plan.options.engine == "native"
        try:
            if self.plan.options.engine != "python":
                return engine.native_observer(
                    self.framework, is_late=is_late, is_demanded=is_demanded
                )
        except EngineUnavailable as reason:
            self._why_python = str(reason)
        return None

    def _open(self) -> Writer | None:
        crew = self._crew
        if crew.writer is None and not self.is_over:
            if self.plan.role == "bystander":
                self._stop()
                return None
            self._sink.open()
            if self._why_python and not self._status.rank:
                telling.tell_of_python_engine(self._why_python)
            crew.writer = Writer(
                crew.attached.recorder,
                self._sink,
                self.on_bug,
                self._steering.look_for_prompt,
                self._on_progress,
            )
            self._steering.begin(crew.attached, crew.writer.write_progress)
            crew.writer.start()
            if crew.dumper is not None:
                crew.dumper.open()
            self.plan.on_open()
        if self._is_in_job and crew.member is None and crew.writer and not self.is_over:
            from tdbg.session.ranks.member import Member

            recorder = crew.attached.recorder
            crew.member = Member(self, self.plan.recording, recorder, self._sink, crew.writer)
            crew.member.start(crew.attached.folder)
            self.plan.on_join()
        return crew.writer

    def _finish(self, error: BaseException | None) -> None:
        crew = self._crew
        ending = "interrupted" if self._steering.is_terminated else _ending(error)
        if ending != "interrupted":
            crew.pause_for_last_hits()
        if crew.member is not None and ending != "finished" and crew.member.end(error):
            # Its peer is gone, which is no failure of its own.
            if self.has_had_last_word:
                self.stop_with_job()
        elif error is not None and ending == "failed":
            self._status.failure = (
                Failure(type(error).__name__, str(error), (), 0)
                if crew.engine is None
                else crew.engine.explain(error)
            )
        elif crew.engine is not None and ending == "finished":
            crew.engine.before_the_end()
            crew.engine.recorder.program_ended()
            if crew.watcher is not None and not self.is_over:
                crew.watcher.conclude()
                crew.watcher.act()
        if self.is_over:
            return
        if crew.engine is not None:
            crew.engine.hooks.stop()  # Reading values from a device runs ops.
        if crew.member is not None and ending == "finished":
            crew.member.end(is_well=True)
        self._status.ending = ending
        follows_from_stop = ending == "failed" and signals.stopped_jobs(self.plan.recording)
        if crew.writer is not None:
            crew.save_all()
        elif self.plan.role == "main" and ending == "failed" and not follows_from_stop:
            self._sink.open()
        self._stop()

    def _stop(self) -> None:
        self.is_over = True
        self._crew.stop()

    @contextlib.contextmanager
    def _locked_patiently(self) -> Iterator[bool]:
        is_locked = self._lock.acquire(timeout=_PATIENCE_SECONDS)
        try:
            yield is_locked
        finally:
            if is_locked:
                self._lock.release()

    @contextlib.contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.on_bug(error)


def _ending(error: BaseException | None) -> Ending:
    if error is None or (isinstance(error, SystemExit) and error.code in (None, 0)):
        return "finished"
    return "interrupted" if isinstance(error, KeyboardInterrupt | Harm) else "failed"
