"""`pt` for a tensor of strings, which only a dump has."""

from __future__ import annotations

import numpy as np

from tdbg.analysis import wording
from tdbg.analysis.arrays.slices import Selection
from tdbg.commands import cells
from tdbg.commands.cursor import Cursor
from tdbg.commands.values.options import Options
from tdbg.commands.views import Lazy, Lines, Paragraph, Phrase, Section, Text, View, ViewPart
from tdbg.errors import UsageError
from tdbg.model.dtypes import Array

_LONGEST = 200  # bytes of one string, without -a


def show(
    cursor: Cursor, values: Array, selection: Selection, options: Options, heading: list[ViewPart]
) -> View:
    if any(value for name, value in vars(options).items() if name not in ("all", "glance")):
        raise UsageError("these are strings, and only -a and a slice apply to them.")
    count = values.size if options.all else min(values.size, cursor.settings.print_threshold)

    def line(position: int) -> Text:
        data, at = values.flat[position], selection.index_at(position)
        is_cut = len(data) > _LONGEST and not options.all
        rest = Phrase(f" and {len(data) - _LONGEST:,} more bytes" * is_cut, "faint")
        label = Phrase(f"{wording.index(at)}  " if at else "", "faint")
        return [label, repr(data[:_LONGEST] if is_cut else data), rest]

    shown = f"; the first {count:,} are shown, and -a prints all" * (count < values.size)
    about = Paragraph(f"{cells.counted(values.size, 'string')}{shown}.")
    texts = [str(data, "utf-8", "backslashreplace") for data in values.flat[:count]]
    data = {
        "dtype": "string",
        "shape": values.shape,
        "values": texts if shown else np.array(texts, object).reshape(values.shape).tolist(),
        "is_cut": bool(shown),
        "summary": None,
    }
    return View(data, [Section("", [*heading, about]), Lines(Lazy(range(count), line))])
