"""The manual's links lead somewhere, and its lists are complete."""

import os
import re

import pytest

import tdbg
from tdbg.analysis.findings import concerns, rules
from tdbg.cli import pyproject
from tdbg.cli.main import SUBCOMMANDS
from tdbg.ui import reference
from tdbg.watching.conditions import CONDITIONS

from .pages import PAGES, ROOT


def targets(page):
    """The path from the repository's root, and the anchor, of each link within it."""
    for link in page.links:
        path, _, anchor = link.partition("#")
        if not link.startswith("http"):
            joined = os.path.join(os.path.dirname(page.name), path) if path else page.name
            yield os.path.normpath(joined), anchor


def first_cells(name, rest=""):
    """The names that begin the rows of a page's tables."""
    return re.findall(rf"^\| `(\w+)` \| {rest}", PAGES[name].text, re.MULTILINE)


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for path, anchor in targets(PAGES[name]):
        assert (ROOT / path).exists(), path
        assert not anchor or anchor in PAGES[path].anchors, f"{path}#{anchor}"


def test_the_contents_list_every_page_and_example():
    listed = {path for path, _ in targets(PAGES["docs/README.md"])}
    examples = {f"examples/{path.name}" for path in ROOT.glob("examples/*.py")}
    assert {*PAGES, *examples} - listed <= {"README.md", "docs/README.md"}


def test_the_architecture_has_every_folder():
    spans = set(PAGES["docs/architecture.md"].code_spans)
    packages = [*ROOT.glob("src/tdbg/*/__init__.py"), *ROOT.glob("src/tdbg/*/*/__init__.py")]
    assert {path.parent.name for path in packages} - spans == set()


def test_the_command_reference_is_that_of_the_registry():
    assert PAGES["docs/commands.md"].text == reference.markdown()


def test_each_subcommand_and_setting_is_named():
    text = "".join(page.text for page in PAGES.values())
    assert [name for name in SUBCOMMANDS if f"tdbg {name}" not in text] == []
    assert set(map(pyproject.key, pyproject.KINDS)) <= set(PAGES["docs/run.md"].code_spans)


def test_each_kind_of_finding_is_listed():
    kinds = {*concerns.KINDS, *(rule.kind for rule in rules.all_rules())}
    assert set(first_cells("docs/findings.md", r".*\|.*\|$")) == kinds


def test_each_condition_is_listed():
    assert first_cells("docs/watchpoints.md", "(?:Weights|Gradients|Activations|Any)") == [
        *CONDITIONS
    ]


def test_each_public_name_is_listed():
    listed = set(re.findall(r"\w+", " ".join(PAGES["docs/python.md"].code_spans)))
    assert set(tdbg.__all__) <= listed
    for kind in (tdbg.Recording, tdbg.Step, tdbg.Node, tdbg.Tensor, tdbg.View, tdbg.Summary):
        assert {name for name in dir(kind) if not name.startswith("_")} <= listed
