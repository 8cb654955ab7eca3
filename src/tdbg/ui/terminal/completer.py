"""Tab: asks the shell what can follow, and puts the choice into the line."""

from __future__ import annotations

import functools

from tdbg.commands.progress import Progress
from tdbg.errors import UsageError
from tdbg.ui.shell import Shell
from tdbg.ui.terminal.candidates import Candidates
from tdbg.ui.terminal.command_line import CommandLine
from tdbg.ui.terminal.jobs import Job, Jobs


class Completer:
    def __init__(self, shell: Shell, jobs: Jobs, line: CommandLine, candidates: Candidates) -> None:
        self._shell, self._jobs, self._line, self._candidates = shell, jobs, line, candidates
        self._listed_for = ""  # the text before the caret, as the list knows it

    async def tab(self, step: int) -> None:
        """Types what all candidates share and lists them. After that, it goes through them."""
        offered = self._candidates.offered
        has_more = offered.common() not in (None, self._listed_for[offered.start :])
        if self._is_current and (self._candidates.at is not None or not has_more):
            self.step(step)
            return
        ask = functools.partial(self._ask, self._line.before_caret, may_type=True)
        await self._jobs.add_and_linger(Job("completing", ask))

    def follow_typing(self) -> None:
        """An open list narrows as the word grows, and closes when the word ends."""
        text = self._line.before_caret
        if not self._candidates.is_open or self._is_current:
            return
        if len(text) < self._candidates.offered.start or not text or text.endswith((" ", "`")):
            self._candidates.close()
        else:
            self._candidates.forget_choice()
            self._jobs.add(Job("completing", functools.partial(self._ask, text, may_type=False)))

    def step(self, count: int) -> None:
        if self._is_current:
            self._candidates.step(count)
            self._type_chosen(is_final=False)

    def accept(self, at: int | None = None) -> None:
        if at is not None:
            self._candidates.choose(at)
        self._type_chosen(is_final=True)
        self._candidates.close()

    @property
    def _is_current(self) -> bool:
        return self._candidates.is_open and self._line.before_caret == self._listed_for

    async def _ask(self, text: str, progress: Progress, *, may_type: bool) -> None:
        if self._line.before_caret != text:
            return
        found = await self._jobs.in_thread(lambda: self._shell.complete(text))
        if self._line.before_caret != text or progress.is_cancelled:
            return
        self._listed_for = text
        if may_type and not found.candidates:
            raise UsageError(f"nothing completes {found.typed or 'this line'}.")
        if may_type and (common := found.common()) is not None:
            self._type(common, found.start)
        if may_type and len(found.candidates) == 1:
            self._candidates.close()
        elif may_type or self._candidates.is_open:
            self._candidates.offer(found)

    def _type_chosen(self, *, is_final: bool) -> None:
        offered, at = self._candidates.offered, self._candidates.at or 0
        text = offered.accept(offered.candidates[at])
        self._type(text if is_final else text.removesuffix(" "), offered.start)

    def _type(self, text: str, start: int) -> None:
        self._line.replace(text, start, self._line.cursor_position)
        self._listed_for = self._line.before_caret
