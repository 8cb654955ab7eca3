import shutil
from pathlib import Path

import pytest

from tdbg.recording import folder

KEPT = Path(__file__).parents[1] / "recordings" / "format1"


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """Gives a fresh copy of a recording, and its first part."""
    monkeypatch.setenv("TDBG_DEBUG", "1")  # So an unforeseen error is raised.

    def make(name="harmed"):
        shutil.rmtree(path := tmp_path / "copy", ignore_errors=True)
        return shutil.copytree(KEPT / name, path), folder.parts(path)[0]

    return make
