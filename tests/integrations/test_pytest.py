"""`pytest --tdbg`, on a suite of a user's."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import tdbg

SUITE = """\
import os, unittest
import pytest, torch
import tdbg


def train(x, steps=2, cut=False):
    torch.manual_seed(0)
    first, second = torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD([*first.parameters(), *second.parameters()], lr=0.01)
    for _ in range(steps):
        h = first(x.log())  # in train
        loss = second(h.detach() if cut else h).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return loss.item()


GOOD = torch.arange(1.0, 33).view(8, 4)
UNRECORDED = train(GOOD)


@pytest.fixture
def batch():
    return (GOOD - 1) / (GOOD - 1)  # in fixture


@pytest.fixture(scope="module")
def trained():
    yield train(GOOD)


@pytest.fixture(scope="class")
def own_recording(tmp_path_factory):
    with tdbg.record(tmp_path_factory.mktemp("own")) as path:
        yield path


def test_silent_harm():
    train(-GOOD)


def test_harm_that_fails():
    assert train(-GOOD) < 1


def test_harm_from_a_fixture(batch, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    train(batch)


def test_healthy(trained, capfd):
    assert train(GOOD) == trained == UNRECORDED
    assert capfd.readouterr() == ("", "")


def test_finding(capfd):
    train(GOOD, steps=8, cut=True)
    assert capfd.readouterr() == ("", "")


@pytest.mark.no_tdbg
def test_opted_out():
    train(-GOOD)


@pytest.mark.xfail(strict=True)
def test_known():
    assert train(-GOOD) < 1


def test_expected_error():
    with pytest.raises(RuntimeError):
        GOOD @ GOOD


def test_plain_failure():
    assert train(GOOD) == 0


def test_no_framework():
    pass


def test_own_record(tmp_path, capfd):
    with pytest.raises(tdbg.Harm), tdbg.record(tmp_path / "own"):
        train(-GOOD)
    assert "NaN born" in capfd.readouterr().err


class TestInOwnRecording:
    def test_first(self, own_recording):
        train(GOOD)

    def test_second(self, own_recording):
        with pytest.raises(tdbg.Harm):
            train(-GOOD)
        assert tdbg.open(own_recording).origin.step == 2


class Old(unittest.TestCase):
    def test_subtests(self):
        for x in (GOOD, -GOOD):
            with self.subTest():
                train(x)
"""

HARMED = ["test_silent_harm", "test_harm_that_fails", "test_harm_from_a_fixture", "test_subtests"]


def run_pytest(project, *options):
    (temporary := project / "temporary").mkdir(exist_ok=True)
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST", "TDBG_DIR"))}
    command = [sys.executable, "-m", "pytest", "-p", "tdbg.integrations.pytest_plugin"]
    done = subprocess.run(
        [*command, "-q", "-rfE", "--strict-markers", *options],
        cwd=project,
        env=environment | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "TMPDIR": str(temporary)},
        capture_output=True,
        text=True,
        timeout=600,
    )
    failed = re.findall(r"^(?:FAILED|ERROR) \S+::(\w+)", done.stdout, re.MULTILINE)
    return SimpleNamespace(**vars(done), failed=sorted(failed))


def line_of(marker):
    return next(n for n, line in enumerate(SUITE.splitlines(), 1) if line.endswith(marker))


@pytest.mark.parametrize("options", [[], ["-p", "xdist.plugin", "-n1"]], ids=["alone", "xdist"])
def test_a_harm_fails_its_test_and_the_rest_are_as_they_were(tmp_path, options):
    (tmp_path / "test_model.py").write_text(SUITE)
    run = run_pytest(tmp_path, "--tdbg", *options)
    assert run.failed == sorted([*HARMED, "test_plain_failure"]), run.stdout
    assert "5 failed, 8 passed, 1 xfailed" in run.stdout
    assert run.stderr == ""

    paths = set(re.findall(r"^Recorded in (.*)", run.stdout, re.MULTILINE))
    assert set(map(Path, paths)) == set((tmp_path / ".tdbg").glob("2*"))
    lines = [tdbg.open(path).origin.line for path in paths]
    assert sorted(lines) == [line_of("# in train")] * 3 + [line_of("# in fixture")]
    assert run.stdout.count("h = first(x.log())  # in train") >= 3
    assert "assert nan < 1" in run.stdout
    assert re.search(r"::test_finding\n  warning: no_gradient at test_model.py:\d+", run.stdout)
    assert "not recorded" not in run.stdout and "bug in tdbg" not in run.stdout
    assert not list((tmp_path / "temporary").glob("tdbg-*"))


def test_without_the_flag_it_loads_nothing_and_with_it_passing_tests_leave_nothing(tmp_path):
    (tmp_path / "test_plain.py").write_text(
        "import sys, pytest\n"
        "@pytest.mark.no_tdbg\n"
        "def test_marked(): print(*sorted(m for m in sys.modules if m.startswith('tdbg.')))\n"
        "def test_plain(): assert 'torch' not in sys.modules\n"
    )
    loaded = run_pytest(tmp_path, "-s").stdout.splitlines()[0]
    assert loaded == "tdbg.errors tdbg.integrations tdbg.integrations.pytest_plugin tdbg.version"

    run = run_pytest(tmp_path, "--tdbg", "-Werror")
    assert run.returncode == 0 and "tdbg" not in run.stdout + run.stderr
    assert not [*tmp_path.rglob(".tdbg"), *tmp_path.rglob("tdbg-*")]

    (tmp_path / "pyproject.toml").write_text("[tool.tdbg]\nlite = true\n")
    run = run_pytest(tmp_path, "--tdbg")
    assert run.returncode == pytest.ExitCode.USAGE_ERROR and "Did you mean light?" in run.stderr
