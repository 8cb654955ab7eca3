"""Seconds from a key press to the painted screen, in the real terminal UI without a terminal.

The screen's cells are all made. Only their writing to a terminal is left out.
"""

from __future__ import annotations

import argparse
import asyncio
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

from textual import events

from tdbg.commands import words
from tdbg.ui.shell import Shell
from tdbg.ui.terminal.app import TerminalApp

SIZE = (200, 60)
PATIENCE = 120  # seconds


class TimedApp(TerminalApp):
    on_paint: Callable[[], None] | None = None

    def post_display_hook(self) -> None:
        if self.on_paint is not None:
            self.on_paint()

    async def time(self, *inputs: events.Event) -> float:
        """Until the first paint that shows another output, or other lines of this one."""
        pane, painted = self.frame.pane, asyncio.get_running_loop().create_future()
        before = pane.output, pane.top

        def look() -> None:
            if (pane.output, pane.top) != before and not painted.done():
                painted.set_result(time.perf_counter())

        self.on_paint, start = look, time.perf_counter()
        for event in inputs:
            self.post_message(event)
        return await asyncio.wait_for(painted, PATIENCE) - start

    def typed(self, line: str) -> list[events.Event]:
        self.frame.line.put(line)
        return [events.Key("enter", None)]

    def click_on_title(self, title: str) -> list[events.Event]:
        pane = self.frame.pane
        row, link = next(
            (row, link)
            for row, number in enumerate(pane.in_sight)
            for link in pane.links(number)
            if f"-s {title}" in link.command
        )
        x, y = pane.content_region.offset + (link.start, row)  # noqa: RUF005
        kinds = (events.MouseDown, events.MouseUp)
        return [kind(None, x, y, 0, 0, 1, False, False, False) for kind in kinds]


def scroll_times(recording_path: str | Path) -> dict[str, float]:
    """Each action is timed once, the first time it is done, after the UI has come to rest."""
    # The default settings, and nothing added to the user's history.
    with tempfile.TemporaryDirectory() as home, mock.patch.dict(os.environ, TDBG_CONFIG_DIR=home):
        return asyncio.run(_times(Shell(Path(recording_path))))


async def _times(shell: Shell) -> dict[str, float]:
    app, times = TimedApp(shell), {}

    def inputs_of_last() -> list[events.Event]:
        return app.typed(words.join("li", "-r", shell.cursor.index.tensors[-1].name))

    actions = {
        "lt": lambda: app.typed("lt"),
        "PgDn": lambda: [events.Key("pagedown", None)],
        "End": lambda: [events.Key("end", None)],
        "sort": lambda: app.click_on_title("tensor_name"),
        "li -r": inputs_of_last,
    }
    async with app.run_test(size=SIZE) as pilot:
        for name, inputs in actions.items():
            await app.jobs.idle.wait()
            await pilot.pause()
            times[name] = await app.time(*inputs())
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path, help="one whose step lists over two screens")
    for name, seconds in scroll_times(parser.parse_args().recording).items():
        print(f"{name:8}{seconds * 1000:7.0f} ms")


if __name__ == "__main__":
    main()
