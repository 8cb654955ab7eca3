"""Drives the real UI: headless with keys and clicks, or as a process on a pseudo-terminal."""

import asyncio
import contextlib
import fcntl
import inspect
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import textwrap
import time

import pytest
from textual import events

from tdbg.commands.command import command
from tdbg.commands.views import View
from tdbg.ui.shell import Shell
from tdbg.ui.terminal.app import TerminalApp

PATIENCE = 120  # seconds; only a failing test waits that long


def pytest_pyfunc_call(pyfuncitem):
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    names = inspect.signature(pyfuncitem.obj).parameters
    test = pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in names})
    asyncio.run(asyncio.wait_for(test, PATIENCE))
    return True


class Ui:
    """What a user does and sees. Keys are sent in one burst, as a fast typist's arrive."""

    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def rows(self):
        return [strip.text.rstrip() for strip in self.strips]

    @property
    def text(self):
        return "\n".join(self.rows)

    @property
    def output(self):
        region = self.app.frame.pane.content_region
        return [row[1:].removesuffix("┃").rstrip() for row in self.rows[region.y : region.bottom]]

    @property
    def navigation(self):
        return next(row for row in self.rows if "◀ prev" in row)

    @property
    def command(self):
        return self.navigation.partition("│ ")[2].partition(" ─")[0]

    @property
    def prompt(self):
        return self.rows[-2].removeprefix(" tdbg>").strip()

    @property
    def hints(self):
        return self.rows[-1].strip()

    def place_of(self, text):
        y = next((y for y, row in enumerate(self.rows) if text in row), None)
        assert y is not None, f"{text!r} is not on the screen:\n{self.text}"
        return self.rows[y].index(text), y

    def style_of(self, text):
        return self.app.screen.get_style_at(*self.place_of(text))

    def marked(self, is_marked):
        """The runs of text in the output whose style passes."""
        region = self.app.frame.pane.content_region
        strips = self.strips[region.y : region.bottom]
        return [s.text for strip in strips for s in strip if s.style and is_marked(s.style)]

    def send(self, *keys):
        for key in keys:
            self.app.post_message(events.Key(key, key if len(key) == 1 else None))

    async def press(self, *keys):
        self.send(*keys)
        await self.rest()

    async def run(self, line):
        await self.press(*line, "enter")

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self.rest()

    async def click(self, text):
        await self.pilot.click(offset=self.place_of(text))
        await self.rest()

    async def hover(self, text):
        await self.pilot.hover(offset=self.place_of(text))
        await self.rest()

    async def rest(self):
        for _ in range(5):  # A click starts a job, whose layout moves the output, and so on.
            await self.app.jobs.idle.wait()
            await self.pilot.pause(0)

    async def until(self, text):
        while text not in self.text:
            await self.pilot.pause(0.05)

    async def until_left(self):
        while self.app.is_running:
            await asyncio.sleep(0.01)


@pytest.fixture
def shell(demo_recording):
    return Shell(demo_recording)


@pytest.fixture
def add_command(shell):
    """Adds a command that shows the given parts, or is the given function of the cursor."""

    def add(name, *parts, handler=None, arguments=()):
        handler = handler or (lambda cursor, **given: View({}, list(parts)))
        shell.cursor.registry.add(command(name, group="Tests", arguments=arguments)(handler))

    return add


@pytest.fixture
def open_ui(shell, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm-256color")

    @contextlib.asynccontextmanager
    async def opened(command="lt", *, title="demo", size=(80, 24)):
        async with TerminalApp(shell, title, command).run_test(size=size) as pilot:
            ui = Ui(pilot)
            await ui.rest()
            yield ui

    return opened


class Terminal:
    """A process whose controlling terminal we hold the other end of."""

    def __init__(self, arguments, env):
        self._master, self._slave = pty.openpty()
        self.resize(100, 30)
        self.modes_at_start, self.written, self._seen = self.modes, "", 0
        take_terminal = (
            "import fcntl, os, resource, signal, sys, termios;"
            "fcntl.ioctl(0, termios.TIOCSCTTY, 0);"
            # A script's background jobs, as these tests may be, begin with both ignored.
            "[signal.signal(each, signal.SIG_DFL) for each in (signal.SIGINT, signal.SIGQUIT)];"
            "resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); os.execv(sys.argv[1], sys.argv[1:])"
        )
        self.process = subprocess.Popen(
            [sys.executable, "-Sc", take_terminal, sys.executable, *map(str, arguments)],
            **dict.fromkeys(("stdin", "stdout", "stderr"), self._slave),
            env=env,
            start_new_session=True,
        )

    @property
    def modes(self):
        return termios.tcgetattr(self._master)

    def resize(self, columns, lines):
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))

    def send(self, keys):
        os.write(self._master, keys if isinstance(keys, bytes) else keys.encode())

    def expect(self, text):
        """Returns what was written since the last expected text, up to this one."""
        deadline = time.monotonic() + PATIENCE
        while (at := self.written.find(text, self._seen)) < 0:
            assert time.monotonic() < deadline, f"no {text!r} in {self.written[self._seen :]!r}"
            self._read()
        before, self._seen = self.written[self._seen : at], at + len(text)
        return before

    def exit_code(self):
        deadline = time.monotonic() + PATIENCE
        while self._read() or self.process.poll() is None:
            assert time.monotonic() < deadline, "it has not ended"
        return self.process.returncode

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._master)
        os.close(self._slave)

    def _read(self):
        if is_ready := bool(select.select([self._master], [], [], 0.05)[0]):
            self.written += os.read(self._master, 1 << 16).decode(errors="replace")
        return is_ready


@pytest.fixture
def on_terminal(demo_recording, tmp_path):
    """Starts `tdbg open` with the given options, or a program that has `shell` and `add`."""
    terminals = []
    start = f"""
        import sys
        from pathlib import Path
        from tdbg.commands.command import command
        from tdbg.commands.views import Paragraph, View
        from tdbg.ui import interactive
        from tdbg.ui.shell import Shell
        shell = Shell(Path({str(demo_recording)!r}))
        def add(handler):
            shell.cursor.registry.add(command(handler.__name__, group="Tests")(handler))
    """

    def open_terminal(*options, program=None, **variables):
        arguments = ["-m", "tdbg", "open", demo_recording, *options]
        if program is not None:
            arguments = [tmp_path / "host.py"]
            arguments[0].write_text(textwrap.dedent(start) + textwrap.dedent(program))
        env = {k: v for k, v in os.environ.items() if k not in ("NO_COLOR", "COLUMNS", "LINES")}
        env |= {"TERM": "xterm-256color", "PYTHONUTF8": "1", "INPUTRC": os.devnull} | variables
        terminals.append(Terminal(arguments, env))
        return terminals[-1]

    yield open_terminal
    for terminal in terminals:
        terminal.close()
