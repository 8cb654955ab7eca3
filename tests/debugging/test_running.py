"""`tdbg debug`: run, break, continue and terminate."""

import json
import subprocess
import sys

import pytest

import tdbg
from tdbg.cli import demo_model
from tdbg.commands import builtin, groups


def line_of(script, marker):
    lines = script.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"# {marker}" in line)


def names(data):
    return [tensor["name"] for tensor in data["tensors"]]


def test_it_runs_step_by_step_and_changes_nothing(debug, training, plain_result, tmp_path):
    prompt = debug(training(steps=8))
    first = prompt("where")
    assert (first["step"], first["before_step"], first["before"]) == (0, True, "slice_1")
    assert prompt("run -t 2")["step"] == 2
    ahead = prompt("run")
    assert (ahead["step"], ahead["fetches"], ahead["filters"]) == (
        3,
        ["mean_1:0"],
        ["has_inf_or_nan"],
    )
    assert prompt("lt")["step"] == 2  # the one that has just ended
    loss = prompt("pt mean_1:0")["values"]
    assert prompt("run -n")["step"] == 4
    watched = prompt("run --op_type_filter ^addmm --node_name_filter head --tensor_dtype_filter 32")
    assert names(watched) == ["head/addmm_1:0"]
    assert "takes no filter" in prompt.error("run -n -f has_inf_or_nan")
    assert "no tensor filter or field" in prompt.error("run -f nonsense")
    result = prompt.finish()
    assert (prompt.status, result) == (0, plain_result(training(steps=8)))
    assert loss == result["losses"][2]
    assert tdbg.open(tmp_path / "rec").kept_steps == [0, 1, 2, 4, 5, 6, 7]


def test_breakpoints_pause_at_nodes_scopes_lines_and_conditions(debug, training):
    script = training()
    prompt, hidden = debug(script), line_of(script, "hidden")
    for line in ("break head", f"break train.py:{hidden}", "break gradients/tanh_backward_1"):
        prompt(line)
    stops = [prompt("continue") for _ in range(4)]
    assert [(s["step"], s["breakpoint"], s.get("before") or s["after"]) for s in stops] == [
        (0, 2, "body/t_1"),
        (0, 1, "head/t_1"),
        (0, 3, "gradients/tanh_backward_1"),
        (1, 2, "body/t_1"),
    ]
    assert stops[0]["line"] == hidden
    assert "body/addmm_1:0" not in names(prompt("lt"))  # the step so far
    assert [point["number"] for point in prompt("delete 2")["breakpoints"]] == [1, 3]
    assert "no breakpoint 2" in prompt.error("delete 2")
    assert "Did you mean head" in prompt("break haed")["notes"][0]
    assert "ran no op" in prompt("break train.py:2")["notes"][0]
    assert "there is no line 999" in prompt.error("break train.py:999")
    prompt("delete")
    prompt("break -f \"op == 'mean' and max > 0\"")
    stop = prompt("run -t 4")
    assert (stop["step"], stop["tensor"]) == (1, "mean_1:0")
    prompt("delete")
    assert prompt("continue")["state"] == "ended"
    assert "has ended" in prompt.error("run")
    assert prompt("lt")["step"] == 5  # Its recording is still there to read.


def test_analyzer_commands_work_on_the_step_so_far(debug, training):
    prompt = debug(
        training(
            after="print('result', json.dumps(model.kept)); break",
            forward="self.kept = hidden.tolist()",
        )
    )
    prompt("break head/addmm_1")
    prompt("continue")
    hidden = prompt("ni head/addmm_1")["inputs"][1]
    values = prompt(f"pt -a {hidden}")["values"]  # by replay, with dropout's random state
    for line in ("li -r head/addmm_1", "ir", "ps", "ls", "tree", "ri", "steps", "pf", "report"):
        prompt(line)
    assert prompt("eval `head.bias`.shape[0]")["values"] == 1
    assert prompt.finish() == values


