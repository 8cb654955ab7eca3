"""Themes, NO_COLOR, and text that must not be taken for anything but text."""

from tdbg.commands import settings
from tdbg.commands.command import Argument
from tdbg.commands.views import Lazy, Lines, Paragraph, Phrase, View, ViewPart
from tdbg.errors import UsageError

HOSTILE, SHOWN = "[/b][red]x\x1b[2J", r"[/b][red]x\x1b[2J"


def colors(ui):
    styles = [segment.style for strip in ui.strips for segment in strip if segment.style]
    return {c for style in styles for c in (style.color, style.bgcolor) if c and not c.is_default}


def brightness(ui):
    """Of each background on the screen, from 0 to 765."""
    return {sum(s.style.bgcolor.triplet) for strip in ui.strips[1:-2] for s in strip if s.text}


async def test_a_theme_applies_at_once(open_ui):
    async with open_ui() as ui:
        assert colors(ui) and all(color.number < 16 for color in colors(ui))
        await ui.run("config set theme light")
        assert min(brightness(ui)) > 600
        await ui.run("config set theme dark")
        assert max(brightness(ui)) < 150
        await ui.run("config set theme terminal")
        assert all(color.number is not None for color in colors(ui))


async def test_links_are_underlined_in_prose_and_coloured_in_a_listing(open_ui):
    async with open_ui("report") as ui:
        assert ui.style_of("demo_model.py").underline
        await ui.run("lt")
        link = ui.style_of("filters.weight")
        assert not link.underline and link.color != ui.style_of("[16, 3, 5]").color


async def test_without_colour_links_matches_and_the_selection_still_show(open_ui, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with open_ui("config set theme dark") as ui:
        await ui.run("lt")
        await ui.run("/weight")
        assert not colors(ui)
        assert ui.style_of("filters.bias").italic and "┃" in ui.text
        assert ui.marked(lambda style: style.reverse) == ["weight", "weight"]
        assert ui.marked(lambda style: style.reverse and style.underline) == ["weight"]
        await ui.press("tab", "down")
        assert ui.style_of("filters.bias").reverse


async def test_markup_and_escape_codes_show_as_text_everywhere(open_ui, add_command):
    def odd(cursor, name):
        if name == "fail":
            raise UsageError(HOSTILE)
        link = Phrase("link", "", f"odd {HOSTILE}")
        return View({}, [Paragraph([HOSTILE, link])], [Phrase(HOSTILE, "", "lt")])

    names = [HOSTILE, "fail"]
    argument = Argument("name", value="NAME", help="", complete=lambda *_: names)
    add_command("odd", handler=odd, arguments=[argument])
    async with open_ui(f"odd {HOSTILE}", title=HOSTILE) as ui:
        await ui.run("odd fail")
        await ui.hover("link")
        assert ui.text.count(SHOWN) == 6  # title, menu, command, output, error and hover
        await ui.press(*"odd ", "tab")
        await ui.press("tab")
        assert SHOWN in ui.rows[-3] and "[/b][red]x" in ui.prompt
        assert "\x1b" not in ui.text


async def test_a_row_that_fails_spoils_only_itself(open_ui, add_command):
    add_command("rows", Lines(Lazy([2, 0, 1], lambda n: Phrase(str(4 // n), color="no colour"))))
    add_command("part", ViewPart())
    async with open_ui("rows") as ui:
        assert (ui.output[0], ui.output[2]) == ("2", "4")
        assert "cannot be shown (ZeroDivisionError" in ui.output[1]
        await ui.run("part")
        assert "This output cannot be shown" in ui.output[0]


async def test_a_problem_with_the_settings_is_shown_once(open_ui):
    settings.home().mkdir()
    settings.path().write_text('{"theme": "sepia"}')
    async with open_ui() as ui:
        assert "'sepia'" in ui.text
        await ui.run("version")
        assert "sepia" not in ui.text


async def test_a_tiny_screen_does_not_break_it(open_ui):
    async with open_ui("report", size=(6, 3)) as ui:
        await ui.press("tab", "down", "end", *"pt ", "tab")
        await ui.press("tab", "pagedown", "ctrl+c", *"/NaN", "enter")
        await ui.pilot.resize_terminal(80, 24)
        await ui.until("harmful NaN or Inf")
        await ui.press("home")
        assert "NaN born in the forward pass" in ui.output[0]
