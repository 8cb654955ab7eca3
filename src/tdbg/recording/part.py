"""One process's part of a recording: its own files, with dumps standing in for what they lack."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tdbg.errors import UsageError
from tdbg.model.dtypes import Array
from tdbg.model.dumped import DumpedTensor, serial_of
from tdbg.model.dumps import Dump, Run
from tdbg.model.graph import Block, Step, Tensor
from tdbg.recording.folder import RUNS
from tdbg.recording.history import History
from tdbg.recording.own_files import OwnFiles

if TYPE_CHECKING:
    from tdbg.recording.dumped.of_runs import OfRuns
    from tdbg.recording.dumped.source import Source


class Part(OwnFiles):
    """Dumps give the steps whose ops are not kept, and more values in those whose ops are."""

    @functools.cached_property
    def runs(self) -> dict[int, Run]:
        """The outputs of debug ops, by step."""
        if not any(self.path.glob(RUNS)):
            return {}
        from tdbg.recording import runs  # A run that dumps nothing does not wait for it to load.

        return runs.merged(self._read_all(RUNS, runs.read))

    @property
    def dumped(self) -> Source | None:
        """The steps that its dumps show."""
        return self._of_runs

    @property
    def has_only_dumps(self) -> bool:
        """Then no process has looked for harm."""
        return not self._has_ops and self.dumped is not None

    @property
    def steps_told(self) -> int:
        """As `step_count`, as far as that is known without reading any ops."""
        if not self._is_lazy or self.has_only_dumps:
            return self.step_count
        return max(self.status.steps, self.harm.step + 1 if self.harm else 0)

    @property
    def step_count(self) -> int:
        return max(self.status.steps, *(step + 1 for step in [-1, *self.kept_steps]))

    def step(self, number: int) -> Step:
        if number in self._steps or self.packed(number):
            return super().step(number)
        if self.dumped and number in self.dumped:
            return self.dumped.step(number)
        raise UsageError(self._why_no_step(number))

    def block(self, serial: int) -> Block | None:
        if serial < 0 and self.dumped and serial_of(serial) in self.dumped:
            return self.step(serial_of(serial)).blocks[0]
        return super().block(serial)

    def read_history(self) -> History:
        if self.has_only_dumps and self.dumped:
            return self.dumped.history()
        return super().read_history()

    def has(self, tensor: Tensor) -> bool:
        if isinstance(tensor, DumpedTensor):
            return tensor.evidence.has_values
        return super().has(tensor) or (self._of_runs is not None and self._of_runs.holds(tensor))

    def stored(self, tensor: Tensor) -> Array | None:
        if isinstance(tensor, DumpedTensor):
            return tensor.evidence.values()
        if (array := super().stored(tensor)) is None and self._of_runs is not None:
            array = self._of_runs.values_of(tensor)
            return None if array is None else array[tensor.layout.unrepeated]
        return array

    def dumps_of(self, tensor: Tensor) -> Sequence[Dump]:
        """The outputs of the debug ops that watched it."""
        if isinstance(tensor, DumpedTensor):
            return tensor.evidence.dumps
        return self._of_runs.dumps_of(tensor) if self._of_runs else ()

    @functools.cached_property
    def _of_runs(self) -> OfRuns | None:
        if not self.runs:
            return None
        from tdbg.recording.dumped.of_runs import OfRuns  # Most parts have none.

        return OfRuns(self.path, self.runs, self.note)

    def _kept_steps(self) -> set[int]:
        return super()._kept_steps().union(self.dumped.numbers if self.dumped else ())

    def _steps_with_values(self) -> set[int]:
        steps = super()._steps_with_values()
        if self.dumped is not None:
            only_dumped = set(self.dumped.numbers) - super()._kept_steps()
            steps.update(filter(self.dumped.has_values, only_dumped))
        return steps

    def _why_no_step(self, number: int) -> str:
        if not 0 <= number < self.step_count:
            return f"there is no step {number}: the run has {self.step_count} steps, from 0."
        if self.has_only_dumps:
            return (
                f"step {number} has no dumps. There are those of {describe_steps(self.kept_steps)}."
            )
        return (
            f"the ops of step {number} were thinned away{', or damaged' * bool(self.damage)}. "
            f"This recording keeps those of {describe_steps(self.kept_steps)}."
        )


def describe_steps(steps: list[int]) -> str:
    """Such as "steps 0 and 17 to 32"."""
    words = in_runs(steps)
    if len(steps) < 2:
        return f"step {steps[0]}" if steps else "no step"
    return "steps " + " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def in_runs(numbers: Sequence[int]) -> list[str]:
    """Rising numbers, with three or more in a row as "17 to 32"."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and number == runs[-1][-1] + 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    return [
        word for run in runs for word in ([f"{run[0]} to {run[-1]}"] if run[2:] else map(str, run))
    ]
