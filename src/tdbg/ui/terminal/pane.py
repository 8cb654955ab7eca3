"""The output: any number of lines of any width, under the titles of their columns."""

from __future__ import annotations

import re
import weakref
from collections.abc import Iterator
from dataclasses import dataclass

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.geometry import Size
from textual.message import Message
from textual.strip import Strip

from tdbg.commands.views import Phrase
from tdbg.ui.layout.document import Spot
from tdbg.ui.shell import Output
from tdbg.ui.terminal import search
from tdbg.ui.terminal.lines import OutputLines
from tdbg.ui.terminal.links import Link
from tdbg.ui.terminal.paint import Highlight
from tdbg.ui.terminal.sheet import Sheet
from tdbg.ui.text import Page, plain, width

_EDGE = 2  # cells kept free beside what is scrolled to, for the marks of a line that goes on


class Pane(Sheet):
    lines: OutputLines

    @dataclass
    class Moved(Message):
        """Other lines are in sight."""

    def __init__(self, page: Page) -> None:
        super().__init__("output")
        self.lines = OutputLines([], page)
        self.output: Output | None = None
        self.pattern: re.Pattern[str] | None = None
        self.found: Spot | None = None
        self._left_at: weakref.WeakKeyDictionary[Output, Link] = weakref.WeakKeyDictionary()

    def show(self, output: Output | None, lines: OutputLines) -> None:
        if self.output is not None:
            self.output.scroll = self.scroll_offset.x, self.top
        self.output, self.pattern = output, None
        self._replace(lines)
        focus = lines.document.focus or 0
        start = 0 if focus < self.size.height - 2 else focus - self.size.height // 3
        x, y = (output and output.scroll) or (0, start)
        self._place(x, y)
        if self.top != y:  # The bars around it are yet to take their new heights.
            self.call_after_refresh(lambda: self._place(x, y) if self.lines is lines else None)

    def lay_out(self, page: Page) -> None:
        if page == self.lines.page:
            return
        before, top = self.lines, self.top
        self._replace(OutputLines(self.output.view.parts if self.output else [], page))
        # A few more lines are prose that wrapped. Many more are rows that did, all along.
        is_alike = abs(len(self.lines) - len(before)) < self.size.height
        self._place(0, top if is_alike else top * len(self.lines) // max(len(before), 1))

    @property
    def last_selected(self) -> Link | None:
        """Where the keyboard last was in this output, if that is still a link in sight."""
        link = self._left_at.get(self.output) if self.output else None
        return (
            link if link and link.line in self.in_sight and link in self.links(link.line) else None
        )

    def select(self, link: Link | None) -> None:
        if link is not None and self.output is not None:
            self._left_at[self.output] = link
        super().select(link)

    def number_at(self, y: int) -> int:
        header = None if y else self.lines.header_over(self.top)
        return self.top + y if header is None else header

    def turn_pages(self, count: int) -> None:
        """A line stays in sight, and another is taken by the titles."""
        self.go(y=self.top + count * max(self.size.height - 2, 1))

    def point_at(self, spot: Spot) -> None:
        self.found = spot
        if spot.line not in self.in_sight[:-2]:
            self.go(y=spot.line - self.size.height // 3)
        self.reveal(*spot)
        self.refresh()

    def clear_search(self) -> None:
        self.pattern = self.found = None
        self.refresh()

    def reveal(self, number: int, start: int, stop: int) -> None:
        if number not in self.in_sight:
            is_covered = self.lines.header_over(number) is not None
            self.go(y=number - (is_covered if number <= self.top else self.size.height - 1))
        self._measure()
        text, left, room = plain(self.lines[number]), self.scroll_offset.x, self.room
        first, last = cell_len(text[:start]), cell_len(text[:stop])
        if first < left + _EDGE * bool(left) or last > left + room - (len(text) > stop):
            self.go(x=0 if last + _EDGE <= room else min(first - _EDGE, last - room * 2 // 3))

    def is_crowded(self, number: int) -> bool:
        if self.lines.is_header(number):
            return False
        return self.lines.is_crowded or self.lines.header_over(number) is not None

    def highlights(self, number: int) -> Iterator[Highlight]:
        if self.pattern is not None:
            style = Style.parse(f"not dim not reverse {self.palette.match}")
            spans = search.spans(self.pattern, self.lines[number])
            yield from (Highlight(start, stop, style) for start, stop in spans)
        if self.found is not None and self.found.line == number:
            style = Style.parse(f"not dim not reverse {self.palette.found}")
            yield Highlight(self.found.start, self.found.stop, style)
        yield from super().highlights(number)

    def takes(self, click: events.Click, link: Link) -> bool:
        """The second click of a double one would hit whatever the first has brought there."""
        return click.chain == 1 or self.lines.is_header(link.line)

    def render_line(self, y: int) -> Strip:
        strip, number = super().render_line(y), self.number_at(y)
        cells = width(self.lines[number]) if number < len(self.lines) else 0
        left, room = self.scroll_offset.x, self.room
        if cells > left + room:
            strip = Strip.join([strip.crop(0, room - 1), self._sign("→")])
        if left and cells:
            strip = Strip.join([self._sign("←"), strip.crop(1, room)])
        return strip

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._moved()

    def on_resize(self) -> None:
        self._moved()

    def _sign(self, text: str) -> Strip:
        style = self.rich_style + self.palette.of(Phrase(text, "faint"), is_crowded=True)
        return Strip([Segment(text, style)], 1)

    def _replace(self, lines: OutputLines) -> None:
        self.lines, self.found, self.selected = lines, None, None
        self.virtual_size = Size(0, len(lines))
        self.refresh()

    def _place(self, x: int, y: int) -> None:
        self.go(y=y)
        self._moved()
        self.go(x=x)

    def _moved(self) -> None:
        self._measure()
        self.hover(None)
        self.post_message(self.Moved())

    def _measure(self) -> None:
        """The output is as wide as the widest line seen so far: the others are not made yet."""
        widest = max((width(self.lines[number]) for number in self.in_sight), default=0)
        if widest > max(self.virtual_size.width, self.room):
            self.virtual_size = Size(widest, len(self.lines))
