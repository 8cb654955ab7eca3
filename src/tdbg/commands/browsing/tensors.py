"""`lt`: the tensors of a step."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tdbg.analysis import wording
from tdbg.commands import cells, groups
from tdbg.commands.arguments import PLACE, node_names, op_names, pattern
from tdbg.commands.browsing import filters
from tdbg.commands.command import Argument, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.links import Links
from tdbg.commands.views import Column, Lazy, Listing, Phrase, Text, View, ViewPart
from tdbg.model.dumped import DumpedStep, known_shape
from tdbg.model.graph import Tensor

_FIGURE = 10  # cells, as in "-0.0001234"
_BAD_IN_DUMP, _MEASURED = len("100,000 NaN+Inf"), 1000


class _Sorting(NamedTuple):
    title: str
    key: Callable[[Tensor], Any] | None
    is_descending: bool = False  # at the first click


def _moment(name: str) -> Callable[[Tensor], float]:
    def key(tensor: Tensor) -> float:
        value: float | None = getattr(tensor.summary or tensor.health, name, -math.inf)
        if value is None:  # A dump tells only whether there are any.
            return tensor.is_nonfinite
        return value if value == value else -math.inf

    return key


SORTINGS = {
    "timestamp": _Sorting("#", None),
    "tensor_name": _Sorting("tensor", lambda tensor: tensor.name),
    "op_type": _Sorting("op", lambda tensor: tensor.node.site.op),
    "dtype": _Sorting("dtype", lambda tensor: tensor.layout.dtype),
    "shape": _Sorting("shape", lambda tensor: tensor.layout.shape),
    "dump_size": _Sorting("size", lambda tensor: tensor.layout.nbytes, True),
    "min": _Sorting("min", _moment("min")),
    "max": _Sorting("max", _moment("max"), True),
    "mean": _Sorting("mean", _moment("mean"), True),
    "nonfinite": _Sorting("NaN/Inf", _moment("nonfinite"), True),
}
_SORTS_BY_TITLE = {
    "order": "timestamp",
    "name": "tensor_name",
    "op": "op_type",
    "size": "dump_size",
}


@command(
    "lt",
    "list_tensors",
    group=groups.TENSORS,
    arguments=[
        pattern(
            "-n",
            "--node_name_filter",
            complete=node_names,
            help="only those whose name, or whose node's, has a match",
        ),
        pattern(
            "-t", "--op_type_filter", complete=op_names, help="only those whose op has a match"
        ),
        Argument(
            "-f",
            "--tensor_filter",
            value="FILTER",
            complete=filters.complete,
            help="only those that pass `has_inf_or_nan`, a filter of yours, or an expression",
        ),
        pattern(
            "-fenn",
            "--filter_exclude_node_names",
            complete=node_names,
            help="leave out the nodes whose name has a match",
        ),
        pattern("--tensor_dtype_filter", help="only those whose dtype has a match"),
        Argument(
            "-s",
            "--sort_by",
            value="COLUMN",
            default="timestamp",
            choices=[*SORTINGS, *_SORTS_BY_TITLE],
            help=f"{', '.join(SORTINGS)}; or, for short, {', '.join(_SORTS_BY_TITLE)}",
        ),
        Argument("-r", "--reverse", help="sort in falling order"),
        *PLACE,
    ],
    examples=[
        ("lt -f has_inf_or_nan", "the non-finite ones, the earliest first"),
        ("lt -n ^head -t mm", "the products in the module `head`"),
        ("lt -f \"phase == 'backward' and max_abs > 1\"", "large gradients"),
        ("lt -s size -r", "the largest first"),
    ],
)
def list_tensors(
    cursor: Cursor,
    node_name_filter: re.Pattern[str] | None,
    op_type_filter: re.Pattern[str] | None,
    tensor_filter: str | None,
    filter_exclude_node_names: re.Pattern[str] | None,
    tensor_dtype_filter: re.Pattern[str] | None,
    sort_by: str,
    reverse: bool,
) -> View:
    """List the tensors of the step, in the order they were made.

    A click on a column's title sorts by it. A non-finite tensor is red, or yellow if it was made
    so on purpose, as a mask is. A screen leaves out the columns that do not fit.

    An expression is Python arithmetic and logic, with abs, sqrt and log10, over these fields: nan,
    neg_inf, pos_inf, inf, nonfinite, negative, zero, positive and count, which count elements; min,
    max, mean, mean_abs, max_abs, norm, variance and std, of the finite ones; and name, op, scope,
    phase, dtype, shape, ndim, bytes and device. It needs no replay.
    """
    index, links = cursor.index, cursor.links
    tensors = _matching(cursor, node_name_filter, op_type_filter, filter_exclude_node_names)
    if tensor_dtype_filter is not None:
        tensors = [t for t in tensors if tensor_dtype_filter.search(t.layout.dtype)]
    unread: list[ViewPart] = []
    if tensor_filter is not None:
        unread = cells.unread_note(tensors)
        tensors = filters.select(cursor, tensor_filter, tensors)
    sort_by = _SORTS_BY_TITLE.get(sort_by, sort_by)
    tensors = ordered(tensors, sort_by, reverse=reverse)

    patterns = {"-n": node_name_filter, "-t": op_type_filter, "-fenn": filter_exclude_node_names}
    patterns["--tensor_dtype_filter"] = tensor_dtype_filter
    given = {flag: pattern.pattern for flag, pattern in patterns.items() if pattern}
    given |= {} if tensor_filter is None else {"-f": tensor_filter}
    options = [word for pair in given.items() for word in pair]
    share = f"{len(tensors):,} of " if given else ""
    heading = f"{share}{cells.counted(len(index.tensors), 'tensor')} in step {index.number}"
    parts: list[ViewPart] = [cells.heading(heading), *unread]
    if tensors:
        titles = {name: _title(links, options, name, sort_by, reverse) for name in SORTINGS}
        parts.append(_listing(cursor, tensors, titles, sort_by if SORTINGS[sort_by].key else ""))
    menu = [Phrase("all", "", links.command("lt"))] if given else []
    if tensor_filter != "has_inf_or_nan":
        menu.append(Phrase("NaN/Inf only", "", links.command("lt", "-f", "has_inf_or_nan")))
    return View({"step": index.number, "tensors": Lazy(tensors, _data)}, parts, menu)


def ordered(tensors: list[Tensor], sort_by: str, *, reverse: bool) -> list[Tensor]:
    key = SORTINGS[sort_by].key
    return sorted(tensors, key=key, reverse=reverse) if key else tensors[:: -1 if reverse else 1]


def _matching(
    cursor: Cursor,
    name: re.Pattern[str] | None,
    op: re.Pattern[str] | None,
    excluded: re.Pattern[str] | None,
) -> list[Tensor]:
    index = cursor.index
    tensors = index.tensors
    if name is not None:
        tensors = [t for t in tensors if name.search(t.name) or name.search(t.node.name)]
    if op is not None:
        ops = set(filter(op.search, {node.site.op for node in index.nodes}))
        tensors = [tensor for tensor in tensors if tensor.node.site.op in ops]
    if excluded is not None:
        tensors = [tensor for tensor in tensors if not excluded.search(tensor.node.name)]
    return tensors


def _title(links: Links, options: list[str], name: str, sorted_by: str, reverse: bool) -> Phrase:
    sorting = SORTINGS[name]
    is_descending = not reverse if name == sorted_by else sorting.is_descending
    is_marked = name == sorted_by and (reverse or sorting.key is not None)
    arrow = (" v" if reverse else " ^") if is_marked else ""
    line = links.command("lt", *options, "-s", name, *["-r"] * is_descending)
    return Phrase(sorting.title + arrow, "", line)


def _listing(
    cursor: Cursor, tensors: Sequence[Tensor], titles: dict[str, Phrase], sorted_by: str
) -> Listing:
    index, links = cursor.index, cursor.links
    # What is not in sight is not read from a dump.
    is_dumped = isinstance(index.step, DumpedStep)
    measured = tensors[:: len(tensors) // _MEASURED + 1] if is_dumped else tensors
    layouts = {tensor.layout for tensor in measured}
    sites = {tensor.node.site for tensor in tensors}
    bad_width = _BAD_IN_DUMP if is_dumped else _bad_width(tensors)
    columns = [
        Column(titles["timestamp"], len(str(len(index.tensors))), is_number=True, rank=3),
        Column(titles["tensor_name"], max([cells.width(t.name) for t in tensors]), narrowest=24),
        Column(titles["op_type"], max(len(site.op) for site in sites), rank=7, narrowest=12),
        Column(titles["dtype"], max(len(layout.dtype) for layout in layouts), rank=4),
        Column(titles["shape"], max(len(cells.shape(x)) for x in layouts), rank=1, narrowest=16),
        Column(
            titles["dump_size"],
            max([7, *(len(cells.extent(x)) for x in layouts if is_dumped)]),
            is_number=True,
            rank=6,
        ),
        Column(titles["min"], _FIGURE, is_number=True, rank=2),
        Column(titles["max"], _FIGURE, is_number=True, rank=2),
        Column(titles["mean"], _FIGURE, is_number=True, rank=5),
        Column(titles["nonfinite"], bad_width, rank=0 if bad_width else 8),
    ]
    columns = [replace(c, rank=0) if c.title is titles.get(sorted_by) else c for c in columns]

    def row(tensor: Tensor) -> list[Text]:
        layout, summary = tensor.layout, tensor.summary
        has_moments = summary is not None and not math.isnan(summary.min)
        moments = (summary.min, summary.max, summary.mean) if summary and has_moments else ()
        return [
            Phrase(str(index.order(tensor)), "faint"),
            cells.tensor_link(links, tensor),
            links.node(tensor.node.name)._replace(text=tensor.node.op),
            layout.dtype,
            cells.shape(layout),
            cells.extent(layout),
            *([*map(wording.figure, moments)] or [""] * 3),
            Phrase(cells.bad_in(tensor), cells.tone(tensor)),
        ]

    if not is_dumped:
        return Listing(columns, Lazy(tensors, row))
    untold = _untold(cursor, measured)
    shown = [at for at, name in enumerate(titles) if name not in untold]
    rows = Lazy(tensors, lambda tensor: [*operator.itemgetter(*shown)(row(tensor))])
    return Listing([columns[at] for at in shown], rows)


def _untold(cursor: Cursor, tensors: Sequence[Tensor]) -> set[str]:
    """The columns on which a dump has nothing."""
    has_values = cursor.index.number in cursor.part.steps_with_values
    has_moments = has_values or any(tensor.summary for tensor in tensors)
    has_layouts = has_values or any(str(tensor.layout) for tensor in tensors)
    return {
        *("min", "max", "mean") * (not has_moments),
        *("dtype", "shape", "dump_size") * (not has_layouts),
    }


def _bad_width(tensors: Sequence[Tensor]) -> int:
    bad = {(s.nan, s.neg_inf, s.pos_inf): s for t in tensors if (s := t.summary) and s.nonfinite}
    return max((len(cells.bad_count(summary)) for summary in bad.values()), default=0)


def _data(tensor: Tensor) -> dict[str, Any]:
    layout = tensor.layout
    return {
        "name": tensor.name,
        "node": tensor.node.name,
        "op": tensor.node.op,
        "phase": tensor.node.phase,
        "dtype": layout.dtype or None,
        "shape": known_shape(layout),
        "summary": cells.known_data(tensor.summary, tensor.health),
    }
