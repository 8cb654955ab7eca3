"""What the adapters share in logging a call of compiled code, and in trying to open it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tdbg.capture.log import Value
from tdbg.capture.scribe import Scribe
from tdbg.model import families
from tdbg.model.location import Stack
from tdbg.model.op import INPUT, Stage, Trait
from tdbg.model.summary import FINITE_PREFIX, Summary
from tdbg.notices import say


class Closed(Exception):
    """Why a call cannot be opened, in words that follow "as"."""


class Refusals:
    """Tells the user of each once."""

    def __init__(self) -> None:
        self._told: set[tuple[str, str]] = set()

    def tell(self, name: str, why_closed: str) -> None:
        if (name, why_closed) not in self._told:
            self._told.add((name, why_closed))
            say(f"{name} cannot be opened, as {why_closed}. Only its results are checked.")


def why_closed(error: Exception) -> str:
    """Some ops exist only when compiled, or need more memory alone than they do when fused."""
    if isinstance(error, Closed):
        return str(error)
    text = str(error).partition("\n")[0]
    return f"its ops do not run one by one ({type(error).__name__}: {text})"


def nonfinite_kinds(row: bytes | None) -> int:
    """A bit for each of NaN, -Inf and +Inf that a summary counts."""
    if row is None or row.startswith(FINITE_PREFIX):
        return 0
    summary = Summary.unpack(row)
    return bool(summary.nan) | bool(summary.neg_inf) << 1 | bool(summary.pos_inf) << 2


def log_opening(scribe: Scribe, region: int, twins: Sequence[Value] = (), **facts: Any) -> None:
    """What came of opening the node `region`: the `twins` of its outputs, or else a `failure`."""
    log = scribe.recorder.log
    at = log.sites[region]
    site = scribe.site(
        families.OPENED, at.stack, traits=Trait.IMPURE, scope=at.scope, related=at.related
    )
    scribe.add(site, log.stages[region], ({"region": region} | facts,), twins)


def log_request(scribe: Scribe, stack: Stack, feeds: dict[str, Value], fetches: list[str]) -> None:
    """What a run of a graph is given and asked for, by the program's names."""
    traits = Trait.IMPURE | Trait.SHAPE_ONLY
    site = scribe.site(families.GRAPH_RUN, stack, traits=traits, parameters=("inputs",))
    arguments = [INPUT] * len(feeds), {"feeds": list(feeds), "fetches": fetches}
    scribe.add(site, Stage.LOADING.value, arguments, list(feeds.values()))


def log_fetch(scribe: Scribe, stack: Stack, name: str, value: Value) -> None:
    site = scribe.site(families.FETCH, stack, traits=Trait.IMPURE, parameters=("x",))
    scribe.add(site, Stage.FORWARD.value, (INPUT, {"name": name}), [value])
