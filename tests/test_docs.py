"""The manual says what the product does."""

import re
from pathlib import Path

from tdbg.ui import reference

ROOT = Path(__file__).parents[1]
TUTORIAL = (ROOT / "docs" / "tutorial.md").read_text()


def words(text):
    """Figures depend on the processor's rounding, so only whole numbers are compared."""
    return " ".join(re.sub(r"\d\.\d+", "", text).split())


def test_the_command_reference_is_that_of_the_registry():
    assert (ROOT / "docs" / "commands.md").read_text() == reference.markdown()


def test_the_tutorial_leads_from_the_nan_to_a_fix(record_script):
    source = (ROOT / "examples" / "pairs.py").read_text()
    old, new = re.search(r"```diff\n-(.*)\n\+(.*)\n", TUTORIAL).groups()
    faulty, fixed = record_script(source), record_script(source.replace(old, new))
    turns = re.findall(r"^(\$|tdbg>) (.*)\n((?:(?!tdbg>|```).*\n)+)", TUTORIAL, re.MULTILINE)
    assert len(turns) == 8
    runs = iter([faulty, fixed])
    for sign, command, shown in turns:
        output = next(runs).text if sign == "$" else faulty.output(command)
        for line in shown.splitlines():
            assert words(line) in words(output), command


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)(?:#([^)]+))?\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
            assert not anchor or anchor in anchors, f"{page.name}: {path}#{anchor}"
