"""The tensor list and the node tree."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tdbg.analysis.figures.health import ModuleHealth
from tdbg.analysis.index import enclosing
from tdbg.commands import cells
from tdbg.commands.browsing.tree import health_in_words, origin_in_step
from tdbg.commands.cursor import Cursor
from tdbg.commands.watching import data
from tdbg.commands.watching.desk import desk_of
from tdbg.model.graph import Tensor
from tdbg.model.hits import Tally
from tdbg.ui.web.catalog import (
    OUTSIDE,
    Branch,
    Catalog,
    Choice,
    catalog_of,
    hits_in_step,
)
from tdbg.ui.web.routes import Query, route
from tdbg.ui.web.windows import window

_FEW_BRANCHES = 3


@route("tensors/list")
def listing(cursor: Cursor, query: Query) -> dict[str, Any]:
    index, catalog, scope = cursor.index, catalog_of(cursor), query.text("scope", "")
    chosen = catalog.choose(cursor, _choice(query))
    tensors = chosen.listed(scope, query.text("sort", "timestamp"), reverse=query.flag("reverse"))
    hits, origin = hits_in_step(cursor), origin_in_step(cursor)

    def row(tensor: Tensor) -> dict[str, Any]:
        layout, summary = tensor.layout, tensor.summary
        has_moments = summary is not None and summary.count > summary.nonfinite
        return _marks(tensor, origin, hits.get(tensor.name, ())) | {
            "order": index.order(tensor),
            "node": tensor.node.name,
            "op": tensor.node.op,
            "dtype": layout.dtype,
            "shape": cells.shape(layout),
            "size": cells.extent(layout),
            "summary": cells.summary_data(summary) if has_moments else None,
        }

    module = catalog.modules.get(scope) if scope else None
    return window(query, tensors, row) | {
        "total": len(index.tensors),
        "module": module and _module(cursor, module),
        "has_unlisted_hits": any(tally.unlisted for tally in desk_of(cursor).tallies(cursor)),
    }


@route("tensors/tree")
def tree(cursor: Cursor, query: Query) -> dict[str, Any]:
    """`flipped` has a line for each module that the user has opened or closed.

    The answer gives it again, with what it takes to bring the module `reveal` into sight.
    """
    catalog, choice, origin = catalog_of(cursor), _choice(query), origin_in_step(cursor)
    usual = {*catalog.modules, OUTSIDE} if choice.search else _open_at_first(catalog, origin)
    wanted, hits = query.text("reveal", ""), hits_in_step(cursor)
    opened = usual ^ {*query.text("flipped", "").split("\n")} | {*enclosing(wanted)[1:]}
    with_tensors = not query.flag("only_modules")
    rows = catalog.choose(cursor, choice).tree(opened, with_tensors=with_tensors)

    def row(item: Branch | Tensor) -> dict[str, Any]:
        if isinstance(item, Branch):
            module = catalog.modules.get(item.scope)
            can_open = bool(item.scope) and (with_tensors or bool(module and module.children))
            return item._asdict() | {
                "can_open": can_open,
                "module": module and _module(cursor, module),
            }
        scope = catalog.scope_of(item)
        prefix = f"{scope}{'.' if item.own_name else '/'}"
        if prefix not in item.name:  # TensorFlow has slashes between its scopes.
            prefix = prefix.replace(".", "/")
        return _marks(item, origin, hits.get(item.name, ())) | {
            "label": "".join(item.name.rsplit(prefix, 1)) if scope else item.name,
            "scope": scope,
            "depth": max(len(enclosing(scope)), 2),
        }

    found = (at for at, r in enumerate(rows) if isinstance(r, Branch) and r.scope == wanted)
    facts = {"flipped": sorted((opened ^ usual) - {""}), "revealed": next(found, 0)}
    return window(query, rows, row) | facts


def _choice(query: Query) -> Choice:
    return Choice(*(query.text(name, usual) for name, usual in Choice()._asdict().items()))


def _open_at_first(catalog: Catalog, origin: Tensor | None) -> set[str]:
    """The way to the origin, and the two outer levels where they branch little."""
    opened = {*enclosing(catalog.scope_of(origin))} if origin else set()
    outer = [catalog.modules[""]]
    for _ in range(2):
        outer = [child for module in outer for child in module.children if child.children]
        outer = outer if len(outer) <= _FEW_BRANCHES else []
        opened |= {module.scope for module in outer}
    return opened


def _marks(tensor: Tensor, origin: Tensor | None, hits: Sequence[Tally]) -> dict[str, Any]:
    watchpoints = map(data.of_watchpoint, hits)
    return {
        "name": tensor.name,
        "bad": cells.bad_in(tensor),
        "is_deliberate": tensor.deliberate,
        "is_origin": tensor is origin,
        "hits": [{key: each[key] for key in ("number", "badge", "text")} for each in watchpoints],
    }


def _module(cursor: Cursor, module: ModuleHealth) -> dict[str, Any]:
    health = health_in_words(cursor.links, module, origin_in_step(cursor))
    return {
        "health": health.text,
        "tone": health.style,
        "ops": module.ops,
        "weights": module.weights,
        "gradient_norm": module.gradient_norm,
    }