def test_a_filter_pauses_right_after_the_first_tensor_that_passes(debug, training):
    own = """
      import tdbg
      tdbg.add_tensor_filter("saturated", lambda t: "tanh" in t.name and t.values().max() > 0.9)
      tdbg.add_tensor_filter("broken", lambda t: 1 / 0)
    """
    script = training(forward="hidden = hidden + (hidden * 0 + (step != 4)).log()")
    script.write_text("if True:" + own + "\n" + script.read_text())
    prompt = debug(script)
    assert prompt("where")["filters"] == ["has_inf_or_nan", "saturated", "broken"]
    assert "raised ZeroDivisionError" in prompt("run -f broken")["notes"][0]
    stop = prompt("run -f saturated")
    assert stop["tensor"] == "tanh_1:0"
    assert prompt("pt tanh_1")["summary"]["max"] > 0.9
    assert names(prompt("lt -f saturated")) == ["tanh_1:0"]
    stop = prompt("run -f has_inf_or_nan")
    assert (stop["step"], stop["after"]) == (4, "log_1")
    assert prompt("why log_1")["origin"]["op"] == "log"
    ended = prompt("continue")
    assert (ended["state"], ended["status"], ended["origin"]["step"]) == ("ended", "nonfinite", 4)
    prompt.finish()
    assert prompt.status == 3


def test_terminate_runs_finally_blocks_and_saves_the_values(debug, training, tmp_path):
    prompt = debug(training())
    prompt("run -t 2")
    assert prompt("terminate")["state"] == "ended"
    assert "has ended" in prompt.error("terminate")
    losses = prompt.finish()["losses"]
    assert (prompt.status, len(losses)) == (143, 2)
    recording = tdbg.open(tmp_path / "rec")
    assert (recording.status, recording.tensor("mean_1", 1)) == ("incomplete", losses[1])


def test_with_commands_given_the_program_keeps_its_streams_and_its_status(tmp_path, training):
    script = training(after="print(step, input()); step == 2 and sys.exit(7)")
    command = [sys.executable, "-m", "tdbg", "debug", "-c", "run", "-c", "nonsense", script]
    done = subprocess.run(command, input="a\nb\nc\n", capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 7
    assert done.stdout.startswith("0 a\n1 b\n2 c\nresult")
    assert "paused before step 1" in done.stderr
    assert "no command nonsense" in done.stderr


def test_with_commands_given_the_verdict_is_told_once(tmp_path, training, warm_python):
    command = [
        *warm_python,
        "-m",
        "tdbg",
        "debug",
        "-c",
        "continue",
        "--",
        *warm_python,
        training(),
    ]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert "the program ended with status 0" in done.stderr
    assert done.stderr.count("no harmful NaN or Inf") == 1


@pytest.mark.parametrize("source", ["print('no framework')", "import torch; 1 / 0"])
def test_a_program_with_no_step_just_ends(start, tmp_path, source):
    (tmp_path / "program.py").write_text(source)
    prompt = start("debug", "--json", "program.py")
    assert prompt("where")["state"] == "ended"
    assert "has ended" in prompt.error("step")
    prompt.finish()
    assert prompt.status == ("/" in source)


def test_workers_threads_and_a_launcher_do_not_get_in_the_way(start, tmp_path):
    (tmp_path / "train.py").write_text("""if True:
        import threading, torch
        def busy():
            while True:
                torch.ones(2).sum()
        threading.Thread(target=busy, daemon=True).start()
        model = torch.nn.Linear(3, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for epoch in range(2):
            for x in torch.utils.data.DataLoader(torch.ones(6, 3), batch_size=2, num_workers=1):
                model(x).sum().backward()
                optimizer.step()
        print("result 1", flush=True)
        import os; os._exit(0)
    """)
    prompt = start("debug", "--json", "--", "sh", "-c", f"{sys.executable} train.py; exit 5")
    assert prompt("run -t 4")["step"] == 4
    prompt("break addmm_1")
    assert prompt("continue")["after"] == "addmm_1"
    assert len(prompt("lt")["tensors"]) == len(prompt("lt")["tensors"])
    assert (prompt.finish(), prompt.status) == (1, 5)


def test_the_examples_in_help_work_on_the_demo(start):
    prompt = start("debug", "--json", demo_model.__file__)
    commands = [each for each in builtin.registry().commands if each.group == groups.LIVE]
    last = ("continue", "terminate", "detach")
    lines = [line for each in commands if each.name not in last for line, _ in each.examples]
    for line in sorted(lines, key=lambda line: "-f has_inf" in line):
        assert json.dumps(prompt(line))
    assert prompt("detach")["state"] == "detached"


def test_on_a_recording_they_say_what_they_need(demo):
    with pytest.raises(tdbg.UsageError, match="tdbg debug"):
        demo.shell.run("run")
