"""`ps` and `ls`: the source files, and what their lines made."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from tdbg.analysis.profile.choosing import Choice, Pattern
from tdbg.analysis.profile.measures import has_times
from tdbg.commands import cells, groups, syntax
from tdbg.commands.arguments import PLACE, natural, node_names, pattern, positive
from tdbg.commands.command import Argument, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.links import Links
from tdbg.commands.profile import options
from tdbg.commands.profile.source import with_costs
from tdbg.commands.profile.tables import COSTS, Asked
from tdbg.commands.views import Code, CodeLine, Column, Lazy, Phrase, Text, View, ViewPart
from tdbg.errors import UsageError
from tdbg.model.graph import Node
from tdbg.model.location import SourceFile, user_frame


def _file_names(cursor: Cursor, before: Sequence[str], word: str) -> Iterable[str]:
    return [cursor.excerpts.path(file) for file in users_first(cursor, cursor.part.sources)]


@command(
    "ps",
    "print_source",
    group=groups.SOURCE,
    arguments=[
        Argument("-t", "--tensors", help="show tensors in place of nodes"),
        Argument("-b", "--line_begin", value="LINE", parse=positive, default=1, help="begin here"),
        Argument(
            "-m",
            "--max_elements_per_line",
            value="N",
            parse=natural,
            default=10,
            help="show this many under a line (default: 10)",
        ),
        Argument("--init_line", value="LINE", parse=natural, help="go to this line"),
        Argument(
            "-c",
            "--costs",
            help="show each line's op time; the options on costs and the filters imply it",
        ),
        Argument(
            "--cost_type",
            value="COST",
            choices=[*COSTS, "exec_time"],
            help=f"{', '.join(COSTS)}; exec_time is total_time",
        ),
        options.UNIT,
        options.AVERAGE,
        options.DEVICE,
        options.NAME,
        options.op_type(),
        *PLACE,
        Argument(
            "name",
            value="FILE[:LINE]",
            count="optional",
            complete=_file_names,
            help="a path or its end, a line to go to, or both "
            "(default: your file with the most ops)",
        ),
    ],
    examples=[
        ("ps demo_model.py:19", "that file, at that line"),
        ("ps -t -b 25", "with tensors"),
        ("ps -c", "with the time of each line"),
    ],
)
def print_source(
    cursor: Cursor,
    tensors: bool,
    line_begin: int,
    max_elements_per_line: int,
    init_line: int | None,
    costs: bool,
    cost_type: str | None,
    time_unit: str | None,
    average: bool,
    device_name_filter: Pattern,
    node_name_filter: Pattern,
    op_type_filter: Pattern,
    name: str | None,
) -> View:
    """Show a source file as it was in the run, with the ops that each line made, or their cost.

    An op stands under the innermost line of its stack that is in the file, and a backward op under
    the line that it differentiates.
    """
    file, focus = _file_and_line(cursor, name)
    focus = init_line or focus
    if file.lines and (number := max(line_begin, focus or 1)) > len(file.lines):
        raise UsageError(f"there is no line {number}: {file.path} has {len(file.lines):,}.")
    choice = Choice(device_name_filter, node_name_filter, op_type_filter)
    if costs or cost_type or time_unit or average or choice != Choice():
        if tensors:
            raise UsageError(
                "-t shows tensors, and not costs. --op_type_filter picks ops for those."
            )
        asked = Asked(cursor.links, choice, time_unit or "us", average)
        cost_type = "total_time" if cost_type == "exec_time" else cost_type or "op_time"
        return with_costs(cursor, file, line_begin, focus, cost_type, asked)
    made, links = cursor.index.lines.get(file.path, {}), cursor.links
    text = dict(enumerate(file.lines, 1)) or dict.fromkeys(sorted(made), "")
    code = dict(enumerate(syntax.highlighted(file.lines), 1))
    numbers = [number for number in text if number >= line_begin]

    def annotated(number: int) -> CodeLine:
        nodes, place = made.get(number, []), f"{file.path}:{number}"
        return CodeLine(
            number,
            code.get(number, ""),
            _notes(links, nodes, tensors, max_elements_per_line, place),
        )

    body = Code([*map(annotated, numbers)], focus)
    title = cells.heading(cursor.excerpts.path(file.path), Phrase(_remark(cursor, file), "faint"))
    place = file.path + (f":{focus}" if focus else "")
    other = links.command("ps", *["-t"] * (not tensors), target=place)
    data = {
        "file": file.path,
        "step": cursor.index.number,
        "lines": Lazy(numbers, lambda n: _line_data(n, text[n], made.get(n, []))),
    }
    menu = [Phrase("by node" if tensors else "by tensor", "", other)]
    if has_times(cursor.part, cursor.index.number):
        menu.append(Phrase("costs", "", links.command("ps", "-c", target=place)))
    return View(data, [title, body], menu)


@command(
    "ls",
    "list_source",
    group=groups.SOURCE,
    arguments=[
        pattern("-p", "--path_filter", help="only paths with a match"),
        pattern(
            "-n",
            "--node_name_filter",
            complete=node_names,
            help="count only the nodes whose name has a match",
        ),
        *PLACE,
    ],
    examples=[("ls -n ^head", "the files that the module `head` ran in")],
)
def list_source(
    cursor: Cursor, path_filter: re.Pattern[str] | None, node_name_filter: re.Pattern[str] | None
) -> View:
    """List the source files that the step's ops ran in, yours first."""
    files = []
    for path in users_first(cursor, cursor.index.lines):
        if path_filter is None or path_filter.search(path):
            files.append(_file_data(cursor, path, node_name_filter))
    files = [file for file in files if file["nodes"]]
    rows: list[list[Text]] = [
        [
            cursor.links.line(cursor.excerpts.path(f["file"]), f["file"], f["first_line"]),
            *(f"{f[count]:,}" for count in ("nodes", "tensors", "stored")),
            Phrase(f"{f['nonfinite']:,}", "bad") if f["nonfinite"] else "",
            "yours" if f["is_user"] else Phrase("library", "faint"),
        ]
        for f in files
    ]
    numbers = [Column(title, 0, True) for title in ("nodes", "tensors", "stored", "non-finite")]
    columns = [Column("file", 0, narrowest=24), *numbers, Column("", 0, rank=1)]
    parts: list[ViewPart] = [
        cells.heading(f"{cells.counted(len(files), 'file')} in step {cursor.index.number}")
    ]
    data = {"step": cursor.index.number, "files": files}
    return View(data, parts + [cells.listing(columns, rows)] * bool(rows))


