"""From a recording to the best script that shows its fault."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tdbg.analysis import wording
from tdbg.analysis.job import Job
from tdbg.analysis.origins import failures
from tdbg.analysis.repro import trial
from tdbg.analysis.repro.cropping import cropped
from tdbg.analysis.repro.labels import Labeller
from tdbg.analysis.repro.sketches import Sketcher
from tdbg.analysis.repro.spellers import Speller, speller_of
from tdbg.analysis.repro.trial import Trial
from tdbg.errors import UsageError
from tdbg.model.quoting import WIDTH, comment
from tdbg.model.sketch import Script, Sketch
from tdbg.recording import folder
from tdbg.recording.part import Part

_MOST_LINES = 59  # and one that the file's seal takes
_MOST_LINES_OF_A_PARAGRAPH = 4


class Reproduction(NamedTuple):
    """`caveat` says what the script does not show, even if its trial went well."""

    script: Script
    trial: Trial
    caveat: str


class Reproducer:
    """It refuses at once a recording that has nothing to reproduce."""

    def __init__(self, job: Job) -> None:
        self._job, self._name = job, folder.shown(job.path)
        if job.part is not None and job.part.has_only_dumps:
            raise UsageError(
                f"{self._name} holds only dumps, whose ops are never run. "
                "Record the program with `tdbg run` to get a reproduction."
            )
        if job.part is None or job.status not in ("nonfinite", "error"):
            raise UsageError(f"{self._name} has no harm and no error, so nothing to reproduce.")
        self._part: Part = job.part
        self.framework = self._part.status.framework
        self.speller: Speller = speller_of(self.framework)

    def best(self, run: Callable[[Script, str], Trial] = trial.run) -> Reproduction:
        """The first form that shows the fault when it is run, or else the first of all."""
        tried: dict[str, Reproduction] = {}
        for script, caveat in self._short_ones_first():
            if script.code not in tried:
                result = Reproduction(script, run(script, self.speller.DATA_SUFFIX), caveat)
                if not result.trial.shortfall:
                    return result
                tried[script.code] = result
        if not tried:
            raise UsageError(
                f"{self._name} does not hold the values or ops that a reproduction needs. "
                "`tdbg report` says what is known of the fault."
            )
        first = next(iter(tried.values()))
        warning = _paragraph(
            f"This did NOT show the fault when tdbg ran it: {first.trial.shortfall}."
        )
        code = "\n".join([*warning, "#", first.script.code])
        return first._replace(script=first.script._replace(code=code))

    def _short_ones_first(self) -> Iterator[tuple[Script, str]]:
        labeller, long_ones = Labeller(self._part), []
        headline, sketches = self._subject()
        possible = (each for each in sketches if self.speller.HAS_AUTOGRAD or not each.backward)
        for sketch in map(cropped, possible):
            script = self.speller.write(labeller.labelled(sketch))
            paragraphs = [*headline, sketch.caveat, self._provenance()]
            header = [line for text in paragraphs for line in _paragraph(text)]
            script = script._replace(code="\n".join([*header, "", script.code]))
            if script.code.count("\n") <= _MOST_LINES:
                yield script, sketch.caveat
            else:
                long_ones.append((script, sketch.caveat))
        yield from long_ones

    def _subject(self) -> tuple[list[str], Iterator[Sketch]]:
        part, verdict = self._part, self._job.verdict
        sketcher = Sketcher(part, self.speller.can_spell)
        if verdict is not None:
            origin = verdict.origin
            when = f"{wording.PHASES.get(origin.phase, origin.phase)} of step {origin.step}"
            title = f"{verdict.value} born in {when}, at {wording.place(verdict.frame)}."
            hints = [
                f"Just before, at {wording.place(place.frame)}: {place.label}."
                for place in verdict.places
                if place.role == "hint"
            ]
            return [title, origin.cause, *hints], sketcher.of_harm(verdict)
        failure = part.status.failure
        node = part.node(failure.node) if failure and failure.node else None
        if failure is None or node is None:
            raise UsageError(f"no op raised the error in {self._name}, so no ops reproduce it.")
        title = f"{failure.type} raised in step {failure.step}, at {wording.place(node.location)}."
        return [title, failures.reason(node)], sketcher.of_error(failure, node)

    def _provenance(self) -> str:
        """With no folders and no arguments, which may be private."""
        status, command = self._part.status, self._job.manifest["command"]
        program = next((os.path.basename(w) for w in command if w.endswith(".py")), "a program")
        version = status.versions.get(status.framework, "")
        return f"From a run of {program} on {status.framework} {version}."


def _paragraph(text: str) -> list[str]:
    lines = textwrap.wrap(text, WIDTH - 2, max_lines=_MOST_LINES_OF_A_PARAGRAPH)
    return [comment(line) for line in lines]
