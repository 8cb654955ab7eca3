"""The process that a prompt steers: one that `tdbg debug` starts, or one that is running."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from tdbg.control.output import Output
from tdbg.errors import UsageError
from tdbg.recording import folder, status

_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_TICK = 0.05  # seconds


class Child:
    """It outlives us, so that a prompt which dies does not take the training with it."""

    is_child = True

    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        *,
        shares_input: bool,
        output: Output | None,
    ) -> None:
        """One that does not share our input gets none, and no Ctrl-C from the terminal either."""
        self._output, self._is_apart = output, not shares_input
        stream = None if output is None else output.file
        self._process = subprocess.Popen(
            command,
            env={**environment, **({} if output is None else {"PYTHONUNBUFFERED": "1"})},
            stdin=None if shares_input else subprocess.DEVNULL,
            stdout=stream,
            stderr=stream,
            close_fds=False,
            start_new_session=self._is_apart,
        )
        if shares_input:  # With no prompt to leave, whoever ends us means the program.
            signal.signal(signal.SIGTERM, self._pass_on)

    @property
    def exit_status(self) -> int | None:
        return self._process.poll()

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def send_signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            if not self.has_ended():
                (os.killpg if self._is_apart else os.kill)(self._process.pid, number)

    def wait(self) -> int:
        """To its end. Signals are passed on, and so is what it has printed and prints."""
        for number in _PASSED_ON:
            signal.signal(number, self._pass_on)
        while self._output is not None:
            has_ended = self.has_ended()
            with contextlib.suppress(OSError):
                self._output.pass_on(sys.stdout.buffer)
            if has_ended:
                break
            time.sleep(_TICK)
        return self._process.wait()

    def _pass_on(self, number: int, frame: object) -> None:
        """The terminal's own signals have reached a child of our group already."""
        if self._is_apart or number not in (signal.SIGINT, signal.SIGQUIT):
            self.send_signal(number)


class Attached:
    is_child = False
    exit_status = None

    def __init__(self, recording: Path, rank: int) -> None:
        """Raises a UsageError that says why no program can be attached to."""
        name = folder.shown(recording)
        if recording.stat().st_uid != os.geteuid():
            raise UsageError(f"{name} is another user's. Only the same user can attach.")
        paths = (part / folder.STATUS for part in folder.parts(recording))
        known = [status.read_status(path) for path in paths if path.exists()]
        running = [each for each in known if each.ending == "running" and each.rank == rank]
        here = [each.pid for each in running if each.host == socket.gethostname()]
        self._pids = [pid for pid in here if pid > 0 and _is_alive(pid)]
        if self._pids:
            return
        if running and not here:
            raise UsageError(
                f"the program that writes {name} runs on {running[0].host}. Attach there."
            )
        if not known:
            raise UsageError(f"the program that writes {name} has run no op yet, or has ended.")
        if all(each.rank != rank for each in known):
            raise UsageError(f"{name} has no rank {rank}.")
        raise UsageError(f"the program that wrote {name} has ended. Use `tdbg open {name}`.")

    def has_ended(self) -> bool:
        return not any(map(_is_alive, self._pids))

    def send_signal(self, number: int) -> None:
        for pid in self._pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    with contextlib.suppress(OSError):  # One that its parent has not waited for yet.
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return True
