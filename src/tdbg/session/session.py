"""The life of one process's recording: from the framework's import to its end, harm or a bug."""

from __future__ import annotations

import _thread
import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from tdbg.capture.clock import CLOCK
from tdbg.errors import Harm, Stopped, Unsupported
from tdbg.model.hits import Halt
from tdbg.model.outcome import Concern, Failure, Harmed
from tdbg.notices import say
from tdbg.recording import folder, signals
from tdbg.recording.status import Ending
from tdbg.session import aftermath, interrupts, telling
from tdbg.session.assembly import Assembly
from tdbg.session.plan import Plan
from tdbg.session.ranks import reporting
from tdbg.session.writer import Writer

if TYPE_CHECKING:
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
        self._assembly = Assembly(plan, self)
        self._crew = crew = self._assembly.crew
        self._sink, self._status, self._steering = crew.sink, crew.sink.status, crew.steering
        self._early_lock = threading.RLock()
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
                self._assembly.attach(framework, is_late=is_late)
            except Unsupported as reason:
                say(f"{reason}, so its ops are not recorded.")

    def open_part(self) -> Writer | None:
        """Give the process its part of the recording, unless it has one or is to have none."""
        crew = self._crew
        if crew.writer is None and not self.is_over:
            if self.plan.role == "bystander":
                self._stop()
                return None
            self._assembly.open_part()
        if self._is_in_job and crew.member is None and crew.writer and not self.is_over:
            self._assembly.join_job(crew.writer)
        return crew.writer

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
                self._assembly.watcher().add(watchpoints)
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
                with self._saving(), self._guard(), self._locked_patiently() as is_locked:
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
            self.open_part()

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
            self.open_part()

    def on_training(self) -> None:
        if self._claim(self, True):
            self._status.threads = self._crew.attached.threads()
            self.open_part()
            self._steering.on_training()

    def wants_every_op(self, step: int, *, unasked_too: bool) -> bool:
        return self._assembly.attention.wants_every_op(step, unasked_too=unasked_too)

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
        recording, saving = self.plan.recording, aftermath.HarmSaving(self._sink, harm)
        with self._saving(f"a harmful NaN or Inf was found in step {harm.step}"):
            self._crew.save_harm(saving, self.open_part, stops=stops)
            if stops:
                self._stop()
                self.leave()
            summary = telling.tell_of_harm(recording, saving, self._crew.job, stops=stops)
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
        with self._saving(f"watchpoint {halt.watchpoint} has stopped the program"):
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
        with self._saving(), self._guard():
            self._crew.save_for_job()
        self._stop()
        self.leave()
        recording = self.plan.recording
        reporting.wait_for_report(recording, self._crew.job)
        kind = Harm if folder.harm_found(recording) else Stopped
        raise kind(
            f"another rank has stopped the job. See `tdbg report {folder.shown(recording)}`."
        )

    @property
    def _lock(self) -> threading.RLock:
        engine = self._crew.engine
        return self._early_lock if engine is None else engine.recorder.lock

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
        lock = self._lock
        is_locked = lock.acquire(timeout=_PATIENCE_SECONDS)
        try:
            yield is_locked
        finally:
            if is_locked:
                lock.release()

    @contextlib.contextmanager
    def _saving(self, news: str = "") -> Iterator[None]:
        """A signal waits for it. If a second one cuts it short, the user still gets the `news`."""
        with interrupts.held():
            try:
                yield
            except (KeyboardInterrupt, SystemExit):
                if not self.is_over:
                    self._status.ending = "abandoned"
                    self._status.reason = "its saving was interrupted"
                    say(f"{news}{', but ' * bool(news)}the recording was not saved in full.")
                    self._stop()
                raise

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
