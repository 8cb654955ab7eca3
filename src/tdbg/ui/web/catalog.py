"""A step's tensors by kind and by module, for a front end that lists and folds them.

The latest answers are kept, since a list that scrolls asks for each of them many times.
"""

from __future__ import annotations

import functools
import weakref
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tdbg.analysis.figures.health import ModuleHealth
from tdbg.analysis.index import StepIndex, enclosing
from tdbg.commands.browsing import filters
from tdbg.commands.browsing.tensors import SORTINGS, ordered
from tdbg.commands.browsing.tree import modules_of
from tdbg.commands.cursor import Cursor
from tdbg.commands.suggest import hint
from tdbg.commands.watching.desk import desk_of
from tdbg.errors import UsageError
from tdbg.model.graph import Tensor
from tdbg.model.hits import Tally
from tdbg.model.op import PHASES
from tdbg.watching import roster, selection
from tdbg.watching.choices import unknown

KINDS = (*selection.KINDS, "nonfinite", "hit")
OUTSIDE = "."  # stands for the scope of what is in no module


class Choice(NamedTuple):
    """`search` is a part of the name, in any letter case. `filter` is as `lt -f` takes it."""

    kind: str = "any"
    phase: str = ""
    search: str = ""
    filter: str = ""


class Branch(NamedTuple):
    """A module in the tree, with the number of chosen tensors in it."""

    scope: str
    depth: int
    tensors: int
    is_open: bool


class Catalog:
    def __init__(self, cursor: Cursor) -> None:
        index, buffers = cursor.index, frozenset(cursor.part.status.buffers)
        self.number, self.modules = index.number, modules_of(cursor)
        made = (tensor for block in index.step.blocks for tensor in block.tensors)
        self._entries = dict(zip(made, roster.entries_of(index.step, buffers), strict=True))
        self._listed = index.tensors
        self._latest: tuple[object, Chosen] | None = None

    def scope_of(self, tensor: Tensor) -> str:
        """A weight's gradient and its optimizer state lie in the weight's module."""
        scope = self._entries[tensor].scope
        while scope not in self.modules:
            scope = scope.rpartition(".")[0]
        return scope

    def choose(self, cursor: Cursor, choice: Choice) -> Chosen:
        hit_names = set(hits_in_step(cursor)) if choice.kind == "hit" else set()
        if self._latest is None or self._latest[0] != (choice, hit_names):
            found = _narrowed(cursor, self._of_kind(choice.kind, hit_names), choice)
            self._latest = (choice, hit_names), Chosen(self, found)
        return self._latest[1]

    def _of_kind(self, kind: str, hit_names: set[str]) -> list[Tensor]:
        if kind == "nonfinite":
            return [tensor for tensor in self._listed if tensor.is_nonfinite]
        if kind == "hit":
            return [tensor for tensor in self._listed if tensor.name in hit_names]
        if (is_of_kind := selection.KINDS.get(kind)) is None:
            raise unknown("kind", kind, KINDS)
        return [tensor for tensor in self._listed if is_of_kind(self._entries[tensor])]


class Chosen:
    """The tensors that pass a choice, as a list and as a tree."""

    def __init__(self, catalog: Catalog, tensors: list[Tensor]) -> None:
        self._catalog, self._tensors = catalog, tensors
        self._latest: tuple[object, list[Tensor]] = None, []

    def listed(self, scope: str, sort_by: str, *, reverse: bool) -> list[Tensor]:
        if sort_by not in SORTINGS:
            raise unknown("column", sort_by, SORTINGS)
        if self._latest[0] != (key := (scope, sort_by, reverse)):
            self._latest = key, ordered(self._within(scope), sort_by, reverse=reverse)
        return self._latest[1]

    def tree(self, opened: Collection[str], *, with_tensors: bool) -> list[Branch | Tensor]:
        """The rows in sight. An open module shows the modules in it, and then its own tensors."""
        own = self._by_scope if with_tensors else {}

        def under(module: ModuleHealth, depth: int) -> Iterator[Branch | Tensor]:
            for child in module.children:
                if count := self.counts[child.scope]:
                    yield Branch(child.scope, depth, count, child.scope in opened)
                    if child.scope in opened:
                        yield from under(child, depth + 1)
                        yield from own.get(child.scope, ())

        rows = [Branch("", 0, len(self._tensors), True), *under(self._catalog.modules[""], 1)]
        if loose := own.get(""):
            rows.append(Branch(OUTSIDE, 1, len(loose), OUTSIDE in opened))
            rows += loose if OUTSIDE in opened else ()
        return rows

    @functools.cached_property
    def counts(self) -> Counter[str]:
        """For each module, how many are in it or in one within it."""
        counts: Counter[str] = Counter()
        for scope, tensors in self._by_scope.items():
            counts.update(dict.fromkeys(enclosing(scope), len(tensors)))
        return counts

    @functools.cached_property
    def _by_scope(self) -> dict[str, list[Tensor]]:
        """Weights and their gradients come first."""
        found: dict[str, list[Tensor]] = {}
        for tensor in sorted(self._tensors, key=lambda tensor: not tensor.own_name):
            found.setdefault(self._catalog.scope_of(tensor), []).append(tensor)
        return found

    def _within(self, scope: str) -> list[Tensor]:
        catalog = self._catalog
        if not scope:
            return self._tensors
        if scope not in catalog.modules and scope != OUTSIDE:
            near = hint(scope, catalog.modules, "The tree has them all.")
            raise UsageError(f"step {catalog.number} has no module {scope!r}.{near}")
        inner = {""} if scope == OUTSIDE else {s for s in catalog.modules if scope in enclosing(s)}
        return [tensor for tensor in self._tensors if catalog.scope_of(tensor) in inner]


_catalogs: weakref.WeakKeyDictionary[StepIndex, Catalog] = weakref.WeakKeyDictionary()


def catalog_of(cursor: Cursor) -> Catalog:
    if (index := cursor.index) not in _catalogs:
        _catalogs[index] = Catalog(cursor)
    return _catalogs[index]


def hits_in_step(cursor: Cursor) -> dict[str, list[Tally]]:
    """For each tensor's name, the watchpoints that it hit in the step."""
    found: dict[str, list[Tally]] = {}
    step = cursor.index.number
    for tally in desk_of(cursor).tallies(cursor):
        for name, streak in tally.streaks.items():
            if streak.covers(step):
                found.setdefault(name, []).append(tally)
    return found


def _narrowed(cursor: Cursor, tensors: list[Tensor], choice: Choice) -> list[Tensor]:
    if choice.phase and choice.phase not in PHASES:
        raise unknown("phase", choice.phase, PHASES)
    if choice.phase:
        tensors = [tensor for tensor in tensors if tensor.node.phase == choice.phase]
    if word := choice.search.strip().lower():
        tensors = [t for t in tensors if word in t.name.lower() or word in t.node.name.lower()]
    text = choice.filter.strip()
    return filters.select(cursor, text, tensors) if text else tensors
