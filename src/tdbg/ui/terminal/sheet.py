"""Lines with links, of which only those in sight are made. All but the prompt is such a sheet."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.style import Style
from textual import events
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from tdbg.commands.views import Phrase
from tdbg.ui.terminal.lines import OutputLines
from tdbg.ui.terminal.links import Link, link_at, links_in
from tdbg.ui.terminal.paint import Highlight, paint
from tdbg.ui.terminal.palette import COLORLESS, Palette
from tdbg.ui.terminal.scrollbar import ThinBar
from tdbg.ui.text import Line

_HOVERED = Style(bold=True, underline=True)


class Sheet(ScrollView, can_focus=False, inherit_bindings=False):
    @dataclass
    class Hovered(Message):
        """The link under the mouse is another."""

    @dataclass
    class Clicked(Message):
        sheet: Sheet
        link: Link

    def __init__(self, name: str) -> None:
        super().__init__(id=name)
        self.auto_links = False
        self.lines: Sequence[Line] | OutputLines = []
        self.palette: Palette = COLORLESS
        self.selected: Link | None = None
        self.hovered: Link | None = None

    def on_mount(self) -> None:
        self.vertical_scrollbar.renderer = ThinBar  # type: ignore[misc]

    @property
    def top(self) -> int:
        return self.scroll_offset.y

    @property
    def rows(self) -> int:
        return self.size.height

    @property
    def room(self) -> int:
        """Cells in a row, beside the scroll bar."""
        return self.scrollable_content_region.width

    @property
    def in_sight(self) -> list[int]:
        """The number of the line in each row."""
        return [self.number_at(y) for y in range(min(self.rows, len(self.lines) - self.top))]

    def number_at(self, y: int) -> int:
        return self.top + y

    def links(self, number: int) -> list[Link]:
        return links_in(self.lines[number], number)

    def select(self, link: Link | None) -> None:
        self.selected = link
        if link is not None:
            self.reveal(link.line, link.start, link.stop)
        self.refresh()

    def reveal(self, number: int, start: int, stop: int) -> None:
        if number not in self.in_sight:
            self.go(y=number if number < self.top else number - self.rows + 1)

    def go(self, x: int | None = None, y: int | None = None) -> None:
        self.scroll_to(x, y, animate=False, force=True)

    def is_crowded(self, number: int) -> bool:
        return True

    def highlights(self, number: int) -> Iterator[Highlight]:
        selected = Style.parse(self.palette.selected)
        for link, style in ((self.hovered, _HOVERED), (self.selected, selected)):
            if link is not None and link.line == number:
                yield Highlight(link.start, link.stop, style)

    def render_line(self, y: int) -> Strip:
        number, width, base = self.number_at(y), self.room, self.rich_style
        if number >= len(self.lines):
            return Strip.blank(width, base)
        left, is_crowded = self.scroll_offset.x, self.is_crowded(number)

        def style_of(phrase: Phrase) -> Style:
            return base + self.palette.of(phrase, is_crowded)

        highlights = list(self.highlights(number))
        strip = paint(self.lines[number], range(left, left + width), style_of, highlights)
        return strip.adjust_cell_length(width, base)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        self.hover(self.link_under(event))

    def on_leave(self) -> None:
        self.hover(None)

    def on_click(self, event: events.Click) -> None:
        if event.button <= 1 and (link := self.link_under(event)) and self.takes(event, link):
            self.post_message(self.Clicked(self, link))

    def takes(self, click: events.Click, link: Link) -> bool:
        return True

    def hover(self, link: Link | None) -> None:
        if link != self.hovered:
            self.hovered = link
            self.refresh()
            self.post_message(self.Hovered())

    def link_under(self, event: events.MouseEvent) -> Link | None:
        if (at := event.get_content_offset(self)) is None or at.x >= self.room:
            return None
        if (number := self.number_at(at.y)) >= len(self.lines):
            return None
        return link_at(self.lines[number], number, self.scroll_offset.x + at.x)


class Bar(Sheet):
    """As high as its lines, up to a limit beyond which it scrolls. Without any, it is hidden."""

    _rows = 0

    @property
    def rows(self) -> int:
        """Known before the next layout, which a burst of keys does not wait for."""
        return self._rows

    def draw(self, lines: Sequence[Line], most: int | None = None) -> None:
        self._rows = height = min(len(lines), most or len(lines))
        if lines != self.lines:
            self.lines = lines
            self.hover(None)
            self.refresh()
        self.virtual_size = Size(0, len(lines))
        self.styles.height = height
        self.display = bool(height)
        self.set_class(height < len(lines), "scrolls")