def _notes(
    links: Links, nodes: list[Node], as_tensors: bool, most: int, place: str
) -> list[Phrase]:
    tensors = [tensor for node in nodes for tensor in node.outputs]
    if as_tensors:
        shown, rest = [cells.tensor_link(links, t) for t in tensors[:most]], tensors[most:]
    else:
        shown = [cells.node_link(links, node) for node in nodes[:most]]
        rest = [tensor for node in nodes[most:] for tensor in node.outputs]
    if (count := len(tensors if as_tensors else nodes)) == len(shown):
        return shown
    has_bad = any(cells.tone(tensor) == "bad" for tensor in rest)
    text = f"... {count - len(shown):,} more{', some non-finite' * has_bad}"
    line = links.command("ps", *["-t"] * as_tensors, "-m", count, target=place)
    return [*shown, Phrase(text, "bad" if has_bad else "faint", line)]


def _file_and_line(cursor: Cursor, name: str | None) -> tuple[SourceFile, int | None]:
    if name is None or re.fullmatch("[0-9]{1,18}", name):
        return _busiest_file(cursor), None if name is None else int(name)
    place = re.fullmatch(r"(.+):(\d{1,18})", name, re.DOTALL)
    if place is None or name in cursor.part.sources:
        return cursor.source(name), None
    return cursor.source(place[1]), int(place[2])


def _busiest_file(cursor: Cursor) -> SourceFile:
    counts: Counter[str] = Counter()
    for site, count in Counter(node.site for node in cursor.index.nodes).items():
        if frame := user_frame(site.stack + site.related):
            counts[frame.file] += count
    if not cursor.part.sources:
        raise UsageError("this recording holds no source files.")
    if not counts:
        raise UsageError("no op of this step ran in a file of yours. `ls` lists the others.")
    return cursor.source(counts.most_common(1)[0][0])


def users_first(cursor: Cursor, paths: Iterable[str]) -> list[str]:
    return sorted(paths, key=lambda path: (path not in cursor.index.user_files, path))


def _remark(cursor: Cursor, file: SourceFile) -> str:
    if not file.lines:
        return "  its text was not kept: it could not be read, or did not fit in --max-disk"
    since = ", as recorded; the file has changed since" * has_changed(file)
    return f"  step {cursor.index.number}{since}"


def has_changed(file: SourceFile) -> bool:
    if not file.modified:  # A dump does not say, and its paths are not looked at.
        return False
    try:
        now = os.stat(file.path)
    except (OSError, ValueError):
        return False
    return (now.st_mtime, now.st_size) != (file.modified, file.size)


def _line_data(number: int, text: str, nodes: list[Node]) -> dict[str, Any]:
    tensors = [tensor.name for node in nodes for tensor in node.outputs]
    return {"line": number, "text": text, "nodes": [n.name for n in nodes], "tensors": tensors}


def _file_data(cursor: Cursor, path: str, name: re.Pattern[str] | None) -> dict[str, Any]:
    made = {
        line: [node for node in nodes if name is None or name.search(node.name)]
        for line, nodes in cursor.index.lines[path].items()
    }
    tensors = [tensor for nodes in made.values() for node in nodes for tensor in node.outputs]
    has_values = cursor.index.number in cursor.part.steps_with_values
    return {
        "file": path,
        "is_user": path in cursor.index.user_files,
        "nodes": sum(map(len, made.values())),
        "tensors": len(tensors),
        "stored": sum(map(cursor.part.has, tensors)) if has_values else 0,
        "nonfinite": sum(tensor.is_nonfinite for tensor in tensors),
        "first_line": next((line for line, nodes in made.items() if nodes), None),
    }
