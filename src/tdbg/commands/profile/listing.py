"""`lp`: where the time of a step went."""

from __future__ import annotations

import functools
import operator
from typing import Any

from tdbg.analysis import wording
from tdbg.analysis.profile.choosing import Choice, Interval, Pattern, choose, lists_file, ordered
from tdbg.analysis.profile.profiles import Profile, timed_steps
from tdbg.analysis.profile.totals import GROUPINGS, Total, totals
from tdbg.commands import cells, files, groups
from tdbg.commands.arguments import PHASE, PLACE, natural, paths, pattern, scope_names
from tdbg.commands.command import Argument, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.profile import finding, options, tables, units
from tdbg.commands.profile.tables import Asked
from tdbg.commands.views import Lazy, Paragraph, Phrase, Section, Table, Text, View, ViewPart
from tdbg.errors import UsageError
from tdbg.model.dtypes import Array

SORTINGS = ("node", "op_type", "start_time", "op_time", "total_time", "memory", "line", "device")


def _time_range(*names: str, of: str) -> Argument:
    return Argument(*names, value="RANGE", parse=units.interval, help=f"only ops whose {of}")


@command(
    "lp",
    "list_profile",
    group=groups.PROFILE,
    arguments=[
        options.DEVICE,
        options.NAME,
        options.op_type("-t"),
        pattern(
            "-f", "--file_path_filter", help="only ops that ran under a file whose path has a match"
        ),
        Argument("--min_lineno", value="LINE", parse=natural, help="only from this line on"),
        Argument("--max_lineno", value="LINE", parse=natural, help="only before this line"),
        Argument(
            "--line", value="FILE:LINE", parse=options.place, help="only ops listed at this line"
        ),
        _time_range("-e", "--execution_time", of="total time is in a range, such as >100us"),
        _time_range("-o", "--op_time", of="op time is in a range, such as [1ms,2s]"),
        _time_range("--start_time", of="start within the step is in a range"),
        PHASE,
        Argument(
            "--module", value="SCOPE", complete=scope_names, help="only the ops in this module"
        ),
        Argument(
            "-b", "--by", value="WHAT", choices=GROUPINGS, help=f"totals by {', '.join(GROUPINGS)}"
        ),
        Argument(
            "-s",
            "--sort_by",
            value="COLUMN",
            choices=[*SORTINGS, "exec_time", "nodes"],
            help=f"{', '.join(SORTINGS)}; exec_time is total_time, and totals have nodes",
        ),
        Argument("-r", "--reverse", help="sort in falling order"),
        options.UNIT,
        options.AVERAGE,
        Argument(
            "--trace",
            value="FILE",
            complete=paths,
            help="write the ops in Chrome's trace format, which Perfetto opens",
        ),
        *PLACE,
    ],
    examples=[
        ("lp -s op_time -r", "the slowest ops first"),
        ("lp --by module -a", "totals by module, over several steps"),
        ("lp -t mm -e >10us --time_unit ms", "the products that took more than 10 us"),
    ],
)
def list_profile(
    cursor: Cursor,
    device_name_filter: Pattern,
    node_name_filter: Pattern,
    op_type_filter: Pattern,
    file_path_filter: Pattern,
    min_lineno: int | None,
    max_lineno: int | None,
    line: str | None,
    execution_time: Interval | None,
    op_time: Interval | None,
    start_time: Interval | None,
    phase: str | None,
    module: str | None,
    by: str | None,
    sort_by: str | None,
    reverse: bool,
    time_unit: str | None,
    average: bool,
    trace: str | None,
) -> View:
    """List the step's ops with their times, memory and lines, or the totals of those.

    Op time is what the op itself took. Total time adds the wait since the op before it: your own
    Python, the framework's, and loading data. Memory is what its outputs newly take. The time that
    recording took is left out of all times. A click on a column's title sorts by it.

    On a GPU only some steps have times, and the nearest of those is shown.
    """
    profile = finding.profile_at(cursor, is_average=average)
    choice = Choice(
        device_name_filter, node_name_filter, op_type_filter, file_path_filter, min_lineno,
        max_lineno, execution_time, op_time, start_time, phase, module, line,
    )  # fmt: skip
    _check(profile, choice)
    if trace is not None:
        if by or sort_by or reverse:
            raise UsageError("a trace has the ops in order of time, so it takes no --by, -s or -r.")
        return _write_trace(cursor, profile, choice, trace)
    sort_by = "total_time" if sort_by == "exec_time" else sort_by
    links = cursor.links_in(profile.step)
    return view_of(
        cursor, profile, Asked(links, choice, time_unit or "us", average, by, sort_by, reverse)
    )


