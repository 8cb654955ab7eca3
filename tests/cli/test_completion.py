import os
import subprocess
import sys
from pathlib import Path

import pytest

from tdbg.cli.main import SUBCOMMANDS, main


@pytest.fixture
def complete(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TDBG_DIR", "my runs")
    (tmp_path / "my runs/a").mkdir(parents=True)
    (tmp_path / "my runs/a/recording.json").touch()

    def run(line):
        assert main(["completion", f"--line={line}"]) == 0
        return [each.partition("\t")[0] for each in capsys.readouterr().out.splitlines()]

    return run


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("tdbg re", ["report", "repro"]),
        ("tdbg --v", ["--version"]),
        ("tdbg run --steps 1:5 --max-", ["--max-disk", "--max-memory"]),
        ("tdbg debug --engine ", ["auto", "python", "native"]),
        ("tdbg run --engine=n", ["--engine=native"]),
        ("tdbg run ", []),
        ("tdbg run train.py --max-", []),
        ("tdbg diff a 'my r", ["my runs/a"]),
        ("tdbg report --html ", []),
        ("tdbg completion ", ["bash", "zsh", "fish"]),
        ("tdbg completion --", ["--help"]),
        ("tdbg nothing --", []),
    ],
)
def test_the_words_that_may_come_next(complete, line, words):
    assert complete(line) == words


def test_each_command_has_its_options_completed(complete):
    assert all("--help" in complete(f"tdbg {name} --") for name in SUBCOMMANDS)


def test_bash_gets_what_replaces_its_word(complete):
    Path("my runs/a").rename("my runs/a:1")
    cases = [
        ("tdbg open my", "my", r"my\ runs/a:1"),
        ("tdbg open 'my r", "my r", "my runs/a:1"),
        (r"tdbg open my\ runs/a:", "", "1"),
        ("tdbg run --engine=p", "p", "python"),
    ]
    script = """eval "$(tdbg completion bash)"
    while (($#)); do
        COMP_LINE=$1 COMP_POINT=${#1} _tdbg tdbg "$2"; printf '%s\\n' "${COMPREPLY[@]}"; shift 2
    done"""
    command = ["bash", "-c", script, "bash", *(word for case in cases for word in case[:2])]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    printed = subprocess.check_output(command, env=os.environ | {"PATH": path}, text=True)
    assert printed.splitlines() == [reply for *_, reply in cases]
