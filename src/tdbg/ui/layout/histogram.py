"""A histogram as a bar for each bin, with the bin's edges and its count."""

from __future__ import annotations

from typing import NamedTuple

from tdbg.analysis.arrays.digits import decimal_text
from tdbg.commands.values.parts import Histogram
from tdbg.commands.views import Phrase, Style
from tdbg.ui.layout import numerals
from tdbg.ui.layout.document import Laid, lay_out
from tdbg.ui.text import Line, Page

_EIGHTHS = " ▏▎▍▌▋▊▉"
_LONGEST_BAR = 100


class _Bar(NamedTuple):
    label: str
    elements: int
    style: Style = ""


@lay_out.register
def _histogram(part: Histogram, page: Page) -> Laid:
    summary = part.summary
    bars = [_Bar("-Inf", summary.neg_inf, part.tone)] if summary.neg_inf else []
    bars += [_Bar(s, each.elements) for s, each in zip(_labels(part), part.bins, strict=True)]
    bars += [_Bar("+Inf", summary.pos_inf, part.tone)] if summary.pos_inf else []
    bars += [_Bar("NaN", summary.nan, part.tone)] if summary.nan else []
    is_ranges = any(each.low != each.high for each in part.bins)
    title = "range" if is_ranges else "value"
    most = max(bar.elements for bar in bars)
    left = max(len(title), *(len(bar.label) for bar in bars))
    middle = max(len(f"{most:,}"), len("count"))
    room = min(max(page.width - left - middle - len("    100.0%  "), 1), _LONGEST_BAR)

    def line(bar: _Bar) -> Line:
        share = f"{bar.elements / summary.count:.1%}" * bool(bar.elements)
        return [
            Phrase(bar.label.rjust(left), bar.style or "gutter"),
            Phrase(f"  {bar.elements:{middle},}", bar.style if bar.elements else "faint"),
            Phrase(f"  {'<0.1%' if share == '0.0%' else share:>6}  ", "faint"),
            Phrase(_bar(bar.elements / most * room, page), bar.style or "number"),
        ]

    header = [Phrase(f"{title:>{left}}  {'count':>{middle}}", "strong")]
    return Laid([header, *map(line, bars)])


def _labels(part: Histogram) -> list[str]:
    # Edges with many digits in common are easier to tell apart without an exponent.
    plain = max([6, *(len(each.low.normalize().as_tuple().digits) + 2 for each in part.bins)])
    lows = [decimal_text(each.low, plain) for each in part.bins]
    highs = [decimal_text(each.high, plain) for each in part.bins]
    field = numerals.measured(lows + highs)
    if lows == highs:
        return lows
    return [f"{field.pad(low)} to {field.pad(high)}" for low, high in zip(lows, highs, strict=True)]


def _bar(cells: float, page: Page) -> str:
    """A bin with any element gets a bar that can be seen."""
    if not page.has_unicode:
        return "#" * round(cells) or "|" * (cells > 0)
    whole, eighths = divmod(max(round(cells * 8), cells > 0), 8)
    return "█" * whole + _EIGHTHS[eighths].strip()
