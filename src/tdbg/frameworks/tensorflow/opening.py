"""Runs a call again op by op, and pairs what that gives with what the real run gave."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from tdbg.capture.recorder import Recorder
from tdbg.frameworks.regions import Closed, Refusals, why_closed
from tdbg.frameworks.tensorflow import internals
from tdbg.frameworks.tensorflow.calls import Call
from tdbg.frameworks.tensorflow.events import Mark, Moment, Ran
from tdbg.frameworks.tensorflow.interpreter import Interpreter, Missing, TooLarge
from tdbg.frameworks.tensorflow.places import Places
from tdbg.frameworks.tensorflow.sights import has_numbers, look
from tdbg.frameworks.tensorflow.variables import Variable


class Opened(NamedTuple):
    """`pairs` has what the ops gave, each with what the real run did."""

    tape: list[Ran | Mark]
    results: list[Any]
    pairs: list[tuple[Any, Any]]
    spoiled: list[Any]  # what they gave for the variables that the real run spoiled
    has_redrawn: bool

    def is_alike(self, *, is_needed: bool) -> bool:
        """Other random numbers give other values, of use only if they show the same fault.

        A fused kernel may drop a NaN that its ops pass on, so a fault need not spread alike.
        """
        sights = [(look(made), look(real)) for made, real in self.pairs]
        if any(made.layout.shape != real.layout.shape for made, real in sights):
            return False
        if any(look(made).is_nonfinite for made in filter(has_numbers, self.spoiled)):
            return True
        is_same = all(made.is_nonfinite == real.is_nonfinite for made, real in sights)
        return is_same and (is_needed or not self.has_redrawn)


class Opener:
    def __init__(self, recorder: Recorder, places: Places) -> None:
        self._recorder, self._places, self._refusals = recorder, places, Refusals()

    def interpreter(self, call: Call) -> Interpreter:
        most_ops = self._recorder.most_nodes
        return Interpreter(self._places, dict(call.old), call.taken, call.variable_of, most_ops)

    def open(self, call: Call, *, is_told: bool, is_due: bool) -> Opened | None:
        """Unless it `is_due`, its tensors must fit the memory budget."""
        lessons, interpreter = call.program.lessons, self.interpreter(call)
        if lessons.failure or (lessons.is_too_large and not is_due):
            return None
        if not is_due:
            interpreter.room = self._recorder.keeper.budget
        try:
            results = _results(call, interpreter)
        except TooLarge:
            lessons.is_too_large = True
            return None
        except Exception as error:
            lessons.failure = why_closed(error)
            if is_told:
                self._refusals.tell(call.program.name, lessons.failure)
            return None
        if results is None:
            return None
        held, lessons.redraws = interpreter.held, interpreter.has_redrawn
        _learn(call, interpreter.tape, results)
        # A graph rounds otherwise than its ops, so they may change a variable that it does not.
        written = (x for x in call.new if x in call.changes or held[x] is not call.old[x])
        pairs = [
            *zip(results, call.results, strict=True),
            *((held[x], call.new[x]) for x in written),
        ]
        pairs = [pair for pair in pairs if all(map(has_numbers, pair))]
        spoiled = [held[variable] for variable in call.spoiled]
        return Opened(interpreter.tape, results, pairs, spoiled, interpreter.has_redrawn)


def _results(call: Call, interpreter: Interpreter) -> list[Any] | None:
    """None if, by other rounding, the ops took a branch that leaves out a write."""
    with internals.unobserved():
        results = interpreter.run(call.program, call.arguments, call.place)
    for at, result in enumerate(results):
        if isinstance(result, Variable) and call.sights[at] is not None:
            results[at] = result = interpreter.read(result, call.place)
        if isinstance(result, Missing) and call.sights[at] is not None:
            raise Closed(result.reason)
    for variable in () if interpreter.has_redrawn else call.changes:
        if variable.kind and interpreter.held[variable] is call.old[variable]:
            if variable not in interpreter.passed_over:
                return None
            raise Closed(f"an op that cannot be run again writes {variable.label}")
    return results


def _learn(call: Call, tape: Sequence[Ran | Mark], results: Sequence[Any]) -> None:
    """Which results are losses and gradients, for the calls that stay closed."""
    positions, lessons = {id(x): at for at, x in enumerate(results)}, call.program.lessons
    ends = [x for x in tape if isinstance(x, Mark) and x.moment is Moment.BACKWARD_ENDS]
    ends = [mark for mark in ends if any(isinstance(x, Variable) for x in mark.variables)]
    lessons.loss_at = [positions[id(x)] for mark in ends for x in mark.losses if id(x) in positions]
    lessons.gradient_at = {
        variable: positions[id(gradient)]
        for mark in ends
        for variable, gradient in zip(mark.variables, mark.gradients, strict=True)
        if isinstance(variable, Variable) and id(gradient) in positions
    }
