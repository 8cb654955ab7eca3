"""Logs one run of a static program: as one node, or as its ops."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from tdbg.capture.arrays import Sight
from tdbg.capture.log import Value
from tdbg.capture.scribe import Scribe
from tdbg.frameworks import regions
from tdbg.frameworks.paddle.static import branches, recomputing
from tdbg.frameworks.paddle.static.listing import Key, Line, Listing
from tdbg.frameworks.paddle.static.opening import GONE, Opener
from tdbg.model import families
from tdbg.model.location import Stack
from tdbg.model.op import INPUT, Stage, Trait


@dataclass
class Run:
    listing: Listing
    opener: Opener
    scope: Any
    stack: Stack
    random_state: Any
    fetched: dict[str, Key | None]  # by name, in the order of the results
    feeds: dict[str, Sight]
    before: dict[str, Sight]  # the variables
    serial: int = -1
    values: dict[Key, Value] = field(default_factory=dict)


def log_feeds(scribe: Scribe, run: Run) -> None:
    site = scribe.site("feed", run.stack, meaning="lift_fresh", traits=Trait.IMPURE)
    for name, sight in run.feeds.items():
        run.values[run.listing.feeds[name]] = scribe.output(sight, run.stack, is_kept=True)
        scribe.add(site, Stage.FORWARD.value, ({"name": name},), ())
    values = {name: run.values[run.listing.feeds[name]] for name in run.feeds}
    regions.log_request(scribe, run.stack, values, list(run.fetched))


def log_fetches(scribe: Scribe, run: Run) -> None:
    for name, key in run.fetched.items():
        if key in run.values:
            regions.log_fetch(scribe, run.stack, name, run.values[key])


def log_region(scribe: Scribe, run: Run, results: dict[Key, Sight], failure: str | None) -> None:
    """With a `failure`, which may be empty, its ops were wanted and did not show the fault."""
    trains, inputs = bool(run.listing.gradients), list(run.values.values())
    site = scribe.site(families.COMPILED, run.stack, traits=Trait.IMPURE, parameters=("x",))
    scribe.announce(site, Stage.FORWARD.value, is_differentiable=trains)
    for key, sight in results.items():
        run.values[key] = scribe.output(sight, run.stack, is_kept=True)
    arguments = [INPUT] * len(inputs), None
    node = scribe.add(site, Stage.FORWARD.value, arguments, inputs, is_differentiable=trains)
    if failure is not None:
        regions.log_opening(scribe, node, failure=failure or None)


def log_ops(scribe: Scribe, run: Run, sights: dict[Key, Sight]) -> list[Line]:
    """Gives the branches and loops that gave NaN or Inf, and could not be opened."""
    listing, lines = run.listing, run.listing.lines
    given = {key: run.feeds.get(name, GONE) for name, key in listing.feeds.items()}
    given |= {key: run.before[name] for name, key in listing.variables.items()}
    recomputing.restore_overwritten(lines, sights, given)
    if any(line.bodies and _is_bad(line, sights) for line in lines):
        lines = branches.unrolled(lines, sights, given)
    writer, closed = _Writer(scribe, run, sights), []
    for line in lines:
        node = writer.add(line)
        for inner in line.inner:
            writer.add(inner)
        if line.why_closed and _is_bad(line, sights):
            closed.append(line)
        if line.twins or line in closed:
            twins = writer.values(line.twins)
            regions.log_opening(scribe, node, twins, failure=line.why_closed or None)
    return closed


def _is_bad(line: Line, sights: dict[Key, Sight]) -> bool:
    return any(sights.get(key, GONE).is_nonfinite for key in line.outputs)


class _Writer:
    def __init__(self, scribe: Scribe, run: Run, sights: dict[Key, Sight]) -> None:
        self._scribe, self._run, self._sights = scribe, run, sights
        listing = run.listing
        self._nodes: dict[Line | None, int] = {}
        self._learned = {listing.variables.get(name) for name in listing.gradients}
        self._written = {listing.updated.get(name) for name in listing.gradients}
        self._awaits_backward = bool(listing.gradients)
        self._place = run.stack  # for a gradient op that has no line, that of the one before it

    def values(self, keys: list[Key]) -> list[Value]:
        values = self._run.values
        for key in keys:
            if key not in values:
                values[key] = self._scribe.leaf(GONE, self._run.stack)
        return [values[key] for key in keys]

    def add(self, line: Line) -> int:
        scribe, log, run = self._scribe, self._scribe.recorder.log, self._run
        op, stage, is_backward = line.op, line.stage.value, line.stage is Stage.BACKWARD
        inputs = self.values(line.inputs)
        self._place = (line.forward.stack if line.forward else line.stack) or self._place
        stack = () if is_backward else line.stack or run.stack
        meaning = op.meaning
        if line.forward is not None and meaning != families.COMPILED:
            meaning = f"{line.forward.op.meaning}_backward"
        site = scribe.site(
            op.name,
            stack,
            meaning=meaning,
            target=op.target,
            traits=op.traits,
            parameters=op.parameters,
            scope=(line.forward or line).scope,
            related=self._place if is_backward else (),
        )
        is_learned = line.stage is Stage.FORWARD and not self._learned.isdisjoint(line.inputs)
        self._learned.update(line.outputs if is_learned else ())
        scribe.announce(site, stage, is_differentiable=is_learned)
        for key in line.outputs:
            run.values[key] = scribe.output(self._sights.get(key, GONE), stack, is_kept=True)
        if not self._written.isdisjoint(line.outputs):
            log.weight_writes.add(len(log.sites))
        if is_backward and self._awaits_backward:
            self._awaits_backward, log.first_backward = False, len(log.sites)
        forward = self._nodes.get(line.forward, -1)
        node = self._nodes[line] = scribe.add(
            site, stage, line.arguments, inputs, forward=forward, is_differentiable=is_learned
        )
        return node
