"""The text of the bars above and below the output."""

from __future__ import annotations

from collections.abc import Sequence

from rich.cells import cell_len

from tdbg.commands.views import Phrase, Style, Text
from tdbg.ui.terminal.jobs import Running
from tdbg.ui.terminal.scene import Scene
from tdbg.ui.text import Line, Page, cut, head, plain, spaces, tail, width

_STATUSES = {
    "nonfinite": Phrase("● harmful NaN or Inf", "bad", "report"),
    "error": Phrase("● the program raised", "bad", "report"),
    "incomplete": Phrase("● incomplete", "warn", "report"),
    "paused": Phrase("● paused", "warn", "where"),
    "running": Phrase("● running", "good", "where"),
    "ok": Phrase("● no harm", "good", "report"),
}
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_GAUGE = 16  # cells
_GAP = 2


def title(scene: Scene, accent: str, page: Page) -> Line:
    name = [Phrase(" tdbg ", "highlight", color=accent), spaces(1)]
    facts = [_STATUSES[scene.status]] if scene.status in _STATUSES else []
    if scene.rank is not None:
        facts += [spaces(3), Phrase(f"rank {scene.rank}", "strong", "ranks")]
    if scene.step is not None:
        span = Phrase(f" of 0-{scene.steps - 1}" * (scene.steps > 1), "faint")
        facts += [spaces(3), Phrase(f"step {scene.step}", "strong", "steps"), span]
    if width(name) + width(facts) + 12 > page.width:
        facts = facts[2:]
    room = page.width - width(name) - width(facts) - _GAP
    return _spread([*name, *fit(page.line(Phrase(scene.title, "strong")), room)], facts, page)


def menu(scene: Scene, page: Page) -> list[Line]:
    """The output's own items on the left. The others keep their place, on the right."""
    count = len(scene.output.view.menu) if scene.output else 0
    own, usual = _flowed(scene.menu[:count], page), _flowed(scene.menu[count:], page)
    if width(own[-1]) + width(usual[0]) + _GAP * bool(own[-1]) > page.width:
        own.append([])
    return [*own[:-1], _spread(own[-1], usual[0], page), *usual[1:]]


def navigation(command: str, before: int, after: int, page: Page) -> Line:
    """Such as "◀ prev  next ▶ │ lt -s max ───── 2 back"."""
    back = Phrase("◀ prev", "", "prev") if before else Phrase("◀ prev", "faint")
    forward = Phrase("next ▶", "", "next") if after else Phrase("next ▶", "faint")
    arrows = [back, spaces(_GAP), forward, Phrase(" │ ", "faint")]
    place = [Phrase(f"{after} back", "warn")] if after else []
    room = page.width - width(arrows) - width(place) - 4
    return rule([*arrows, *fit(page.line(Phrase(command, "strong")), room)], place, page)


def position(first: int, last: int, count: int, column: int) -> Line:
    """Nothing, if all the output is in sight."""
    parts = [f"column {column + 1:,}"] if column else []
    if last - first < count:
        parts.append(f"lines {first + 1:,}-{last:,} of {count:,}")
    return [Phrase(", ".join(parts), "faint")] if parts else []


def rule(left: Line, right: Line, page: Page) -> Line:
    left, right = left and [*left, spaces(1)], right and [spaces(1), *right]
    return [*left, Phrase("─" * (page.width - width(left) - width(right)), "faint"), *right]


def hints(keys: Sequence[tuple[str, str]], page: Page) -> Line:
    """As many as fit, from the first on."""
    line: Line = []
    for key, meaning in keys:
        hint = [spaces(_GAP * bool(line)), Phrase(key, "strong"), Phrase(f" {meaning}", "faint")]
        if width(line) + width(hint) > page.width:
            break
        line += hint
    return line


def link_hint(command: str, keys: Sequence[tuple[str, str]], page: Page) -> Line:
    shown = fit([Phrase("→ ", "faint"), *page.line(Phrase(command, "strong"))], page.width)
    return _spread(shown, hints(keys, page.narrower(width(shown) + _GAP)), page)


def progress(running: Running, waiting: int, accent: str, page: Page) -> Line:
    task, done, total = running.progress.stand
    spinner = Phrase(_SPINNER[int(running.seconds * 10) % len(_SPINNER)] + " ", color=accent)
    keys, detail = [("Esc", "cancel")], [Phrase(f"  {running.seconds:.0f} s", "faint")]
    if running.progress.is_cancelled:
        task, keys = "cancelling, once the current call returns", [("^D", "leave")]
    elif total > 0:
        share = min(max(done / total, 0), 1)
        full = round(share * _GAUGE)
        gauge = [Phrase("━" * full, color=accent), Phrase("─" * (_GAUGE - full), "faint")]
        detail = [spaces(_GAP), *gauge, Phrase(f" {int(share * 100)}%")]
    if waiting:
        detail.append(Phrase(f"  {waiting} more to run", "faint"))
    right = hints(keys, page)
    room = page.width - width([spinner, *detail, *right]) - _GAP
    return _spread([spinner, *fit(page.line(task or running.label), room), *detail], right, page)


def message(text: Text, sign: str, style: Style, page: Page) -> list[Line]:
    """Whole, however long its words are."""
    inner = page.narrower(cell_len(sign) + 1)
    lines = [piece for line in inner.wrap(text) for piece in _broken(line, inner.width)]
    first, later = Phrase(f"{sign} ", style), spaces(cell_len(sign) + 1)
    return [[later if at else first, *line] for at, line in enumerate(lines)]


def _flowed(items: Sequence[Phrase], page: Page) -> list[Line]:
    lines: list[Line] = [[]]
    for item in page.line(list(items)):
        if lines[-1] and width([*lines[-1], item]) + _GAP > page.width:
            lines.append([])
        lines[-1] += [spaces(_GAP), item] if lines[-1] else [item]
    return lines


def _broken(line: Line, room: int) -> list[Line]:
    pieces = []
    while width(line) > max(room, 2):
        pieces.append(head(line, max(room, 2)))
        line = cut(line, len(plain(pieces[-1])), len(plain(line)))
    return [*pieces, line]


def _spread(left: Line, right: Line, page: Page) -> Line:
    return [*left, spaces(page.width - width(left) - width(right)), *right]


def fit(line: Line, room: int) -> Line:
    """Both ends of a path or a command tell more than its middle."""
    if width(line) <= room:
        return line
    start = head(line, (room - 1) // 3)
    return [*start, line[-1]._replace(text="…"), *tail(line, room - 1 - width(start))]
