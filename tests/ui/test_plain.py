"""The report on a terminal: any source text, any width, with colour or without."""

import io
import re

import pytest
from rich.cells import cell_len

from tdbg.commands.reporting.report import report
from tdbg.ui import plain

PROGRAM = """\
import torch
torch.manual_seed(0)
model = torch.nn.Sequential()
model.add_module({name!r}, torch.nn.Linear(2, 2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
x = model(torch.ones(3, 2))
if True:
{body}
y.sum().backward()
optimizer.step()
"""


class Terminal(io.TextIOWrapper):
    def isatty(self):
        return True


@pytest.fixture
def shown(record_script, monkeypatch):
    def show(body, *, name="layer", columns=100, encoding="utf-8", colour=False):
        run = record_script(PROGRAM.format(body=body, name=name))
        for variable in ("NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE"):
            monkeypatch.delenv(variable, raising=False)
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.setenv("COLUMNS", str(columns))
        if not colour:
            monkeypatch.setenv("NO_COLOR", "1")
        terminal = Terminal(io.BytesIO(), encoding)
        plain.show(report(run.folder), terminal)
        text = terminal.buffer.getvalue().decode(encoding)
        assert ("31m" in text) == colour
        return re.sub(r"\x1b\[[012](;3\d)?m|\x1b\[3\dm", "", text)

    return show


def underlined(text):
    """What the first row of carets is under, going by cells."""
    lines = text.splitlines()
    at = next(number for number, line in enumerate(lines) if "^" in line)
    start, stop, code = lines[at].index("^"), lines[at].rindex("^"), lines[at - 1]
    return "".join(c for i, c in enumerate(code) if start <= cell_len(code[:i]) <= stop)


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
@pytest.mark.parametrize(
    "before", ["\ty =\t", "    名前 = 'é'; y = ", f"    _ = '{'a' * 200}'; y = "]
)
def test_the_carets_are_under_the_expression(shown, before, encoding):
    assert underlined(shown(f"{before}(x * 0).log() + 1", encoding=encoding)) == "(x * 0).log()"


def test_escape_codes_and_markup_are_shown_and_not_obeyed(shown):
    text = shown("    y = x / 0  # \x1b[2J [bold]hi[/bold] \u202e", name="[red]\x1b]0;x\x07")
    assert r"# \x1b[2J [bold]hi[/bold] \u202e" in text
    assert r"[red]\x1b]0;x\x07/addmm_1:0" in text
    assert all(c.isprintable() or c == "\n" for c in text)


def test_a_long_expression_is_shown_from_its_start_and_cut(shown):
    text = shown("    y = torch.div(\n        x,\n        0,\n        # a\n        # b\n    )")
    assert underlined(text) == "torch.div("
    assert re.search(r"\| +0,\n.*# a\n +\| \.\.\.\n", text)


@pytest.mark.parametrize("columns", [80, 120])
def test_lines_fit_the_terminal_and_names_stay_whole(shown, columns):
    name = "a_module_with_a_name_that_is_rather_long"
    text = shown(f"    y = (x * 0).log() * 0  # {'words ' * 30}", name=name, columns=columns)
    text += shown("    y = x / 0", name=name, columns=columns).partition("\nNext")[0]
    lines = [line for line in text.splitlines() if not re.search("tdbg (report|open|web)", line)]
    assert max(map(cell_len, lines)) <= columns, text
    assert f"{name}/addmm_1:0" in text


def test_a_column_that_goes_on_a_second_line_takes_its_title_along(shown):
    text = shown("    y = x / 0", name="a_module_with_a_long_name", columns=80)
    assert re.search(r"Operands +tensor +type\n.*addmm_1:0 .*\n +for \[0, 0\]: \S+ +range: ", text)


def test_colour_changes_no_text(shown):
    def body(text):
        return re.sub(r"program\d", "", text.partition("\nNext")[0])

    assert body(shown("    y = x / 0", colour=True)) == body(shown("    y = x / 0"))
