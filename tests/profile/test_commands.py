"""`lp` and `ps -c`, on the made-up times of conftest.py."""

import itertools
import json
import math
import shutil

import numpy as np
import pytest

from tdbg.analysis.profile.measures import Measures
from tdbg.analysis.profile.profiles import lay_out
from tdbg.commands.views import Listing, phrases
from tdbg.errors import UsageError
from tdbg.model import times


def names(run, line):
    return [node["name"] for node in run.data(line)["nodes"]]


def listing(run, line):
    return next(part for part in run.shell.run(line).parts if isinstance(part, Listing))


def test_ops_follow_each_other_and_add_up(made_up):
    data = made_up.data("lp")
    nodes, clock = data["nodes"], 0
    for node in nodes:
        assert node["start_time"] == clock + 2 and node["total_time"] == node["op_time"] + 2
        clock += node["total_time"]
    assert (data["step"], data["duration"], data["time_unit"]) == (4, clock, "us")
    (device,) = data["devices"]
    assert (device["name"], device["count"], device["total_time"]) == ("cpu", len(nodes), clock)
    assert sum(phase["op_time"] for phase in data["phases"]) == data["op_time"]
    modules = {module["name"]: module["op_time"] for module in data["modules"]}
    assert list(modules) == ["body", "body.0", "body.1", "head", ""]
    assert modules["body.1"] == 110 and modules["body"] == modules["body.0"] + 110
    assert modules["body"] + modules["head"] + modules[""] == data["op_time"]
    assert made_up.data("lp -t tanh$ --time_unit ms")["nodes"][0]["op_time"] == 0.1
    assert made_up.data("lp --step 2")["op_time"] == 100 * data["op_time"]
    average = made_up.data("lp -a --step 2")
    assert (average["steps"], average["op_time"]) == ([1, 2, 3, 4], data["op_time"])
    assert "first calls" in made_up.output("lp --step 0")


