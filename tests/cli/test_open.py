import json
import subprocess
import sys

import pytest


@pytest.fixture
def tdbg_open(demo_recording, tmp_path):
    def run(*arguments, stdin=b"", python=()):
        command = [sys.executable, *python, "-m", "tdbg", "open", demo_recording, *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, cwd=tmp_path)
        return done.returncode, done.stdout.decode(), done.stderr.decode()

    return run


def strict_lines(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return [json.loads(line, parse_constant=refuse) for line in text.splitlines()]


def test_json_is_a_line_per_command_with_the_contracts_fields(tdbg_open):
    commands = ["lt", "pt standardize/div_1:0 -a", "ni standardize/div_1"]
    status, out, err = tdbg_open(*(word for line in commands for word in ("-c", line)), "--json")
    listed, printed, node = lines = strict_lines(out)
    assert (status, err) == (0, "")
    assert [(line["command"], line["ok"]) for line in lines] == [(c, True) for c in commands]
    assert listed["data"]["tensors"][0].keys() >= {"name", "op", "dtype", "shape"}
    assert printed["data"].keys() >= {"name", "dtype", "shape", "values", "summary"}
    assert printed["data"]["values"][2][2][0] == "nan"
    assert printed["data"]["summary"]["nan"] == 416
    assert node["data"].keys() >= {"name", "op", "inputs", "outputs", "file", "line"}


def test_a_failed_command_gives_status_2_and_the_others_still_run(tdbg_open):
    status, out, _ = tdbg_open("-c", "ni nothing", "-c", "version", "--json")
    failed, other = strict_lines(out)
    assert (status, failed["ok"], other["ok"]) == (2, False, True)
    assert "has no node 'nothing'" in failed["error"]
    status, out, err = tdbg_open("-c", "ni \x1b[31m", "-c", "version")
    assert (status, err.count("\n")) == (2, 1)
    assert "\x1b" not in err
    assert "Recorded with" in out


def test_piped_commands_may_come_from_any_editor(tdbg_open):
    script = "\ufeff# a comment\r\ngoto 3\r\n\r\n  lt -t ^relu$\r\nexit\r\nlt\r\n"
    status, out, _ = tdbg_open("--json", stdin=script.encode())
    lines = strict_lines(out)
    assert (status, [line["command"] for line in lines]) == (0, ["goto 3", "lt -t ^relu$", "exit"])
    assert lines[1]["data"]["step"] == 3


def test_search_and_going_back_work_in_plain_text(tdbg_open):
    _, out, _ = tdbg_open(stdin=b"version\ntree\n/born here\nprev\n")
    assert out.count("NaN born here") == out.count("Recorded with") == 2
    assert out.count("filters") == 1


def test_no_framework_is_imported_until_a_value_must_be_recomputed(tdbg_open):
    def imported(*commands):
        status, _, err = tdbg_open(stdin="\n".join(commands).encode(), python=["-X", "importtime"])
        assert status == 0
        return {line.rpartition("|")[2].strip() for line in err.splitlines()}

    light = ["lt", "report", "why", "ni -adt relu_1", "ir", "ps", "tree", "steps", "trend loss"]
    stored = ["pt head.weight", "pt standardize/div_1:0"]
    assert not imported(*light, *stored) & {"torch", "textual", "ml_dtypes"}
    assert "torch" in imported("pt gradients/head/mm_1:0")


def test_a_closed_pipe_ends_it_quietly(demo_recording):
    command = f"{sys.executable} -m tdbg open {demo_recording} {'-c ir ' * 50} | head -1"
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert (done.stdout.count("\n"), done.stderr) == (1, "")
