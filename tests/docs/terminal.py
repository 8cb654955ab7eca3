"""Runs the manual's shell lines in the current folder."""

import contextlib
import io
import os
import re
import runpy
import shlex
import signal
import subprocess
import sys
import urllib.request
from unittest import mock

import tdbg
from tdbg.api import capturing
from tdbg.cli.main import main
from tdbg.launch import launcher

HARM_STATUS = 3
_PATIENCE = 300  # seconds
_SERVER = re.compile(r"tdbg (web|listen|debug --web)\b")
_DEFAULT_LISTENER = "grpc://localhost:6064"
# A process costs seconds to import PyTorch. These need none: they have no launcher or pipe.
_SIMPLE = re.compile(r"tdbg (run|report|open|diff|repro|list|clean)\b(?!.* (--|\|) )")


class Terminal(contextlib.ExitStack):
    """Servers run beside the later lines, until it is closed."""

    def __init__(self, capfd):
        super().__init__()
        self.always_spawns = False
        self._capfd = capfd
        self._listener = None

    def run(self, line, typed=""):
        """The exit status, and what it printed to both streams."""
        if _DEFAULT_LISTENER in shlex.split(line, comments=True):
            assert self._listener, "The page must start `tdbg listen` first."
            line = line.replace(_DEFAULT_LISTENER, self._listener)
        if _SERVER.match(line):
            return 0, self._serve(line)
        if _SIMPLE.match(line) and not self.always_spawns:
            return self._call(shlex.split(line, comments=True)[1:], typed)
        process = self._start(["bash", "-c", line], stdin=subprocess.PIPE, stderr=subprocess.STDOUT)
        output = process.communicate(typed, _PATIENCE)[0]
        return process.returncode, output

    def _call(self, arguments, typed):
        self._capfd.readouterr()
        with (
            mock.patch.object(launcher, "run", _run_here),
            mock.patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed.encode()))),
        ):
            status = main(arguments)
        return status, "".join(self._capfd.readouterr())

    def _serve(self, line):
        """Another test, or the developer, may have the page's port. So it takes a free one."""
        command = _SERVER.match(line)[0]
        words = shlex.split(re.sub(r" --port \d+", "", line.removeprefix(command)), comments=True)
        is_page = "web" in command
        options = ["--port", "0", *["--no-browser"] * is_page]
        server = self._start([*command.split(), *options, *words], stdin=subprocess.DEVNULL)
        url = server.stdout.readline().strip()
        assert url, self._capfd.readouterr().err
        if is_page:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(url, timeout=_PATIENCE) as response:
                assert b"tdbg" in response.read()
        else:
            self._listener = url
        return url

    def _start(self, command, **streams):
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, start_new_session=True, **streams
        )
        self.enter_context(process)
        self.callback(_stop, process)
        return process


def _run_here(program, out, options):
    """Stands in for the launcher, which would replace this process."""
    is_module = program.arguments[0] == "-m"
    name, *arguments = program.arguments[is_module:]
    try:
        with mock.patch.object(sys, "argv", [name, *arguments]), capturing.recorded(out, options):
            if is_module:
                runpy.run_module(name, run_name="__main__")
            else:
                runpy.run_path(os.path.abspath(name), run_name="__main__")
    except tdbg.Harm:
        return HARM_STATUS
    return 0


def _stop(process):
    process.send_signal(signal.SIGINT)
    try:
        process.wait(_PATIENCE)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise
