"""Make a recording's folder and run a program that records into it."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from tdbg.errors import HARM_STATUS, UsageError
from tdbg.launch import child
from tdbg.launch.programs import Program
from tdbg.launch.settings import Settings
from tdbg.notices import say
from tdbg.options import Options
from tdbg.recording import folder, founding
from tdbg.session import closing


def run(program: Program, out: str | None, options: Options) -> int:
    """Run the program and return the exit status. A Python program replaces this process."""
    with prepared(program, out, options) as (recording, environment):
        if program.is_python:
            os.execve(sys.executable, program.command, environment)
        returncode = child.run(program.command, environment)
    return exit_status(recording, returncode)


@contextlib.contextmanager
def prepared(
    program: Program, out: str | None, options: Options
) -> Iterator[tuple[Path | None, dict[str, str]]]:
    """A new recording, and the environment that leads to it. It is undone if the start fails."""
    environment = _environment_as_given()
    out_existed = out is not None and os.path.isdir(out)
    recording = _create(out, program)
    if recording is not None:
        environment |= Settings(str(recording), options.to_json(), os.getpid()).variables()
    try:
        yield recording, environment
    except (OSError, UsageError) as error:
        if recording is not None:
            founding.discard(recording, keep_folder=out_existed)
        if isinstance(error, UsageError):
            raise
        raise UsageError(
            f"cannot run {program.command[0]}: {error.strerror}. If it is a script, check its "
            "#! line."
        ) from None


def exit_status(recording: Path | None, returncode: int) -> int:
    """Once a child has ended: say the last word on the recording, and give the status."""
    if recording is not None:
        closing.close(recording, quietly=returncode < 0 and not folder.parts(recording))
        if folder.harm_found(recording) or folder.was_stopped(recording):
            return HARM_STATUS
    return child.mirror(returncode)


def _create(out: str | None, program: Program) -> Path | None:
    try:
        recording = founding.create(out, program.command)
    except OSError as error:
        say(f"cannot record: {error.strerror}. The program runs unrecorded.")
        return None
    say(f"recording to {folder.shown(recording)}")
    return recording


def _environment_as_given() -> dict[str, str]:
    """Our environment, less the LC_CTYPE that Python sets for itself in the C locale."""
    environment = dict(os.environ)
    with contextlib.suppress(OSError):
        given = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
        environment.pop("LC_CTYPE", None)
        for entry in given:
            if entry.startswith("LC_CTYPE="):
                environment["LC_CTYPE"] = entry.partition("=")[2]
    return environment
