"""Runs typed lines for any front end, and remembers their outputs for going back and forth."""

from __future__ import annotations

import threading
from dataclasses import dataclass, replace
from pathlib import Path

from tdbg.commands import builtin, calling, completion, files, words
from tdbg.commands.completion import Completions
from tdbg.commands.confined import vetted
from tdbg.commands.cursor import Cursor
from tdbg.commands.last_resort import last_resort
from tdbg.commands.live.cursor import LiveCursor
from tdbg.commands.progress import Progress
from tdbg.commands.views import Phrase, Request, View
from tdbg.errors import UsageError
from tdbg.recording import folder
from tdbg.ui import redirect
from tdbg.ui.following import Follower

OPENING = "report"
_MOST_OUTPUTS = 50
_SIGNS = ("/", "@")  # commands that need no space after them
_MENU = {"report": "report", "tensors": "lt", "tree": "tree", "steps": "steps", "files": "ls"}
_OF_RANKS = {"ranks": "ranks"}


@dataclass(eq=False)
class Output:
    """A command's view, and where the user was. A front end keeps its `scroll` here."""

    line: str
    view: View
    step: int | None
    rank: str | None = None
    scroll: tuple[int, int] | None = None


class Shell:
    """One line runs at a time. Any thread may call it."""

    def __init__(self, subject: Path | Cursor, rank: str | None = None) -> None:
        self.cursor = (
            subject if isinstance(subject, Cursor) else Cursor(subject, builtin.registry())
        )
        self.cursor.switch_to_rank(rank)
        self.live = subject if isinstance(subject, LiveCursor) else None
        self.follower = None if self.live else Follower.of(self.cursor)
        self.opening = "where" if self.live else OPENING
        self._outputs: list[Output] = []
        self._at = -1
        self._lock = threading.RLock()

    @property
    def title(self) -> str:
        return folder.shown(self.cursor.job.path)

    @property
    def status(self) -> str:
        """The recording's, or "paused" or "running" for a program that the prompt steers."""
        state = self.live.program.state if self.live else ""
        return state if state in ("paused", "running") else self.cursor.job.status

    @property
    def step(self) -> int | None:
        """The step that the user is at, if the recording has any."""
        try:
            return self.cursor.position
        except UsageError:
            return None

    @property
    def output(self) -> Output | None:
        """The one that is shown."""
        return self._outputs[self._at] if self._outputs else None

    @property
    def outputs_before(self) -> int:
        return max(self._at, 0)

    @property
    def outputs_after(self) -> int:
        return len(self._outputs) - 1 - self._at

    @property
    def menu(self) -> list[Phrase]:
        """What belongs to the output that is shown comes first."""
        own = self.output.view.menu if self.output else []
        taken = {item.text for item in own} | {item.command for item in own}
        items = {"where": "where"} | _MENU if self.status == "paused" else _MENU
        if self.cursor.job.part is not None and self.cursor.job.part.tallies:
            items = items | {"hits": "hits"}
        if self.cursor.rank is not None:
            items = items | _OF_RANKS
        usual = [item for item in items.items() if taken.isdisjoint(item)]
        return [*own, *(Phrase(text, "", line) for text, line in [*usual, ("help", "help")])]

    def run(self, line: str, progress: Progress | None = None) -> View:
        """As `execute`, for a prompt: a view with no request becomes the output that is shown.

        After `prev` and `next`, `output` is the one to show, and the cursor is back at its step.
        """
        with self._lock:
            view = self.execute(line, progress)
            if view.request is None:
                self._outputs[self._at + 1 :] = [self._output(line.strip(), view)]
                del self._outputs[:-_MOST_OUTPUTS]
                self._at = len(self._outputs) - 1
            elif view.request.kind in ("prev", "next"):
                self._turn(view.request.kind)
            return view

    def execute(self, line: str, progress: Progress | None = None) -> View:
        """Raises UsageError with one line, also for a bug of ours, or `Cancelled`."""
        with self._lock, last_resort():
            before = self.cursor.progress
            self.cursor.progress = progress or before
            try:
                self.cursor.progress.report("")
                if self.live is not None:
                    self.live.catch_up()
                elif self.follower is not None:
                    self.follower.catch_up()
                return self._execute(line.strip())
            finally:
                self.cursor.progress = before

    def renew(self) -> None:
        """Reads what has arrived since. An overview that is shown is made anew, in its place."""
        with self._lock:
            if self.follower is not None:
                self.follower.catch_up()
            line = self.output.line if self.output else self.opening
            if line in (_MENU | _OF_RANKS).values() and not self.outputs_after:
                view, self._at = self.execute(line), max(self._at, 0)
                self._outputs[self._at :] = [self._output(line, view)]

    def complete(self, line: str) -> Completions:
        """For the text before the caret. There are none while a command runs."""
        if not self._lock.acquire(blocking=False):
            return Completions(len(line), "", [])
        try:
            return completion.complete(self.cursor, line)
        finally:
            self._lock.release()

    def _output(self, line: str, view: View) -> Output:
        return Output(line, view, self.step, self.cursor.rank)

    def _execute(self, line: str) -> View:
        cursor = self.cursor
        if line.startswith(_SIGNS):
            sign = vetted.admit(cursor, cursor.registry.find(line[0]), line)
            return sign.handler(cursor, line[1:].strip())
        if not (typed := words.split(line)):
            raise UsageError("there is no command in that line.")
        first, rest_of_line = (
            cursor.registry.by_name.get(typed[0].text),
            line[typed[0].stop :].strip(),
        )
        if first in builtin.TAKE_THE_LINE and rest_of_line not in ("", "-h", "--help"):
            return vetted.admit(cursor, first, line).handler(cursor, rest_of_line)
        if typed[-1].is_open:
            raise UsageError(f"a quote or backtick is not closed in {line[typed[-1].start :]}")
        command = vetted.admit(cursor, cursor.registry.find(typed[0].text), line)
        rest, target = words.take_redirect(line, typed[1:], may_compare=command.takes("text"))
        if target is not None and cursor.is_confined:  # before the command has any effect
            raise UsageError(files.NOT_FROM_THE_PAGE)
        given = [word.text for word in rest]
        if given in (["-h"], ["--help"]) and not command.takes("words"):
            command, given = builtin.HELP, [typed[0].text]
        view = calling.call(cursor, command, given)
        if target is None:
            return view
        if view.request is not None:
            raise UsageError(f"{command.name} has no output to write to {target.path}.")
        return replace(
            view, parts=[], request=Request("notice", redirect.write(cursor, view, target))
        )

    def _turn(self, direction: str) -> None:
        at = self._at + (1 if direction == "next" else -1)
        if not 0 <= at < len(self._outputs):
            raise UsageError(f"this is the {'latest' if direction == 'next' else 'oldest'} output.")
        if (rank := self._outputs[at].rank) != self.cursor.rank:
            self.cursor.switch_to_rank(rank)
        if (step := self._outputs[at].step) is not None:
            self.cursor.go_to(step)
        self._at = at
