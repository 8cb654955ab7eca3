"""The keys: what they are bound to, the hints at the bottom, and the page that F1 shows."""

from __future__ import annotations

from textual.binding import Binding, BindingType

from tdbg.commands.views import Definitions, Paragraph, Phrase, Section, View, ViewPart

_ACTIONS = {
    "enter,ctrl+j": "enter",  # Typed before the UI is up, Enter arrives as Ctrl+J.
    "tab": "tab(1)",
    "shift+tab": "tab(-1)",
    "up": "vertical(-1)",
    "down": "vertical(1)",
    "left": "horizontal(-1)",
    "right": "horizontal(1)",
    "pageup": "page(-1)",
    "pagedown": "page(1)",
    "home": "edge(-1, True)",
    "end": "edge(1, True)",
    "ctrl+home": "edge(-1, False)",
    "ctrl+end": "edge(1, False)",
    "shift+up": "nudge(0, -1)",
    "shift+down": "nudge(0, 1)",
    "shift+left": "nudge(-1, 0)",
    "shift+right": "nudge(1, 0)",
    "alt+left,f7": "turn('prev')",
    "alt+right,f8": "turn('next')",
    "ctrl+left": "word('prev')",  # which is also what macOS sends for Option+Left
    "ctrl+right": "word('next')",
    "ctrl+n,f3": "match(1)",
    "ctrl+p": "match(-1)",
    "f1": "keys",
    "f2": "command('mouse')",
    "escape": "escape",
    "ctrl+c": "interrupt",
    "ctrl+l": "repaint",
    "ctrl+z": "stop",
    "ctrl+d": "quit",
}
BINDINGS: list[BindingType] = [
    Binding(keys, action, show=False, priority=True) for keys, action in _ACTIONS.items()
]

_HELP, _LEAVE = ("F1", "keys"), ("^D", "leave")
BLANK = [
    _HELP,
    ("Tab", "links"),
    ("↑", "history"),
    ("/", "search"),
    ("Alt+←", "prev"),
    _LEAVE,
    ("PgUp/PgDn", "scroll"),
    ("Shift+Tab", "menu"),
    ("F2", "mouse on/off"),
]
TYPING = [_HELP, ("Enter", "run"), ("Tab", "complete"), ("↑", "history"), ("^C", "clear"), _LEAVE]
MENDING = [_HELP, ("← →", "edit the line, or type over it"), ("Esc", "clear"), _LEAVE]
CHOOSING = [("Tab", "next"), ("Shift+Tab", "previous"), ("Enter", "take"), ("Esc", "close")]
ON_A_LINK = [("Enter", "follow"), ("Esc", "prompt"), ("←↑↓→", "move")]
SEARCHING = [_HELP, ("^N", "next match"), ("^P", "previous"), ("Esc", "clear"), ("Tab", "links")]
READING_KEYS = [("Esc", "close"), ("PgUp/PgDn", "scroll"), _LEAVE]
READING_MESSAGE = [("PgUp/PgDn", "scroll the message"), ("Esc", "close it")]

_PAGE = {
    "Prompt": [
        ("Enter", "run the line"),
        ("Tab", "complete; again, go through the candidates"),
        ("↑ ↓", "recall commands that start with the typed text"),
        ("Esc  Ctrl+C", "cancel the command, or clear what is open"),
        ("Ctrl+D", "leave"),
    ],
    "Links": [
        ("Tab", "on an empty prompt: go to the output's links"),
        ("Shift+Tab", "go to the menu"),
        ("← ↑ ↓ →  Tab", "move among links; Enter follows, Esc returns"),
        ("Alt+← Alt+→", "the output before, and after; also F7 and F8"),
    ],
    "Output": [
        ("PgUp PgDn", "scroll by a page"),
        ("Home End", "to the start, the end; add Ctrl while typing"),
        ("Shift+← ↑ ↓ →", "scroll sideways, or by a line"),
        ("/REGEX", "highlight the matches, and go to the first"),
        ("Ctrl+N Ctrl+P", "the next match, the one before; / is the next too"),
        ("@[I,J]", "go to an element of the tensor"),
    ],
    "Terminal": [
        ("F2", "give the mouse to the terminal, or take it back"),
        ("Ctrl+L", "paint the screen again"),
        ("Ctrl+Z", "suspend"),
        ("Ctrl+\\", "kill the process, if nothing else answers"),
    ],
}


def page() -> View:
    widest = max(len(keys) for rows in _PAGE.values() for keys, _ in rows)
    parts: list[ViewPart] = [
        Section(title, [Definitions([(Phrase(keys, "strong"), use) for keys, use in rows], widest)])
        for title, rows in _PAGE.items()
    ]
    return View({}, [*parts, Paragraph([Phrase("help", "", "help"), " lists the commands."])])
