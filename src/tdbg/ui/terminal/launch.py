"""Runs the UI on a real terminal, and leaves the process as it found it."""

from __future__ import annotations

import asyncio
import concurrent.futures

from tdbg.errors import UsageError
from tdbg.ui.shell import Shell
from tdbg.ui.terminal import device, internals
from tdbg.ui.terminal.app import TerminalApp


def run(shell: Shell, title: str | None, command: str) -> None:
    """The UI gets a thread of its own, since the caller's may already run an event loop."""
    apps: list[TerminalApp] = []

    async def serve(terminal: device.Device) -> None:
        app = TerminalApp(shell, title, command, terminal.new_prints)
        apps.append(app)
        with internals.driving(app, terminal.screen):
            await app.run_async(mouse=shell.cursor.settings.mouse_mode)

    with device.held() as terminal, concurrent.futures.ThreadPoolExecutor(1, "tdbg-ui") as pool:
        served = pool.submit(lambda: asyncio.run(serve(terminal)))
        try:
            served.result()
        finally:
            while not served.done():  # A signal's handler has raised, here on the caller's thread.
                for app in apps:
                    app.exit()
                concurrent.futures.wait([served], 0.1)
    if apps[0].return_code:
        raise UsageError("the terminal UI failed, which is a bug in tdbg. --plain does without it.")
