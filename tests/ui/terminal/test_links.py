"""Links, the menu and the back/forward bar, by mouse and by keyboard."""

from tdbg.commands.views import Lazy, Lines, Paragraph, Phrase


async def test_it_opens_at_the_report_under_the_title_status_and_step(open_ui):
    async with open_ui("report", title="runs/a") as ui:
        assert all(text in ui.rows[0] for text in ("runs/a", "harmful NaN or Inf", "step 10"))
        assert "NaN born in the forward pass of step 10" in ui.output[0]
        await ui.run("goto 9")
        assert "step 9" in ui.rows[0]


async def test_hover_shows_a_links_command_and_a_click_runs_it(open_ui):
    async with open_ui() as ui:
        await ui.hover("standardize/div_1:0")
        assert ui.hints == "→ pt standardize/div_1:0"
        assert ui.style_of("standardize/div_1:0").underline
        await ui.click("standardize/div_1:0")
        assert ui.command == "pt standardize/div_1:0"
        await ui.click("inputs")  # of the menu, which has followed
        assert ui.command == "li -r standardize/div_1"


async def test_a_click_counts_cells_and_not_characters(open_ui, add_command):
    add_command("wide", Lines([["层层层层", Phrase("A", "", "version"), Phrase("B", "", "help")]]))
    async with open_ui("wide") as ui:
        await ui.pilot.click(offset=(1 + 8, ui.place_of("AB")[1]))
        await ui.rest()
        assert ui.command == "version"


async def test_column_titles_stay_in_sight_and_sort_by_click_or_key(open_ui):
    async with open_ui() as ui:
        await ui.press("pagedown")
        assert ui.output[0].split()[:2] == ["#", "tensor"]
        await ui.click("shape")
        assert ui.command == "lt -s shape"
        await ui.press("end")
        await ui.press("tab", "right", "enter")
        assert ui.command == "lt -s tensor_name"


async def test_arrows_move_among_links_and_scroll_to_them(open_ui, shell):
    name = shell.cursor.index.tensor_names[30]
    async with open_ui() as ui:
        assert name not in ui.text
        await ui.press("tab", "right", *["down"] * 31)
        assert ui.style_of(name).reverse
        assert ui.hints.startswith(f"→ pt {name} ")
        await ui.press(*["up"] * 29)
        assert ui.marked(lambda style: style.reverse) == [shell.cursor.index.tensor_names[1]]


async def test_the_menu_and_the_arrows_are_reached_by_keyboard(open_ui):
    async with open_ui("version") as ui:
        await ui.press("shift+tab", "tab", "enter")
        assert ui.command == "lt"
        await ui.press("tab", "up", "enter")
        assert ui.command == "version"


async def test_typing_leaves_the_links(open_ui):
    async with open_ui() as ui:
        await ui.press("tab", *"version", "enter")
        assert ui.command == "version"


async def test_prev_and_next_say_how_far_back_and_restore_the_place(open_ui):
    async with open_ui() as ui:
        await ui.press("end")
        at_the_end = ui.output
        await ui.run("ni standardize/div_1")  # Its menu takes a line more.
        await ui.run("version")
        await ui.click("◀ prev")
        await ui.press("alt+left")
        assert (ui.command, ui.output) == ("lt", at_the_end)
        assert ui.navigation.endswith("2 back")
        await ui.click("next ▶")
        assert ui.command == "ni standardize/div_1"
        assert ui.navigation.endswith("1 back")
        await ui.press("ctrl+right")
        assert ui.command == "version" and "back" not in ui.navigation


async def test_tab_goes_on_from_the_link_that_was_followed(open_ui, shell):
    async with open_ui() as ui:
        await ui.press("tab", "right", "down", "down", "down", "enter")
        await ui.run("prev")
        await ui.press("tab")
        assert ui.marked(lambda style: style.reverse) == [shell.cursor.index.tensor_names[2]]


async def test_looking_for_a_link_does_not_read_a_huge_output(open_ui, add_command):
    made = []
    rows = Lazy(range(10**7), lambda number: made.append(number) or "no link")
    add_command("huge", Paragraph(Phrase("only", "", "version")), Lines(rows))
    async with open_ui("huge") as ui:
        await ui.press("tab", "down")
        assert ui.marked(lambda style: style.reverse) == ["only"]
        assert len(made) < 1000
