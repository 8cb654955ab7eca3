"""Each labelled program gets its label: the origin's step, phase and line, or no alarm."""

import re
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent.parent / "programs"


def programs(kind):
    return pytest.mark.parametrize(
        "path", sorted((PROGRAMS / kind).glob("*.py")), ids=lambda p: p.stem
    )


@programs("faulty")
def test_the_origin_is_named(path, record_script):
    labels = {
        (number, int(found[1]), phase)
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if (found := re.search(r"# origin: step (\d+) (\S+)", line))
        for phase in found[2].split("|")
    }
    run = record_script(path)
    assert run.origin is not None, run.text
    assert run.origin.file == str(path)
    assert (run.origin.line, run.origin.step, run.origin.phase) in labels, run.text


@programs("healthy")
def test_there_is_no_alarm(path, record_script):
    run = record_script(path)
    assert run.report["status"] == "ok", run.text
    assert [f for f in run.report["findings"] if f["severity"] == "warning"] == []
    assert run.report["steps"] == int(re.search(r"# steps: (\d+)", path.read_text())[1])
