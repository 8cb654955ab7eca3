"""One run of a graph, by a function or a session, and what it is taken to have done."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tdbg.capture.arrays import Sight
from tdbg.capture.clock import Lap
from tdbg.capture.log import Value
from tdbg.frameworks.regions import nonfinite_kinds
from tdbg.frameworks.tensorflow.events import Mark, Moment, Place
from tdbg.frameworks.tensorflow.interpreter import Taken
from tdbg.frameworks.tensorflow.programs import Program
from tdbg.frameworks.tensorflow.sights import look, on_host, share_memory
from tdbg.frameworks.tensorflow.variables import Variable
from tdbg.model.location import Stack


@dataclass
class Call:
    """A result is None if it is no tensor. `new` has each variable's value afterwards."""

    program: Program
    arguments: list[Any]  # with a `Variable` for each handle of one
    old: dict[Variable, Any]
    stack: Stack
    place: Place
    variable_of: Callable[[Any], Variable | None]
    assign: Callable[[Variable, Any], None]
    lap: Lap | None = None
    results: Sequence[Any] = ()
    new: dict[Variable, Any] = field(default_factory=dict)
    taken: Taken = field(default_factory=dict)
    sights: list[Sight | None] = field(default_factory=list)  # of the results
    changes: dict[Variable, Sight] = field(default_factory=dict)
    fetches: Sequence[str] = ()  # the names of a session's results
    read: dict[Variable, Value] = field(default_factory=dict)  # the old values, in the log

    def is_moved(self, variable: Variable) -> bool:
        old, new = self.old[variable], self.new[variable]
        return old is not None and new is not None and not share_memory(old, new)

    def rewind(self) -> None:
        """Undo the writes that come after the point which the log has reached."""
        for variable, tensor in self.new.items():
            if variable.tensor is not tensor and self.is_moved(variable):
                with contextlib.suppress(Exception):  # It must not hide why the program stops.
                    self.assign(variable, variable.tensor)

    def may_update(self, weights: Sequence[Variable]) -> bool:
        if self.program.marks(Moment.UPDATE_BEGINS):
            return True
        return self.program.writes and any(
            self.is_moved(x) and look(self.old[x]).row != look(self.new[x]).row for x in weights
        )

    def passes(self) -> list[list[Variable]]:
        """The variables that each backward pass is for."""
        found = (self.variables_of(mark) for mark in self.program.marks(Moment.BACKWARD_BEGINS))
        return [variables for variables in found if variables]

    def updates(self) -> list[tuple[Mark, int]]:
        """Of each optimizer, with the number of times that it stepped."""
        found: dict[int, tuple[Mark, int]] = {}
        for mark in self.program.marks(Moment.UPDATE_BEGINS):
            assert mark.optimizer is not None
            key, counter = mark.optimizer.key, self.variable_of(mark.optimizer.counter)
            variables = [
                *(found[key][0].variables if key in found else ()),
                *self.variables_of(mark),
            ]
            count = found[key][1] + 1 if key in found else 1
            if counter is not None and self.old.get(counter) is not None:
                before, after = (int(on_host(each[counter])) for each in (self.old, self.new))
                count = after // mark.optimizer.per_update - before // mark.optimizer.per_update
            rate = self.variable_of(mark.factor)
            found[key] = mark._replace(variables=variables, gradients=(), factor=rate), count
        return [(mark, count) for mark, count in found.values() if count > 0]

    def variables_of(self, mark: Mark) -> list[Variable]:
        return [variable for variable in map(self.variable_of, mark.variables) if variable]

    @property
    def has_lowered_a_scale(self) -> bool:
        """Whether a loss scaler skipped an update, perhaps for a loss that is not finite."""
        scales = (self.variable_of(m.factor) for m in self.program.marks(Moment.SCALER_ENDS))
        return any(
            on_host(self.new[scale]) < on_host(self.old[scale])
            for scale in scales
            if scale in self.changes and self.old[scale] is not None
        )

    @property
    def spoiled(self) -> list[Variable]:
        return [
            variable
            for variable, sight in self.changes.items()
            if variable.kind and nonfinite_kinds(sight.row) & ~nonfinite_kinds(variable.row)
        ]

    @property
    def pattern(self) -> tuple[int, ...]:
        """Which kinds of non-finite values each result has."""
        sights = *self.sights, *self.changes.values()
        return tuple(nonfinite_kinds(sight.row) if sight else 0 for sight in sights)
