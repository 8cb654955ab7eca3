"""The functions and classes of `import tdbg`."""

from __future__ import annotations

import contextlib
import difflib
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

from tdbg.analysis.job import Job
from tdbg.analysis.replay import NotKept, Replayer
from tdbg.analysis.verdict import Origin
from tdbg.errors import UsageError, ValueUnavailable
from tdbg.model.dtypes import Array
from tdbg.model.graph import Step
from tdbg.notices import say
from tdbg.options import Options
from tdbg.recording import folder
from tdbg.recording.part import Part, describe_steps
from tdbg.session import current
from tdbg.session.plan import Plan

__all__ = ["Origin", "Recording", "open", "record", "step"]


@contextlib.contextmanager
def record(
    out: str | os.PathLike[str] | None = None,
    *,
    keep_going: bool = False,
    engine: str = "auto",
    max_disk: int | str | None = None,
    max_memory: int | str | None = None,
) -> Iterator[Path | None]:
    """Record the block, as `tdbg run` records a program. Gives the recording's folder.

    On harm, it prints the report and raises `tdbg.Harm`, unless `keep_going` is set. If the disk
    is full, the block runs unrecorded and the folder is None.
    """
    options = Options.parse(
        keep_going=keep_going, engine=engine, max_disk=max_disk, max_memory=max_memory
    )
    try:
        path = folder.create(out, [sys.executable, *sys.argv])
    except OSError as error:
        say(f"cannot record: {error.strerror}. The program runs unrecorded.")
        path = None
    if path is None:
        yield None
        return
    say(f"recording to {folder.shown(path)}")
    with current.instead(Plan(path, options, "main", role_after_fork="bystander")):
        yield path


def step() -> None:
    """End the current step. Once this is called, tdbg no longer guesses where steps end.

    It does nothing in a program that is not being recorded.
    """
    if (session := current.session()) is not None:
        session.end_step()


def open(path: str | os.PathLike[str] | None = None) -> Recording:
    """Open a recording, by default the latest. It shows the run as it is at this moment."""
    return Recording(folder.latest() if path is None else Path(path))


class Recording:
    """A recording, as `tdbg.open` gives it."""

    def __init__(self, path: Path) -> None:
        self._job = Job(path)

    @property
    def status(self) -> str:
        """One of "nonfinite", "error", "incomplete" and "ok"."""
        return self._job.status

    @property
    def steps(self) -> int:
        """How many steps were seen, thinned ones too."""
        return self._job.steps

    @property
    def origin(self) -> Origin | None:
        verdict = self._job.verdict
        return None if verdict is None else verdict.origin

    def tensor_names(self, step: int | None = None) -> list[str]:
        """The tensors of a step in the order they were made, by the names that `tensor` takes."""
        tensors = self._step(step).tensors
        return list(dict.fromkeys(t.name for t in sorted(tensors.values(), key=lambda t: t.ref)))

    def tensor(self, name: str, step: int | None = None) -> Array:
        """A tensor's values, recomputed if need be, and checked against its recorded summary.

        `step` defaults to the origin's, or else the last. A weight is as the step found it, and a
        gradient as the optimizer got it.
        """
        part, chosen = self._part(), self._step(step)
        tensor = chosen.tensors.get(name) or chosen.tensors.get(f"{name}:0")
        if tensor is None:
            near = difflib.get_close_matches(name, chosen.tensors, 3)
            hint = f" The nearest names are {', '.join(near)}." if near else ""
            raise UsageError(f"step {chosen.number} has no tensor {name!r}.{hint}")
        replayer = Replayer(part, part.status)
        try:
            values = replayer.value(tensor).copy()
        except ValueUnavailable as error:
            why = _why_not_kept(part, chosen.number, error) if isinstance(error, NotKept) else error
            raise ValueUnavailable(
                f"step {chosen.number} has no values for {name}: {why}"
            ) from None
        if tensor in replayer.rounded:
            message = f"replay of {name} differs from the recorded run in its rounding"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return values

    def __repr__(self) -> str:
        return f"<Recording {folder.shown(self._job.path)}: {self.status}, {self._job.steps} steps>"

    def _part(self) -> Part:
        if self._job.part is None or not self._job.steps:
            raise UsageError(f"{folder.shown(self._job.path)} holds no ops.")
        return self._job.part

    def _step(self, number: int | None) -> Step:
        part, verdict = self._part(), self._job.verdict
        if number is None:
            number = verdict.recorded_step if verdict else max(part.kept_steps, default=0)
        return part.step(number + part.step_count if -part.step_count <= number < 0 else number)


def _why_not_kept(part: Part, step: int, error: NotKept) -> str:
    if step not in part.steps_with_values:
        if part.status.ending == "running":
            return "values are written on harm, at exit and on SIGTERM, and none of these has come."
        return f"this recording keeps values for {describe_steps(part.steps_with_values)}."
    if part.status.over_memory or part.status.over_disk:
        return (
            f"{error} A larger --max-{'memory' if part.status.over_memory else 'disk'} keeps more."
        )
    return f"{error} Of a large table, only the rows that the step read are kept."
