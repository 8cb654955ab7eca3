"""A scroll bar made of characters, since Textual's own is all background, which NO_COLOR hides."""

from __future__ import annotations

from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.style import Style
from textual.scrollbar import ScrollBarRender


class ThinBar(ScrollBarRender):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        height, style = options.height or console.height, console.get_style(self.style)
        hidden = self.virtual_size - self.window_size
        if not self.window_size or hidden <= 0:
            yield from [Segment(" ", style), Segment.line()] * height
            return
        length = max(round(height * self.window_size / self.virtual_size), 1)
        start = round((height - length) * self.position / hidden)
        for row in range(height):
            is_thumb = start <= row < start + length
            action = "grab" if is_thumb else "scroll_up" if row < start else "scroll_down"
            look = style + Style(dim=True, meta={"@mouse.down": action})
            yield Segment("┃" if is_thumb else " ", look)
            yield Segment.line()
