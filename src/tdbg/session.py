"""One process's recording: wires a framework's capture to the files, and to the report.

The launcher and `tdbg.record` both work through the functions at the end.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import platform
import shutil
import socket
import sys
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tdbg import aftermath
from tdbg.errors import Harm
from tdbg.model.outcome import Concern, Failure, Harmed
from tdbg.notices import say
from tdbg.options import Options
from tdbg.recording.status import Ending, Status
from tdbg.sinks.file import FileSink
from tdbg.version import VERSION

_OPEN_BLOCK_SECONDS = 0.5  # from which age on the block in progress is written too


class Session:
    def __init__(self, recording: Path, options: Options, *, main: bool, is_helper: bool) -> None:
        """A helper process is recorded only if it turns out to run a model."""
        self.recording, self.options, self.main = recording, options, main
        self.engine: Any = None
        self.is_over = False
        self._is_helper = is_helper
        self._mailbox = recording / "workers"
        self._last_written = (-1, 0)
        self._threads = 0
        ranks = max(_number_from_environment("WORLD_SIZE"), 1)
        self._status = Status(
            host=socket.gethostname(),
            pid=os.getpid(),
            rank=_number_from_environment("RANK"),
            versions={"tdbg": VERSION, "python": platform.python_version()},
            max_disk=options.max_disk // ranks,
            max_memory=options.max_memory,
            keep_going=options.keep_going,
        )
        self._sink = FileSink(recording, self._status)

    def attach(self, framework: str, *, is_late: bool = False) -> None:
        if self.engine is not None or self.is_over:
            return
        with self._guard():
            module = importlib.import_module(f"tdbg.frameworks.{framework}.engine")
            self.engine = module.Engine(self._sink, self, self.options.max_memory, self._mailbox)
            self._status.framework, self._status.versions[framework] = (
                framework,
                self.engine.version,
            )
            self.engine.install(is_late=is_late)

    def end_step(self) -> None:
        if self.engine is not None:
            recorder = self.engine.recorder
            self.engine.hooks.safely(lambda: recorder.end_step(recorder.stacks.here()))

    def save(self) -> None:
        """Write everything now, as the process may be about to be killed."""
        if self._sink.files is not None and not self.is_over:
            with self._guard(), self.engine.recorder.lock:
                self._save_with_values()

    def finish(self, error: BaseException | None, *, quietly: bool = False) -> None:
        """Raises `Harm` if the end of the program, or its exception, shows one."""
        if self.is_over:
            return
        ending = _ending(error)
        with self._guard():
            if self.engine is not None:
                self.engine.hooks.safely(self._close_log, error, ending)
            elif ending == "failed":
                self._status.failure = Failure(type(error).__name__, str(error), (), 0)
            if not self.is_over and (
                self._sink.files is not None or (self.main and ending == "failed")
            ):
                self._status.ending = ending
                self._sink.open(self._tick)
                self._save_with_values()
                if not quietly:
                    aftermath.say_how_it_ended(self.recording, self._status)
        self.stop()
        if self.main:
            shutil.rmtree(self._mailbox, ignore_errors=True)

    def stop(self) -> None:
        """Leave the program alone from now on."""
        self.is_over = True
        self._sink.close()
        if self.engine is not None:
            self.engine.hooks.remove()
            self.engine.recorder.keeper.release()

    def on_first_op(self) -> None:
        if not self._is_helper:
            self._sink.open(self._tick)

    def on_training(self) -> None:
        self._threads = self.engine.threads()
        self._sink.open(self._tick)

    def on_loader_worker(self) -> None:
        self.stop()

    def on_bug(self, error: Exception) -> None:
        if self.is_over:
            return
        # Another thread may be in the midst of an op, so its memory is not released from here.
        self.is_over = True
        self._sink.close()
        if self.engine is not None:
            self.engine.hooks.is_active = False
        self._status.ending, self._status.reason = "abandoned", _reason(error)
        say(f"recording stopped, and the program goes on: {self._status.reason}.")
        if os.environ.get("TDBG_DEBUG"):
            traceback.print_exception(error)
        with contextlib.suppress(Exception):
            self._sink.flush_status()
        with contextlib.suppress(Exception), self.engine.recorder.lock:
            self.engine.recorder.keeper.release()

    def on_concern(self, concern: Concern) -> None:
        files = self._sink.open(self._tick)
        with self._sink.lock:
            self._flush()
            leaves = self.engine.recorder.timeline.leaves(with_pinned=True)
            self._status.findings += aftermath.make_finding(files, concern, leaves)

    def on_harm(self, harm: Harmed) -> None:
        timeline, files = self.engine.recorder.timeline, self._sink.open(self._tick)
        with self._sink.lock:
            timeline.store_history(harm.step, timeline.history)
            if not self.options.keep_going:
                self._status.ending = "harmed"
            self._flush(with_open_block=True, is_needed=True)
            leaves = timeline.leaves(with_pinned=True)
            self._status.over_disk |= not aftermath.store_harm(files, harm, leaves)
            self._sink.flush_status()
            if not self.options.keep_going:
                self.stop()
        summary = aftermath.print_report(self.recording)
        if not self.options.keep_going:
            raise Harm(summary)

    @contextlib.contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.on_bug(error)

    def _tick(self) -> None:
        with self._guard():
            if self.engine is not None:
                age = time.monotonic() - self.engine.recorder.log.started
                self._flush(with_open_block=age > _OPEN_BLOCK_SECONDS)

    def _flush(self, *, with_open_block: bool = False, is_needed: bool = False) -> None:
        block = None
        if self.engine is not None:
            recorder = self.engine.recorder
            with recorder.lock:
                timeline, log = recorder.timeline, recorder.log
                if with_open_block and (
                    is_needed or self._last_written != (log.serial, len(log.sites))
                ):
                    block, self._last_written = timeline.snapshot(), (log.serial, len(log.sites))
                self._status.steps = timeline.step_count
                self._status.first_serial = timeline.first_serial
                self._status.over_memory = recorder.keeper.fell_short
                self._status.threads = self._threads
        with self._sink.lock:
            if not self.is_over:
                self._sink.flush(block, is_needed=is_needed)

    def _close_log(self, error: BaseException | None, ending: Ending) -> None:
        if error is not None and ending == "failed":
            self._status.failure = self.engine.explain(error)
        elif ending == "finished":
            self.engine.recorder.program_ended()
        self.engine.hooks.is_active = False

    def _save_with_values(self) -> None:
        leaves = []
        if self.engine is not None:
            self.engine.recorder.settle_quietly()
            leaves = self.engine.recorder.timeline.leaves(with_pinned=False)
        self._flush(with_open_block=True, is_needed=True)
        with self._sink.lock:
            for block in leaves if self._sink.files is not None else ():
                self._status.over_disk |= not self._sink.files.add_values(block)
            self._sink.flush_status()


def _number_from_environment(name: str) -> int:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else 0


def _ending(error: BaseException | None) -> Ending:
    if error is None or (isinstance(error, SystemExit) and error.code in (None, 0)):
        return "finished"
    return "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"


def _reason(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"it cannot be written ({error.strerror})"
    return f"a bug in tdbg ({type(error).__name__}: {error}); TDBG_DEBUG=1 shows where"


_current: Session | None = None


def current() -> Session | None:
    return None if _current is None or _current.is_over else _current


def start(folder: Path, options: Options, *, main: bool) -> None:
    global _current
    _current = Session(
        folder, options, main=main, is_helper="--multiprocessing-fork" in sys.orig_argv
    )


def attach(framework: str, *, is_late: bool = False) -> None:
    if _current is not None:
        _current.attach(framework, is_late=is_late)


def save() -> None:
    if _current is not None:
        _current.save()


def finish(error: BaseException | None, *, may_raise: bool = False) -> None:
    if _current is not None:
        with contextlib.suppress(*([] if may_raise else [Harm])):
            _current.finish(error)


def _restart_after_fork() -> None:
    global _current
    if (old := current()) is None:
        return
    # The parent's locks may be held by threads that are gone, so nothing here may take one.
    old.is_over = True
    _current = Session(old.recording, old.options, main=False, is_helper=True)
    if old.engine is not None:
        old.engine.hooks.remove()
        _current.attach(old.engine.name)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_restart_after_fork)
