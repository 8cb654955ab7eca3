"""The life of one process under `tdbg run`: when its session starts, is saved and ends."""

from __future__ import annotations

import atexit
import os
import sys

from tdbg.errors import HARM_STATUS, Harm
from tdbg.imports import when_imported
from tdbg.launch.inside import texts, workers
from tdbg.launch.inside.ending import Ending
from tdbg.launch.inside.sigterm import LastAct
from tdbg.launch.inside.wrapping import wrap
from tdbg.launch.settings import Settings
from tdbg.supported import FRAMEWORKS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from tdbg.session.plan import Role
    from tdbg.session.session import Session

_process: _Process | None = None


def boot() -> None:
    """Prepare this process to be recorded, if it runs under `tdbg run`."""
    global _process
    settings = Settings.inherited()
    if settings is not None and _process is None:
        _process = _Process(settings)


def stay_out() -> None:
    """Start no session in this process: it is tdbg itself, called by a recorded program."""
    if _process is not None:
        _process.stop_waiting()


class _Process:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._path_at_start = list(sys.path)
        self._has_session = False
        self._last_act = LastAct(lambda: self._safely(self._on_sigterm), _when_idle)
        self._warned = False
        self._ended = False
        self._worker_error: BaseException | None = None
        self._exit_now = os._exit
        self._cancels: list[Callable[[], None]] = []
        self._ending = Ending()
        self._ending.watch()
        texts.watch()
        workers.watch(self._note_worker_error)
        atexit.register(self._on_exit)  # The first one registered runs last.
        wrap(os, "_exit", self._on_hard_exit)  # This is how forked children end.
        self._cancels = [
            when_imported(name, lambda: self._safely(self._record)) for name in FRAMEWORKS
        ]

    def stop_waiting(self) -> None:
        for cancel in self._cancels:
            cancel()

    @property
    def _is_main(self) -> bool:
        return os.getpid() == self._settings.main_pid

    def _record(self) -> None:
        from tdbg.analysis.collector import collector_paused

        self.stop_waiting()
        # Our imports would set off a full collection, which visits all the framework's objects.
        with collector_paused(defers=True):
            self._start_session()
        self._last_act.install()

    def _start_session(self) -> None:
        from pathlib import Path

        from tdbg.options import Options
        from tdbg.session import current
        from tdbg.session.plan import Plan

        # Python's own flags for a process that `multiprocessing` has started.
        is_helper = any(
            word == "--multiprocessing-fork" or word.startswith("from multiprocessing.forkserver ")
            for word in sys.orig_argv
        )
        role: Role = "main" if self._is_main else "helper" if is_helper else "child"
        options = Options.from_json(self._settings.options_json)
        folder = Path(self._settings.folder)
        last_act = self._last_act
        current.start(
            Plan(folder, options, role, "helper", last_act.arm, last_act.act_even_if_stuck)
        )
        self._has_session = True

    def _note_worker_error(self, error: BaseException) -> None:
        self._worker_error = error

    def _on_sigterm(self) -> None:
        if (session := _session()) is not None:
            session.save("finished" if workers.is_idle_in_pool() else "interrupted")
        if self._owes_harm_status():
            self._exit_now(HARM_STATUS)

    def _on_exit(self) -> None:
        self._wind_up(self._exit)

    def _exit(self) -> None:
        from tdbg.launch.inside import status

        error = self._ending.error()
        self._safely(lambda: self._finish(self._worker_error or error))
        if self._owes_harm_status():
            status.exit_with(HARM_STATUS)
        elif type(error) is KeyboardInterrupt:
            status.keep_death_by_sigint()

    def _on_hard_exit(self, exit_now: Callable[[int], None], status: int) -> None:
        def finish() -> None:
            error = SystemExit(status) if status else None
            self._safely(lambda: self._finish(self._worker_error or error))
            if self._owes_harm_status():
                exit_now(HARM_STATUS)

        try:
            self._wind_up(finish)
        finally:
            exit_now(status)

    def _wind_up(self, action: Callable[[], None]) -> None:
        """Run `action` as the process ends, unless it is a child that never had a session."""
        program_path = sys.path
        try:
            if not self._ended and (self._has_session or self._is_main):
                self._ended = True
                if not self._has_session:
                    # Our imports are all still to come, and must not run the program's copy.py.
                    sys.path = self._path_at_start
                self._safely(lambda: _without_interrupts(action))
        finally:
            sys.path = program_path
            # These hold the program's frames, and so any files that it has left to be flushed.
            self._worker_error = None
            self._ending.forget()

    def _finish(self, error: BaseException | None) -> None:
        self.stop_waiting()
        failed = error is not None and not isinstance(error, (SystemExit, Harm))
        if not self._has_session and failed and not self._warned:
            self._start_session()  # So that the recording says how the program ended.
        is_told = self._warned or isinstance(error, Harm)
        if (session := _session()) is not None:
            try:
                session.finish(error)
            except (Harm, KeyboardInterrupt, SystemExit):  # The last two cut its saving short.
                is_told = True
            is_told |= session.has_had_last_word
        if self._is_main:
            from pathlib import Path

            from tdbg.session import closing

            closing.close(Path(self._settings.folder), quietly=is_told)

    def _owes_harm_status(self) -> bool:
        from pathlib import Path

        from tdbg.recording.folder import harm_found, was_stopped

        if not self._is_main:
            return False
        current = sys.modules.get("tdbg.session.current")
        path = Path(self._settings.folder)
        return bool(current and current.owes_status()) or harm_found(path) or was_stopped(path)

    def _safely(self, action: Callable[[], None]) -> None:
        """A failure of ours costs the program one warning, and nothing else."""
        try:
            action()
        except Exception as error:
            if not self._warned:
                self._warned = True
                from tdbg.notices import say

                say(f"{sys.executable} runs unrecorded: {type(error).__name__}: {error}")


def _without_interrupts(action: Callable[[], None]) -> None:
    """The process is ending, so a signal that asks for that must not replace its status."""
    import contextlib

    from tdbg.session import interrupts

    with contextlib.suppress(KeyboardInterrupt, SystemExit), interrupts.held():
        action()


def _session() -> Session | None:
    current = sys.modules.get("tdbg.session.current")  # It is slow to import, and may fail to.
    return current.session() if current else None


def _when_idle(action: Callable[[], None]) -> None:
    if (session := _session()) is None:
        action()
    else:
        session.when_idle(action)