def view_of(cursor: Cursor, profile: Profile, asked: Asked) -> View:
    chosen, unit = choose(profile, asked.choice), asked.unit
    summed = functools.cache(lambda by: totals(profile, chosen, by))
    whole, remarks = float(profile.op_time[chosen].sum()), finding.remarks(cursor, profile)
    data: dict[str, Any] = {
        "step": profile.step,
        "steps": profile.steps,
        "timed_steps": timed_steps(cursor.part),
        "time_unit": unit,
        "duration": units.number(profile.duration, unit),
        "op_time": units.number(whole, unit),
        "notes": remarks,
    }
    for by in ("device", "phase", "module"):
        data[f"{by}s"] = Lazy(summed(by), functools.partial(tables.total_data, by=by, unit=unit))
    parts: list[ViewPart] = [_heading(profile, chosen, whole)]
    parts += [Paragraph(Phrase(" ".join(remarks), "faint"))] * bool(remarks)
    if not len(chosen):
        devices = wording.listing(list(dict.fromkeys(profile.devices)))
        hint = f" The step ran on {devices}." * (asked.choice.device is not None)
        parts.append(Paragraph(f"No op passes these filters.{hint}"))
    if asked.by is not None:
        groups = sorted_totals(summed(asked.by), asked.sort_by, reverse=asked.reverse)
        data["totals"] = [tables.total_data(total, asked.by, unit) for total in groups]
        parts += [tables.of_totals(cursor, groups, asked.by, whole, asked)] if groups else []
    else:
        if asked.sort_by == "nodes":
            raise UsageError("-s nodes sorts totals, so it needs --by.")
        listed = ordered(profile, chosen, asked.sort_by or "start_time", reverse=asked.reverse)
        data["nodes"] = Lazy(listed.tolist(), lambda at: tables.op_data(profile, at, unit))
        if len(listed):
            parts += [_summary(summed("device"), summed("phase"), asked)]
            parts += [tables.of_ops(profile, listed, asked)]
    return View(data, parts, _menu(asked))


def sorted_totals(listed: list[Total], sort_by: str | None, *, reverse: bool) -> list[Total]:
    if sort_by in (None, "start_time"):
        return listed[:: -1 if reverse else 1]
    field = sort_by if sort_by in Total._fields else "key"
    return sorted(listed, key=operator.attrgetter(field), reverse=reverse)


def _check(profile: Profile, choice: Choice) -> None:
    """A slip of the pen should not look like a step that has no such op."""
    if choice.stop_line is not None and choice.stop_line <= (choice.first_line or 0):
        raise UsageError("--max_lineno is the first line left out, so it must be above the least.")
    if choice.module and not len(choose(profile, Choice(module=choice.module))):
        raise UsageError(
            f"no op of step {profile.step} ran in a module {choice.module!r}. "
            "`lp --by module` lists them."
        )
    if choice.place and not lists_file(profile, file := choice.place.rpartition(":")[0]):
        raise UsageError(
            f"no op of step {profile.step} is listed in a file {file!r}. "
            "`lp --by line` lists the lines."
        )


def _heading(profile: Profile, chosen: Array, whole: float) -> Paragraph:
    share = f"{len(chosen):,} of " * (len(chosen) < len(profile.nodes))
    count = f"{share}{cells.counted(len(profile.nodes), 'op')} in {finding.title(profile)}"
    times = f"  {units.duration(whole)} in these, of the step's {units.duration(profile.duration)}"
    return cells.heading(count, times)


def _summary(devices: list[Total], phases: list[Total], asked: Asked) -> ViewPart:
    rows: list[list[Text]] = [
        [
            asked.ops(total.key, tables.narrowed(asked.choice, total, by)),
            cells.counted(total.nodes, "op"),
            f"op time {units.duration(total.op_time)}",
            f"total {units.duration(total.total_time)}",
            f"{cells.size(total.memory)} new",
        ]
        for by, listed in (("device", devices), ("phase", phases))
        for total in listed
    ]
    return Section(
        "",
        [
            Section("Devices", [Table(rows[: len(devices)])]),
            Section("Phases", [Table(rows[len(devices) :])]),
        ],
    )


def _menu(asked: Asked) -> list[Phrase]:
    unsorted = {"sort_by": None, "reverse": False}
    menu = [asked.link("all", choice=Choice())] * (asked.choice != Choice())
    menu += [asked.link("ops", by=None, **unsorted)] * bool(asked.by)
    for by in ("module", "op_type", "line"):
        menu += [asked.link(f"by {by.replace('_', ' ')}", by=by, **unsorted)] * (by != asked.by)
    other = "one step" if asked.is_average else "average"
    source = asked.links.command("ps", "-c", *["-a"] * asked.is_average)
    return [*menu, asked.link(other, is_average=not asked.is_average), Phrase("source", "", source)]


def _write_trace(cursor: Cursor, profile: Profile, choice: Choice, name: str) -> View:
    if not len(choose(profile, choice)):
        raise UsageError("no op passes these filters, so the trace would be empty.")
    left_out: list[str] = []
    with files.writing(cursor, name) as file:
        file.writelines(finding.trace(cursor, profile, choice, left_out))
    text = f"Wrote {finding.title(profile)} to {name}. Perfetto or chrome://tracing opens it."
    data = {"step": profile.step, "written": name, "left_out": left_out}
    return View(data, [Paragraph(text), *(Paragraph(Phrase(why, "warn")) for why in left_out)])
