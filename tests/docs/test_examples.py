"""Each example of the manual runs, and prints what the page shows."""

import gc
import io
import os
import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest

from . import command_lines, exemptions
from .pages import PAGES, ROOT, Page
from .reader import Reader, actions, exempting
from .terminal import Terminal


@pytest.fixture
def follow(tmp_path, monkeypatch, capfd):
    """In a folder that has `examples`, and one of them as the reader's own `train.py`."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copy(ROOT / "examples" / "train.py", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.StringIO())  # So a prompt ends at once.
    variables = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "TDBG_DIR": ".tdbg",
        "TDBG_DEBUG": "1",
        "OMP_NUM_THREADS": "1",
        # A job's ranks meet on loopback, at a free port.
        "PET_STANDALONE": "1",
        "PET_LOCAL_ADDR": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
    }
    gc.freeze()  # A recording searches the heap for optimizers, and earlier tests have filled it.
    with mock.patch.dict(os.environ, variables), Terminal(capfd) as terminal:
        yield Reader(terminal, capfd).follow
    gc.unfreeze()
    sys.modules.pop("train", None)


@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if page.blocks])
def test_a_page_can_be_followed(name, follow):
    follow(PAGES[name])


@pytest.mark.parametrize("name", PAGES)
def test_the_command_lines_and_paths_in_its_text_are_valid(name):
    for span in PAGES[name].code_spans:
        is_name = span.startswith("tdbg ") and span.count(" ") == 1  # as in "see `tdbg diff`"
        if span.startswith(("tdbg ", "python ", *command_lines.FOLDERS)) and not is_name:
            command_lines.check(span)


def test_each_exemption_is_needed():
    used = {
        pattern
        for page in PAGES.values()
        for action in actions(page)
        for pattern in exempting(page, action)
    }
    assert used == set(exemptions.PATTERNS)


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        ("text\nany words", "Nothing runs this block"),
        ("json\n{}", "Nothing runs this block"),
        ("toml file=w.toml\nwatch = []", "Nothing runs after the file"),
        ("sh\ntdbg report --ful", "Did you mean --full"),
        ("sh\ntdbg run --watch 'max >' train.py", "ended with status 2"),
        ("sh\nfalse", "ended with status 1"),
        ("sh\nsrun tdbg run --output a train.py", "unknown option --output"),
        ("sh\npython benchmarks/gone.py", "There is no benchmarks/gone.py"),
        ("console\nan old output", "begins with output"),
        ("console\ntdbg> lt", "no prompt is open"),
        ("console\n$ tdbg run train.py\nno harmful NaN or Inf in 1", "The page shows"),
        ("console\n$ echo step 12\nstep 1", "The page shows"),
        ("console\n$ echo loss 0.52\nloss 0.5", "The page shows"),
        ("console\n$ echo a b c\na c", "The page shows"),
        ("console\n$ echo a b c\nc ... a", "The page shows"),
        ("python\nimport tdbg\ntdbg.load()", "has no attribute 'load'"),
        ("ipython\n%tdgb", "ended with status 1"),
        ("pycon\n>>> 1 + 1\n3", "The page shows"),
        ("python shows=train.py\nimport jax", "The page shows"),
        ("diff file=train.py\n-import jax\n+import torch", "has this 0 times"),
    ],
)
def test_a_false_example_fails(block, complaint, follow):
    with pytest.raises(AssertionError, match=complaint):
        follow(Page("docs/ranks.md", f"```{block}\n```\n"))
