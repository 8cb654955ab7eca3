"""Scrolling, searching and resizing, on outputs of any size."""

from textual import events

from tdbg.commands.views import Lazy, Lines, Phrase

COUNT = 20_000_000


def has_background(style):
    return style.bgcolor is not None and not style.bgcolor.is_default


def is_found(style):
    return has_background(style) and style.bold


async def test_only_the_lines_in_sight_are_made(open_ui, add_command):
    made = []
    add_command("huge", Lines(Lazy(range(COUNT), lambda n: made.append(n) or f"row {n}")))
    async with open_ui("huge") as ui:
        await ui.press("end")
        assert ui.output[-1] == f"row {COUNT - 1}"
        assert f"-{COUNT:,} of {COUNT:,}" in ui.text
        await ui.press("pageup")
        assert ui.output[-1] == f"row {COUNT - 1 - 16}"
        await ui.press("home", "shift+down")
        assert ui.output[0] == "row 1"
    assert len(made) < 200


async def test_paging_shows_every_row_under_the_titles(open_ui, shell):
    async with open_ui() as ui:
        seen = set()
        for _ in range(4):
            seen |= {row.split()[0] for row in ui.output if row}
            await ui.press("pagedown")
        assert seen >= set(map(str, range(len(shell.cursor.index.tensors))))


async def test_the_wheel_and_the_scroll_bar_scroll(open_ui, add_command):
    add_command("huge", Lines(Lazy(range(COUNT), str)))
    async with open_ui("huge") as ui:
        ui.app.post_message(events.MouseScrollDown(None, 10, 10, 0, 0, 0, False, False, False))
        await ui.until("lines 4-21 ")
        await ui.pilot.click(offset=(79, 15))
        await ui.until("lines 22-39 ")


async def test_the_focus_is_brought_into_sight(open_ui, add_command):
    add_command("far", Lines(Lazy(range(COUNT), str), focus=12_345_678))
    async with open_ui("far") as ui:
        assert "12345678" in ui.output


async def test_a_wide_line_scrolls_sideways_to_its_end(open_ui, add_command):
    add_command("wide", Lines(["short", ["start", "." * 300, Phrase("finish", "", "version")]]))
    async with open_ui("wide") as ui:
        assert ui.output[1].startswith("start") and ui.output[1].endswith("→")
        await ui.press(*["right"] * 40)
        assert ui.output[1].startswith("←") and ui.output[1].endswith(".finish")
        await ui.press("home")
        assert "finish" not in ui.text
        await ui.press("tab")
        await ui.click("finish")
        assert ui.command == "version"


async def test_a_resize_lays_the_output_out_again_at_the_same_place(open_ui):
    async with open_ui() as ui:
        await ui.press("pagedown")
        first = ui.output[1].split()[0]
        assert "mean" not in ui.output[0]
        await ui.pilot.resize_terminal(200, 30)
        await ui.until("  mean  ")
        assert ui.output[1].split()[0] == first


async def test_a_search_highlights_and_goes_round_the_matches(open_ui, add_command):
    rows = {3: "a cat1 and a cat2", 900: " " * 200 + "cat3"}
    add_command("text", Lines([rows.get(number, "dog") for number in range(1000)]))
    async with open_ui("text") as ui:
        await ui.run(r"/cat\d")
        assert (ui.marked(has_background), ui.marked(is_found)) == (["cat1", "cat2"], ["cat1"])
        await ui.run("/")
        assert ui.marked(is_found) == ["cat2"]
        await ui.press("ctrl+n")
        assert ui.marked(is_found) == ["cat3"]
        await ui.press("ctrl+n")
        assert ui.marked(is_found) == ["cat1"] and "Went on from the top" in ui.text
        await ui.press("ctrl+p")
        assert ui.marked(is_found) == ["cat3"]
        await ui.press("escape", "escape")
        assert ui.marked(has_background) == []


async def test_a_search_that_fails_says_why(open_ui):
    async with open_ui() as ui:
        await ui.press("ctrl+n")
        assert "no search to go on with" in ui.text
        await ui.run("/(zebra)*")
        assert "nothing in this output matches (zebra)*" in ui.text


async def test_a_long_search_shows_progress_and_can_be_cancelled(open_ui, add_command):
    add_command("huge", Lines(Lazy(range(10**12), str)))
    async with open_ui("huge") as ui:
        ui.send(*"/zebra", "enter")
        await ui.until("searching")
        await ui.press("escape")
        assert "Cancelled: /zebra" in ui.text


async def test_an_index_is_scrolled_to_and_highlighted(open_ui):
    async with open_ui("eval -a np.arange(100_000).reshape(100, 1000)") as ui:
        await ui.run("@[71, 654]")
        assert [text.strip() for text in ui.marked(is_found)] == ["71654"]
        await ui.run("lt")
        await ui.run("@[0]")
        assert "no tensor's elements are shown" in ui.text


async def test_f1_lays_the_keys_over_the_output(open_ui):
    async with open_ui() as ui:
        await ui.press("pagedown")
        before = ui.rows
        await ui.press("f1")
        assert "recall commands that start with the typed text" in ui.text
        await ui.press("escape")
        assert ui.rows == before
