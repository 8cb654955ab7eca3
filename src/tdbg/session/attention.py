"""Which steps need a closer look than light mode and compiled code give by themselves."""

from __future__ import annotations

from tdbg.options import Options
from tdbg.session.crew import Crew


class Attention:
    def __init__(self, options: Options, crew: Crew) -> None:
        self._options, self._crew = options, crew
        self._kept_steps = range(*options.steps)
        self.is_mostly_light = options.light or bool(self._kept_steps)

    def may_be_light(self, step: int) -> bool:
        return not (self._is_asked_for(step) or self._crew.findings.wants_summaries(step))

    def wants_every_op(self, step: int, *, unasked_too: bool) -> bool:
        if self._crew.dumper is not None or (self._options.hash and not self.is_mostly_light):
            return True
        is_for_findings = unasked_too and not self._options.light
        return self._is_asked_for(step) or (
            is_for_findings and self._crew.findings.wants_look(step)
        )

    def _is_asked_for(self, step: int) -> bool:
        crew = self._crew
        return (
            step in self._kept_steps
            or crew.steering.has_prompt
            or (crew.watcher is not None and crew.watcher.wants_summaries)
        )
