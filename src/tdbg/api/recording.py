"""A recording, from Python."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from tdbg.analysis.verdict import Origin
from tdbg.api import extensions
from tdbg.api.graph import Step, Tensor
from tdbg.api.views import View
from tdbg.commands import views
from tdbg.commands.cursor import Cursor
from tdbg.commands.last_resort import last_resort
from tdbg.errors import UsageError
from tdbg.model.dtypes import Array
from tdbg.recording import folder
from tdbg.recording.home import latest
from tdbg.ui.shell import OPENING, Shell

__all__ = ["Origin", "Recording", "open"]


def open(path: str | os.PathLike[str] | None = None, *, rank: int | str | None = None) -> Recording:
    """Open a recording, by default the latest. It shows the run as it is at this moment.

    Of a job, it reads the given rank, or else that of the origin.
    """
    return Recording(latest() if path is None else path, rank=rank)


class Recording:
    """A recording, as `tdbg.open` gives it.

    A `step` that is left out is the origin's, or else the last.
    """

    def __init__(self, path: str | os.PathLike[str], *, rank: int | str | None = None) -> None:
        self._rank = None if rank is None else str(rank)
        self._shell = Shell(folder.named(path).absolute(), self._rank)  # The program may move on.
        self._pinned: Cursor | None = None

    @property
    def _cursor(self) -> Cursor:
        """`run("rank N")` must not move the steps and tensors that have been handed out."""
        own = self._shell.cursor
        if own.rank is None:
            return own
        if self._pinned is None or self._pinned.job is not own.job:
            self._pinned = Cursor(own.job, own.registry)
            self._pinned.switch_to_rank(self._rank)
        return self._pinned

    @property
    def path(self) -> Path:
        """Its folder, as an absolute path."""
        return self._shell.cursor.job.path

    @property
    def rank(self) -> int:
        """The one that steps and tensors are read from."""
        part = self._cursor.any_part
        return part.status.rank if part else 0

    @property
    def ranks(self) -> list[int]:
        """Those that the recording has a part of."""
        return list(self._cursor.job.roster.ranks)

    @property
    def status(self) -> str:
        """One of "nonfinite", "error", "incomplete" and "ok"."""
        return self._cursor.job.status

    @property
    def steps(self) -> int:
        """How many steps were seen, thinned ones too: `steps` in the report's JSON."""
        return self._cursor.job.steps

    @property
    def kept_steps(self) -> list[int]:
        """The numbers of the steps whose ops are kept."""
        part = self._cursor.any_part
        return list(part.kept_steps) if part else []

    @property
    def origin(self) -> Origin | None:
        with last_resort():  # It may have to be worked out again, by replay.
            verdict = self._cursor.job.verdict
        return None if verdict is None else verdict.origin

    @property
    def source_files(self) -> list[str]:
        part = self._cursor.any_part
        return sorted(part.sources) if part else []

    def source(self, file: str) -> list[str]:
        """A file's lines as they were in the run. `file` may be the end of a path."""
        return list(self._cursor.source(file).lines)

    def step(self, number: int | None = None) -> Step:
        """A negative number counts from the end."""
        cursor = self._cursor
        number = cursor.first_step if number is None else _whole(number)
        return Step(cursor, cursor.index_of(number))

    def tensor_names(self, step: int | None = None) -> list[str]:
        """The tensors of a step in the order they were made, by the names that `tensor` takes."""
        part = self._cursor.any_part
        dumped = part.dumped if part and part.has_only_dumps else None
        if dumped and step is not None and (number := _whole(step)) in dumped:
            return dumped.tensor_names(number)
        return [tensor.name for tensor in self.step(step).tensors]

    def tensor(self, name: str | Tensor, step: int | None = None) -> Array:
        """A tensor's values, recomputed if need be, and checked against its recorded summary.

        A weight is as the step found it, and a gradient as the optimizer got it.
        """
        if isinstance(name, Tensor):
            return self.tensor(name.name, name.step if step is None else step)
        return self.step(step).tensor(name).values()

    def find(self, test: str | Callable[[Tensor], object], step: int | None = None) -> list[Tensor]:
        """The tensors that pass a predicate, a named filter, or an expression as `lt -f` takes."""
        return self.step(step).find(test)

    def run(self, command: str) -> View:
        """Run a command of the prompt. It raises UsageError where the prompt would show one."""
        if not isinstance(command, str):
            raise UsageError(f"a command is a string, not {type(command).__name__}.")
        view = self._shell.execute(command)
        if view.request is None:
            return View(view)
        if view.request.kind != "notice":
            raise UsageError(f"`{command.strip()}` works only at a prompt.")
        return View(views.View(view.data, [views.Paragraph(view.request.argument)]))

    def add_command(
        self,
        name: str,
        function: Callable[..., object],
        *,
        aliases: Iterable[str] = (),
        help: str | None = None,
    ) -> None:
        """`function(step, *words)` returns what to show: text, a list, a dict or a `View`."""
        names = (name, aliases) if isinstance(aliases, str) else (name, *aliases)
        self._cursor.registry.add(extensions.command(names, function, help))

    def add_completions(self, command: str, words: extensions.Words) -> None:
        """Offer these after a command. A function is given the word so far."""
        registry = self._cursor.registry
        completer = extensions.completer(words)
        registry.completers.setdefault(registry.find(command), []).append(completer)

    def add_tensor_filter(self, name: str, predicate: Callable[[Tensor], object]) -> None:
        """Name a test of tensors, for `lt -f` and `find`."""
        self._cursor.registry.add_filter(name, extensions.tensor_filter(name, predicate))

    def set_help_intro(self, text: str) -> None:
        """Set what `help` shows before the commands."""
        self._cursor.registry.introduction = str(text)

    def ui(
        self,
        *,
        title: str | None = None,
        command: str | None = None,
        on_exit: Callable[[], object] | None = None,
    ) -> None:
        """Open the terminal UI, or with no terminal a plain prompt, until the user leaves.

        It begins with `command`, by default the report, and calls `on_exit` however it ends.
        """
        from tdbg.ui import interactive

        try:
            interactive.run(self._shell, title=title, command=command or OPENING)
        finally:
            if on_exit is not None:
                on_exit()

    def __repr__(self) -> str:
        return f"<Recording {self._shell.title}: {self.status}, {self.steps} steps>"


def _whole(step: int) -> int:
    """NumPy's integers will do. 3.0 would find step 3, and then be its number for all."""
    try:
        return operator.index(step)
    except TypeError:
        raise UsageError(f"a step is a whole number, not {step!r}.") from None
