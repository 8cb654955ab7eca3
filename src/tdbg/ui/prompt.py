"""The plain prompt: a line in, text out. It needs no more of a terminal than `input()` does."""

from __future__ import annotations

import contextlib
import importlib
import os
import shutil
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from tdbg.commands.history import History
from tdbg.commands.progress import Cancelled, Progress
from tdbg.errors import UsageError
from tdbg.ui import batch, plain
from tdbg.ui.shell import Shell

_QUICK, _TICK = 0.3, 0.1  # seconds before progress is shown, and between its updates
_WORD_ENDS = " \t`"


def is_on_terminal() -> bool:
    """In a notebook, the process may have a terminal that its streams do not lead to."""
    try:
        return (sys.stdin.fileno(), sys.stdout.fileno()) == (0, 1) and os.isatty(0) and os.isatty(1)
    except (AttributeError, OSError, ValueError):
        return False


def run(shell: Shell, title: str | None, command: str) -> None:
    history = History()
    _write(f"{title or shell.title}: `help` lists the commands, and `exit` leaves.", sys.stdout)
    problems = shell.cursor.saved_settings[1]
    while problems:
        _complain(problems.pop(0))
    # The caller's handler, such as asyncio's, would end its program and not our command.
    with _on_interrupt(_raise_interrupt), _line_editing(shell, history):
        line: str | None = command
        while line is not None and (not line.strip() or _obey(shell, line)):
            if (line := _read(shell.cursor.rank)) is not None:
                history.add(line)


def _read(rank: str | None) -> str | None:
    """None at the end of the input."""
    try:
        return input("tdbg> " if rank is None else f"tdbg rank {rank}> ")
    except UnicodeDecodeError as error:
        _complain(f"that line is not {error.encoding} text.")
        return ""
    except KeyboardInterrupt:
        print()
        return "" if is_on_terminal() else None  # A notebook's stop button must end the cell.
    except (EOFError, OSError, RuntimeError):  # The last two: there is no input at all.
        print()
        return None


def _obey(shell: Shell, line: str) -> bool:
    """Whether to go on."""
    progress = Progress()
    try:
        with _progress_shown(progress, line), _on_interrupt(lambda: _cancel(progress)):
            view = shell.run(line, progress)
        batch.show(shell, view, sys.stdout)
    except (Cancelled, KeyboardInterrupt):
        print()
        _complain("cancelled.")
    except UsageError as error:
        _complain(str(error))
    except BrokenPipeError:
        return False
    except (Exception, SystemExit) as error:  # from a user's command, or from a row of its output
        if os.environ.get("TDBG_DEBUG"):
            traceback.print_exc()
        _complain(f"{line.strip()} failed with {type(error).__name__}: {error}")
    else:
        return view.request is None or view.request.kind != "exit"
    return True


def _complain(text: str) -> None:
    """Not with `say`, whose descriptor a notebook does not show."""
    _write(f"tdbg: {text}", sys.stderr)


def _write(text: str, stream: Any) -> None:
    if stream is not None:
        plain.write([plain.page_of(stream).line(text)], stream)


def _raise_interrupt() -> None:
    raise KeyboardInterrupt


def _cancel(progress: Progress) -> None:
    """The first Ctrl-C lets the command stop where that is safe. The second does not wait."""
    if progress.is_cancelled:
        raise KeyboardInterrupt
    progress.cancel()


@contextlib.contextmanager
def _on_interrupt(act: Callable[[], None]) -> Iterator[None]:
    before = signal.getsignal(signal.SIGINT)  # None, if C code set it: that cannot be put back.
    if before is None or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, lambda number, frame: act())
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


@contextlib.contextmanager
def _progress_shown(progress: Progress, line: str) -> Iterator[None]:
    ended = threading.Event()
    thread = threading.Thread(target=_show_progress, args=(progress, line, ended), daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _show_progress(progress: Progress, line: str, ended: threading.Event) -> None:
    """On a terminal, in one line that is wiped at the end. Elsewhere, a line for each task."""
    stream, shown = sys.stderr, ""
    if ended.wait(_QUICK) or stream is None:
        return
    page, is_terminal = plain.page_of(stream), stream.isatty()
    while not ended.is_set():
        task, done, total = progress.stand
        text = f"{task or line}..." + (f" {done / total:.0%}" if total and is_terminal else "")
        if progress.is_cancelled:
            text = "cancelling; Ctrl-C again does not wait..."
        text = page.visible(text)[: shutil.get_terminal_size().columns - 1]
        if text != shown:
            stream.write(f"\r{text:{len(shown)}}" if is_terminal else f"{text}\n")
            stream.flush()
            shown = text
        ended.wait(_TICK)
    if is_terminal:
        stream.write(f"\r{'':{len(shown)}}\r")
        stream.flush()


@contextlib.contextmanager
def _line_editing(shell: Shell, history: History) -> Iterator[None]:
    """Readline has one state for the process, so the caller's is put back afterwards."""
    readline: Any = None
    if is_on_terminal():
        with contextlib.suppress(ImportError):
            readline = importlib.import_module("readline")
    if readline is None:
        yield
        return
    completer, word_ends = readline.get_completer(), readline.get_completer_delims()
    lines = _swap_history(readline, [line for line in history.lines if line.isprintable()])
    is_libedit = "libedit" in (readline.__doc__ or "")
    readline.set_completer(_completer(shell, readline))
    readline.set_completer_delims(_WORD_ENDS)
    readline.parse_and_bind("bind ^I rl_complete" if is_libedit else "tab: complete")
    try:
        yield
    finally:
        readline.set_completer(completer)
        readline.set_completer_delims(word_ends)
        _swap_history(readline, lines)
        if completer is None:  # A binding cannot be read. Python's own is this, until it has one.
            readline.parse_and_bind("bind ^I ed-insert" if is_libedit else "tab: self-insert")


def _swap_history(readline: Any, lines: list[str]) -> list[str]:
    count = readline.get_current_history_length()
    before = [readline.get_history_item(at + 1) or "" for at in range(count)]
    readline.clear_history()
    for line in lines:
        with contextlib.suppress(UnicodeError):
            readline.add_history(line)
    return before


def _completer(shell: Shell, readline: Any) -> Callable[[str, int], str | None]:
    matches: list[str] = []

    def complete(word: str, at: int) -> str | None:
        if not at:
            matches[:] = _matches(shell, readline.get_line_buffer()[: readline.get_endidx()], word)
        return matches[at] if at < len(matches) else None

    return complete


def _matches(shell: Shell, line: str, word: str) -> list[str]:
    """What may replace `word`, which is readline's idea of the last word and not always ours."""
    found, kept = shell.complete(line), line.removesuffix(word)
    if (common := found.common()) is not None:
        whole = line[: found.start] + common
        return [whole.removeprefix(kept)] if whole.startswith(kept) else []
    names = [name for name in found.candidates if name.isprintable()]
    # Readline would put their shared start in the word's place. With a blank, they share none.
    return names if all(name.startswith(word) for name in names) else [*names, " "]
