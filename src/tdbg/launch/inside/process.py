"""The life of one process under `tdbg run`: when its session starts, is saved and ends."""

from __future__ import annotations

import atexit
import os
import sys

from tdbg.errors import Harm
from tdbg.imports import when_imported
from tdbg.launch import HARM_STATUS
from tdbg.launch.inside import workers
from tdbg.launch.inside.ending import Ending
from tdbg.launch.inside.sigterm import LastAct
from tdbg.launch.inside.wrapping import wrap
from tdbg.launch.settings import Settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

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
        self._session: Any = None
        self._warned = False
        self._ended = False
        self._worker_error: BaseException | None = None
        self._exit_now = os._exit
        self._ending = Ending()
        self._ending.watch()
        workers.watch(self._note_worker_error)
        atexit.register(self._on_exit)  # The first one registered runs last.
        wrap(os, "_exit", self._on_hard_exit)  # This is how forked children end.
        self.stop_waiting = when_imported("torch", lambda: self._safely(self._record_torch))

    @property
    def _is_main(self) -> bool:
        return os.getpid() == self._settings.main_pid

    def _record_torch(self) -> None:
        self._start_session()
        self._session.attach("torch")
        LastAct(lambda: self._safely(self._on_sigterm)).install()

    def _start_session(self) -> None:
        from pathlib import Path

        from tdbg import session
        from tdbg.options import Options

        options = Options.from_json(self._settings.options_json)
        session.start(Path(self._settings.folder), options, main=self._is_main)
        self._session = session

    def _note_worker_error(self, error: BaseException) -> None:
        self._worker_error = error

    def _on_sigterm(self) -> None:
        self._session.save()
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
            if not self._ended and (self._session is not None or self._is_main):
                self._ended = True
                if self._session is None:
                    # Our imports are all still to come, and must not run the program's copy.py.
                    sys.path = self._path_at_start
                self._safely(action)
        finally:
            sys.path = program_path
            # These hold the program's frames, and so any files that it has left to be flushed.
            self._worker_error = None
            self._ending.forget()

    def _finish(self, error: BaseException | None) -> None:
        self.stop_waiting()
        failed = error is not None and not isinstance(error, (SystemExit, Harm))
        if self._session is None and failed and not self._warned:
            self._start_session()  # So that the recording says how the program ended.
        if self._session is not None:
            self._session.finish(error)
        if self._is_main and not failed and not self._warned:
            from pathlib import Path

            from tdbg.launch.outcome import say_if_empty

            say_if_empty(Path(self._settings.folder))

    def _owes_harm_status(self) -> bool:
        from pathlib import Path

        from tdbg.recording.folder import harm_found

        return self._is_main and harm_found(Path(self._settings.folder))

    def _safely(self, action: Callable[[], None]) -> None:
        """A failure of ours costs the program one warning, and nothing else."""
        try:
            action()
        except Exception as error:
            if not self._warned:
                self._warned = True
                from tdbg.notices import say

                say(f"{sys.executable} runs unrecorded: {type(error).__name__}: {error}")
