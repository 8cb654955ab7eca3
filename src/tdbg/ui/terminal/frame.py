"""The screen: its parts from the top down, and what keeps them up to date."""

from __future__ import annotations

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.geometry import Size

from tdbg.commands.views import Phrase
from tdbg.ui.shell import Output
from tdbg.ui.terminal import bars, keys
from tdbg.ui.terminal.candidates import Candidates
from tdbg.ui.terminal.command_line import CommandLine
from tdbg.ui.terminal.jobs import QUICK, Jobs
from tdbg.ui.terminal.lines import OutputLines
from tdbg.ui.terminal.messages import Messages
from tdbg.ui.terminal.palette import Palette
from tdbg.ui.terminal.pane import Pane
from tdbg.ui.terminal.printed import Printed
from tdbg.ui.terminal.scene import Scene
from tdbg.ui.terminal.selection import Selection
from tdbg.ui.terminal.sheet import Bar, Sheet
from tdbg.ui.text import Line, Page

CSS = """
App, Screen, Sheet, Horizontal { background: $paper; color: $ink; }
Screen { overflow: hidden hidden; }
Sheet {
    padding: 0 1;
    overflow: hidden hidden;
    scrollbar-size: 0 1;
    scrollbar-color: $ink;
    scrollbar-color-hover: $ink;
    scrollbar-color-active: $ink;
    scrollbar-background: $paper;
    scrollbar-background-hover: $paper;
    scrollbar-background-active: $paper;
}
Bar { height: 1; }
Bar.scrolls { overflow-y: scroll; padding: 0 0 0 1; }
#output { height: 1fr; overflow: scroll scroll; padding: 0 0 0 1; }
#title, #hints { background: $band; }
#prompt { height: 1; }
#sign { width: 7; padding: 0 0 0 1; }
#prompt > CommandLine {
    width: 1fr;
    background: $paper;
    background-tint: transparent;
    color: $ink;
    & > .input--cursor { background: $paper; color: $ink; text-style: reverse; }
    & > .input--selection { background: $paper; color: $ink; text-style: underline; }
}
#prompt > CommandLine.away > .input--cursor { text-style: none; }
"""
_MARGINS = 2
_NARROWEST = 20


class Frame:
    def __init__(self, scene: Scene, jobs: Jobs, palette: Palette) -> None:
        self.scene, self.palette, self._jobs = scene, palette, jobs
        self.page = page = Page(_NARROWEST, has_color=bool(palette.link))
        self.title, self.menu, self.navigation = Bar("title"), Bar("menu"), Bar("navigation")
        self.pane, self.rule = Pane(page), Bar("rule")
        self.messages, self.candidates = Messages(page), Candidates(page)
        self.sign, self.line, self.hints = Bar("sign"), CommandLine(), Bar("hints")
        self.selection = Selection([self.title, self.menu, self.navigation], self.menu, self.pane)
        self._above: list[Sheet] = [self.title, self.menu, self.navigation, self.pane]
        self.printed = Printed(page)
        self._between: list[Sheet] = [self.printed, self.rule, self.messages, self.candidates]

    def compose(self) -> ComposeResult:
        yield from (*self._above, *self._between)
        yield Horizontal(self.sign, self.line, id="prompt")
        yield self.hints

    @property
    def shows_keys(self) -> bool:
        return self.pane.output is not self.scene.output

    def use(self, palette: Palette) -> None:
        self.palette = palette
        for sheet in (*self._above, *self._between, self.sign, self.hints):
            sheet.palette = palette
            sheet.refresh()
        self.sign.draw([[Phrase("tdbg>", "strong", color=palette.link)]])
        self._draw_top()

    def resize(self, size: Size) -> None:
        self.page = self.page._replace(width=max(size.width - _MARGINS, _NARROWEST))
        self.selection.clear()
        self.pane.lay_out(self.page)
        self.printed.lay_out(self.page, max(size.height // 7, 2))
        self.messages.lay_out(self.page, max(size.height // 3, 1))
        self.candidates.lay_out(self.page, max(size.height // 4, 1))
        self._draw_top()
        self.draw_bottom()

    def show(self, scene: Scene, lines: OutputLines | None) -> None:
        """Without new lines, the output stays as it is."""
        self.scene = scene
        if lines is not None:
            self._show_output(scene.output, lines)
        self._draw_top()

    def show_running(self, is_running: bool) -> None:
        """The scene is read only when a command ends, and one that runs the program takes long."""
        if is_running and self.scene.status != "running":
            self.show(self.scene._replace(status="running"), None)

    def toggle_keys(self) -> None:
        """Their page lies over the output, and is no part of what prev and next go through."""
        self._show_output(
            self.scene.output if self.shows_keys else Output("keys", keys.page(), None)
        )
        self._draw_top()

    def draw_bottom(self) -> None:
        pane, candidates = self.pane, self.candidates
        last = min(pane.top + pane.size.height, len(pane.lines))
        place = bars.position(pane.top, last, len(pane.lines), pane.scroll_offset.x)
        caption = [Phrase(candidates.caption, "strong")] if candidates.is_open else []
        self.rule.draw([bars.rule(caption, place, self.page)])
        self.hints.draw([self._hints()])
        self.line.set_class(self.selection.link is not None, "away")

    def _show_output(self, output: Output | None, lines: OutputLines | None = None) -> None:
        if lines is None or lines.page != self.page:
            lines = OutputLines(output.view.parts if output else [], self.page)
        self.selection.clear()
        self.pane.show(output, lines)

    def _draw_top(self) -> None:
        scene, page, output = self.scene, self.page, self.pane.output
        before, after = (1, 0) if self.shows_keys else (scene.before, scene.after)
        self.title.draw([bars.title(scene, self.palette.link, page)])
        self.menu.draw(bars.menu(scene, page))
        self.navigation.draw([bars.navigation(output.line if output else "", before, after, page)])

    def _hints(self) -> Line:
        running, page = self._jobs.running, self.page
        if running is not None and running.seconds > QUICK:
            return bars.progress(running, len(self._jobs.waiting), self.palette.link, page)
        if (link := self.selection.link) is not None:
            return bars.link_hint(link.command, keys.ON_A_LINK, page)
        if hovered := next((sheet.hovered for sheet in self._above if sheet.hovered), None):
            return bars.link_hint(hovered.command, [], page)
        return bars.hints(self._useful_keys(), page)

    def _useful_keys(self) -> list[tuple[str, str]]:
        if self.candidates.is_open:
            return keys.CHOOSING
        if self.messages.overflows:
            return keys.READING_MESSAGE
        if self.line.value:
            return keys.MENDING if self.line.is_blank else keys.TYPING
        if self.pane.pattern is not None:
            return keys.SEARCHING
        return keys.READING_KEYS if self.shows_keys else keys.BLANK