def test_filters(made_up, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    products, head = ["body.0/addmm_1", "head/addmm_1"], made_up.line_marked("head")
    for options in ("-t ^addmm", "-e >502us", "-o >=1ms", "-o [0.6ms,2s]", "--op_time '>500'"):
        assert names(made_up, f"lp {options}") == products
    assert not list(tmp_path.glob("*us")) and not list(tmp_path.glob("*ms"))
    assert names(made_up, "lp -o >1ms") == names(made_up, "lp -d cuda") == []
    assert "No op passes these filters. The step ran on cpu." in made_up.output("lp -d cuda")
    assert names(made_up, "lp -n ^head -t mm -d cpu") == products[1:]
    assert names(made_up, "lp --start_time <1ms -t mm") == products[:1]
    assert names(made_up, "lp --module body --phase backward -t mm") == ["gradients/body.0/mm_1"]
    on_line = names(made_up, f"lp -f program0 --min_lineno {head} --max_lineno {head + 1}")
    assert on_line == names(made_up, "lp -n head") and "gradients/head/mm_2" in on_line
    assert names(made_up, "lp -f optim/sgd") == names(made_up, "lp --phase optimizer")
    for line, problem in [
        ("lp -e 100", "no range of time"),
        ("lp -e >fast", "no time"),
        ("lp -o [2s,1s]", "ends before"),
        ("lp --time_unit h", "not known"),
        ("lp --module tail", "no op of step 4 ran in a module 'tail'"),
        ("lp --min_lineno 9 --max_lineno 9", "must be above"),
        ("lp --line train.py", "is no line"),
        ("lp --trace t.json -t nothing", "would be empty"),
        ("lp --trace t.json --by line", "takes no --by"),
        ("lp -s nodes", "needs --by"),
        ("lp --trace missing/trace.json", "cannot write"),
        ("ps -t -c", "not costs"),
    ]:
        with pytest.raises(UsageError, match=problem):
            made_up.data(line)


def test_titles_sort_and_totals_lead_to_their_ops(made_up):
    for column in listing(made_up, "lp -t mm|tanh -e <1s --time_unit ms").columns:
        (title,) = phrases(column.title)
        assert sorted(names(made_up, title.command)) == sorted(names(made_up, "lp -t mm|tanh"))
    slowest = listing(made_up, "lp").columns[4].title.command
    quickest = listing(made_up, slowest).columns[4].title.command
    assert made_up.data(slowest)["nodes"][0]["op_time"] == 1000
    assert made_up.data(quickest)["nodes"][0]["op_time"] == 10
    assert names(made_up, "lp -s exec_time -r")[0] == "body.0/addmm_1"
    assert names(made_up, "lp -s node") == sorted(names(made_up, "lp"))
    for by in ("module", "phase", "op_type", "line", "device"):
        line = f"lp --by {by} -s op_time -r"
        found = made_up.data(line)["totals"]
        assert [t["op_time"] for t in found] == sorted((t["op_time"] for t in found), reverse=True)
        for total, row in zip(found, listing(made_up, line).rows, strict=True):
            assert made_up.data(row[0].command)["op_time"] == total["op_time"]


def test_a_line_leads_to_its_own_ops_and_not_to_those_of_the_files_it_calls(
    record_script, tmp_path
):
    (tmp_path / "layers.py").write_text("def double(x):\n    return x * 2\n")
    run = record_script(f"""
        import runpy, torch
        double = runpy.run_path({str(tmp_path / "layers.py")!r})["double"]
        double(torch.ones(2)).neg()
    """)
    rows = listing(run, "lp --by line -s line").rows
    found = sorted(sorted(names(run, row[0].command)) for row in rows)  # Links sort by time.
    assert found == [["mul_1"], ["neg_1", "ones_1"]]
    assert names(run, "lp --line layers.py:2") == names(run, "lp --line ./layers.py:2") == ["mul_1"]
    assert not names(run, "lp --line layers.py:1")
    with pytest.raises(UsageError, match=r"listed in a file 's\.py'"):
        run.data("lp --line s.py:2")


def test_the_source_has_backward_ops_at_their_forward_lines(made_up):
    data, head = made_up.data("ps -c"), made_up.line_marked("head")
    lines = {line["line"]: line for line in data["lines"]}
    assert lines[head]["op_time"] == made_up.data("lp -n head")["op_time"] > 2000
    assert sum(line["op_time"] for line in lines.values()) == made_up.data("lp")["op_time"]
    shown = made_up.output("ps --cost_type exec_time --time_unit ms --op_type_filter addmm")
    assert "total time (ms)" in shown
    assert [line.split()[0] for line in shown.splitlines() if "# head" in line] == ["1.002"]


def test_a_trace_is_nested_and_has_a_process_for_each_part(made_up, tmp_path):
    (part,) = (made_up.folder / "parts").iterdir()
    shutil.copytree(part, part.with_name("other"))
    shutil.copytree(part, part.with_name("torn"))
    for path in part.with_name("torn").glob("ops-*.seg"):
        path.write_bytes(b"torn")
    (why,) = made_up.data(f"lp --trace {tmp_path / 'trace.json'}")["left_out"]
    torn = made_up.shell.cursor.job.roster.find("torn")
    name = made_up.shell.cursor.job.roster.name_of(torn)
    assert why == f"Rank {name} is left out: it has no times for step 4."
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert len({event["pid"] for event in events}) == 2
    assert len({e["args"]["name"] for e in events if e["name"] == "process_name"}) == 2
    spans = [event for event in events if event["ph"] == "X" and event["pid"] == events[0]["pid"]]
    for span in spans:
        span["end"] = span["ts"] + span["dur"]
    for first, later in itertools.combinations(spans, 2):
        assert first["ts"] <= later["ts"]
        assert later["ts"] >= first["end"] or later["end"] <= first["end"]
    ops = [span for span in spans if span["cat"] == "op"]
    assert [op["args"]["node"] for op in ops] == names(made_up, "lp")
    tanh = next(op for op in ops if op["name"] == "tanh_backward")
    around = [span["name"] for span in spans if span["ts"] <= tanh["ts"] < span["end"]]
    assert around == ["backward", "body", "body.1", "tanh_backward"]


def test_steps_and_recordings_without_times_say_so(made_up, rewrite):
    def without(steps):
        return lambda b: b._replace(
            sections=[*b.sections[:6], b"", *b.sections[7:]] if b.step in steps else b.sections
        )

    rewrite(made_up, without({3, 4}))
    assert "Step 4 has no times. There are times for steps 0 to 2." in made_up.output("lp")
    assert listing(made_up, "lp").rows[0][1].command.endswith("--step 2")
    rewrite(made_up, without(range(5)))
    assert made_up.data("pt head/addmm_1:0")["shape"] == [2, 1]
    with pytest.raises(UsageError, match="has no times"):
        made_up.data("lp")


def test_ops_queue_on_a_gpu_until_the_host_waits():
    lead, host, device = zip(
        (10, 5, 100),  # It starts once it is launched.
        (10, 5, 100),  # The GPU is still busy.
        (10, 5, math.nan),  # The host goes on meanwhile.
        (10, times.WAITED, 1),
        (20, 5, 100),  # The GPU has been idle.
        strict=True,
    )
    devices = ["cuda:0", "cuda:0", "cpu", "cuda:0", "cuda:0"]
    profile = lay_out(Measures([], devices, [], np.array([lead, host, device]), 0), 1, [1])
    assert profile.start.tolist() == [15, 115, 40, 215, 241]
    assert profile.op_time.tolist() == [100, 100, 5, 1, 100]
    assert profile.total_time.tolist() == [115, 100, 15, 1, 125]
