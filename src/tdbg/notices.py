"""Short messages from tdbg to the user, in the midst of the program's own output."""

import contextlib
import os
import sys
from collections.abc import Iterator


class Audience:
    """Takes what a recording process would print, for a host that shows it in its own way."""

    def hear(self, line: str) -> None: ...

    def see(self, report: object) -> None: ...


audience: Audience | None = None


@contextlib.contextmanager
def heard_by(host: Audience) -> Iterator[None]:
    global audience
    audience, former = host, audience
    try:
        yield
    finally:
        audience = former


def say(text: str) -> None:
    """Print "tdbg: text" as one line on the process's real standard error. Never raises."""
    visible = _visible(text)
    if audience is not None:
        with contextlib.suppress(Exception):
            audience.hear(visible)
        return
    stream = sys.__stderr__
    if stream is None:  # Closed at the start, so descriptor 2 may be a file of the program's.
        return
    with contextlib.suppress(Exception):
        stream.flush()
    with contextlib.suppress(Exception):
        # Unbuffered, since bytes stuck in the stream would change the exit status to 120.
        line = f"tdbg: {visible}\n".encode(stream.encoding, "backslashreplace")
        os.write(stream.fileno(), line)


def show(text: str) -> None:
    """Print a line of a command's result, whatever the terminal's encoding can hold."""
    encoding = sys.stdout.encoding or "utf-8"
    print(_visible(text).encode(encoding, "backslashreplace").decode(encoding))


def flush_output() -> None:
    """So that what the program has printed stands before what the prompt will."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def _visible(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
