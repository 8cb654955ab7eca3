"""A source file with the cost of each line."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from tdbg.analysis.profile.choosing import choose
from tdbg.analysis.profile.totals import Total, of_lines
from tdbg.commands import cells, syntax
from tdbg.commands.cursor import Cursor
from tdbg.commands.profile import finding, options, tables, units
from tdbg.commands.profile.tables import COSTS, Asked
from tdbg.commands.views import Lazy, Lines, Paragraph, Phrase, Text, View, ViewPart, phrases
from tdbg.model.location import SourceFile


def with_costs(
    cursor: Cursor, file: SourceFile, first: int, focus: int | None, cost_type: str, asked: Asked
) -> View:
    """`first` is the line to begin at."""
    profile = finding.profile_at(cursor, is_average=asked.is_average)
    asked, unit = replace(asked, links=cursor.links_in(profile.step)), asked.unit
    costs = of_lines(profile, choose(profile, asked.choice), file.path)
    amounts = {line: getattr(total, cost_type) for line, total in costs.items()}
    most, whole = max(amounts.values(), default=0), float(getattr(profile, cost_type).sum())
    text = dict(enumerate(file.lines, 1)) or dict.fromkeys(sorted(costs), "")
    code = dict(enumerate(syntax.highlighted(file.lines), 1))
    numbers, this_file = [number for number in text if number >= first], options.exactly(file.path)

    def shown(amount: float) -> str:
        return cells.size(int(amount)) if cost_type == "memory" else units.in_unit(amount, unit)

    name = cost_type.replace("_", " ")
    title = name if cost_type == "memory" else f"{name} ({unit})"
    width, digits = max(len(title), len(shown(most))), len(str(max(text, default=0)))
    counts = max([3, *(len(f"{total.nodes:,}") for total in costs.values())])
    header = f"{title:>{width}} {'share':>6} {'':{units.BAR}} {'ops':>{counts}}"

    def row(number: int | None) -> Text:
        if number is None:
            return Phrase(header, "faint")
        margin: list[str | Phrase] = [" " * len(header)]
        if (total := costs.get(number)) is not None:
            under = replace(asked.choice, file=this_file, first_line=number, stop_line=number + 1)
            count, amount = f"{total.nodes:,}", amounts[number]
            margin = [
                f"{shown(amount):>{width}} {units.share(amount, whole):>6} ",
                units.bar(amount, most),
                " " * (1 + counts - len(count)),
                asked.ops(count, under),
            ]
        gutter = Phrase(f"  {number:{digits}} | ", "highlight" if number == focus else "gutter")
        return [*margin, gutter, *phrases(code.get(number, ""))]

    def line_data(number: int) -> dict[str, Any]:
        total = costs.get(number, Total(number, 0, 0, 0, 0))
        return {"line": number, "text": text[number], **tables.cost_data(total, unit)}

    focus = focus or max(amounts, key=amounts.__getitem__, default=None)
    part = f"  {units.share(sum(amounts.values()), whole) or 'none'} of the {name} in "
    parts: list[ViewPart] = [
        cells.heading(
            cursor.excerpts.path(file.path), Phrase(part + finding.title(profile), "faint")
        )
    ]
    remarks = finding.remarks(cursor, profile)
    parts += [Paragraph(Phrase(" ".join(remarks), "faint"))] * bool(remarks)
    at = numbers.index(focus) + 1 if focus in numbers else None
    parts.append(Lines(Lazy([None, *numbers], row), at))
    given = options.spelled(asked.choice, unit, is_average=asked.is_average)
    menu = [
        Phrase(
            other.replace("_", " "),
            "",
            asked.links.command("ps", "--cost_type", other, *given, target=file.path),
        )
        for other in COSTS
        if other != cost_type
    ]
    data = {
        "file": file.path,
        "step": profile.step,
        "steps": profile.steps,
        "time_unit": unit,
        "notes": remarks,
        "lines": Lazy(numbers, line_data),
    }
    return View(data, parts, [*menu, asked.link("ops")])
