"""Every link that an output or its menu offers must work, whatever the names are."""

import collections
from pathlib import Path

import pytest

from tdbg.analysis.arrays.differences import ShapesDiffer
from tdbg.errors import ValueUnavailable
from tdbg.ui import json as json_ui
from tdbg.ui.layout import Document
from tdbg.ui.text import Page, plain

PROGRAMS = Path(__file__).parents[1] / "programs"
ODD_NAMES = """
    import torch
    names = ["[bold]a b[/]", "\\x1b[31mred", "it's `x`", "-r", "名 > 前"]
    model = torch.nn.Sequential()
    for name in names:  # \x1b[2J [link=x]y[/link]
        model.add_module(name, torch.nn.Linear(2, 2))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    (model(torch.ones(3, 2)) / 0).sum().backward()
    optimizer.step()
"""


def crawl(run, per_command):
    """Follows a few links of each command from each output, and gives the text of all outputs."""
    waiting = collections.deque(["report", "lt", "tree", "steps", "ri", "ls", "ir", "help"])
    seen, counts, texts = set(waiting), collections.Counter(), []
    while waiting:
        line = waiting.popleft()
        try:
            view = run.shell.execute(line)
        except (ValueUnavailable, ShapesDiffer):
            continue
        json_ui.strict(view.data)
        lines = list(Document(view.parts, Page(80)))
        texts += map(plain, lines)
        links = [phrase.command for each in [*lines, view.menu] for phrase in each]
        for link in dict.fromkeys(filter(None, links)):
            kind = line.split()[0], link.split()[0]
            if link not in seen and kind[1] != "goto" and counts[kind] < per_command:
                seen.add(link)
                counts[kind] += 1
                waiting.append(link)
    assert {kind for _, kind in counts} >= {"pt", "ni", "li", "lo", "ps", "why", "trend"}
    return "\n".join(texts)


def test_odd_names_stay_text_and_their_links_work(record_script):
    run = record_script(ODD_NAMES)
    text = crawl(run, 25)
    assert "…" not in "".join(map(plain, Document(run.shell.run("lt -n 前").parts, Page(80))))
    assert "\x1b" not in text
    for shown in ("[bold]a b[/].weight", r"\x1b[31mred/addmm_1", r"\x1b[2J [link=x]y[/link]"):
        assert shown in text


@pytest.mark.parametrize("path", sorted(PROGRAMS.glob("*/*.py"))[::8], ids=lambda path: path.stem)
def test_links_work_on_all_kinds_of_program(record_script, path):
    assert path.name in crawl(record_script(path), 3)
