"""Listens, and serves the page until it is told to stop."""

from __future__ import annotations

import contextlib
import errno
import ipaddress
import os
import secrets
import signal
import socket
import sys
import threading
import webbrowser
from collections.abc import Sequence
from types import FrameType
from typing import TextIO

import uvicorn

from tdbg.errors import UsageError
from tdbg.notices import say
from tdbg.ui.shell import Shell
from tdbg.ui.web.app import application
from tdbg.ui.web.desk import Desk
from tdbg.ui.web.guard import Guard

DEFAULT_PORT = 6090
_PORTS_TRIED = 20


class Listener:
    """The port is taken at once, so that a busy one is refused before any slow work."""

    def __init__(self, host: str, port: int | None, allowed_hosts: Sequence[str]) -> None:
        self.token = secrets.token_urlsafe(24)
        self.socket = _listen(host, port)
        address, self.port = self.socket.getsockname()[:2]
        self.is_local = ipaddress.ip_address(address).is_loopback
        if ipaddress.ip_address(address).is_unspecified:
            host = socket.gethostname()
        self.names = [*allowed_hosts, *([] if self.is_local and host == address else [host])]
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.port}/?token={self.token}"


class Server(uvicorn.Server):
    def __init__(self, desk: Desk, listener: Listener) -> None:
        app = Guard(application(desk, listener.token), listener.token, listener.names)
        config = uvicorn.Config(
            app, log_level="error", lifespan="off", ws="none", timeout_graceful_shutdown=2
        )
        super().__init__(config)
        self._desk = desk

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """uvicorn's own would raise the signal again, and being told to stop is no failure."""
        self.should_exit = True
        self._desk.cancel()


def serve(shell: Shell, listener: Listener, *, opens_browser: bool, stream: TextIO) -> None:
    """Prints the URL on `stream`, and returns after SIGINT or SIGTERM."""
    desk = Desk(shell)
    server = Server(desk, listener)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    if not listener.is_local:
        say("other machines can reach this page, and it is not encrypted. An SSH tunnel is safer.")
    say(f"serving {shell.title} until Ctrl-C, at")
    print(listener.url, file=stream, flush=True)
    if opens_browser and _has_display():
        threading.Thread(target=webbrowser.open, args=[listener.url], daemon=True).start()
    threading.Thread(target=desk.read_ahead, daemon=True).start()
    with contextlib.closing(desk):
        server.run([listener.socket])


def _has_display() -> bool:
    """With none, Python would start a text browser in this terminal."""
    variables = "DISPLAY", "WAYLAND_DISPLAY", "BROWSER"
    return sys.platform == "darwin" or any(map(os.environ.get, variables))


def _listen(host: str, port: int | None) -> socket.socket:
    if port is not None and not 0 <= port < 2**16:
        raise UsageError(f"--port takes a number from 0 to 65535, not {port}.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for each in [*range(DEFAULT_PORT, DEFAULT_PORT + _PORTS_TRIED), 0] if port is None else [port]:
        try:
            listening = socket.create_server((host, each), family=family)
        except (OSError, UnicodeError, TypeError) as error:
            number = getattr(error, "errno", None)
            if number != errno.EADDRINUSE:
                why = os.strerror(number) if number and number > 0 else "there is no such host"
                raise UsageError(f"cannot listen on {host}, port {each}: {why}.") from None
        else:
            # Connections inherit this. Without it, each small answer waits 40 ms for an ACK.
            listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listening
    raise UsageError(f"port {port} is in use. Choose another with --port, or leave that out.")
