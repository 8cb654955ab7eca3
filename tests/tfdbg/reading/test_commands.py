"""Each command that takes a recording takes a dump."""

import contextlib
import io
import json
import runpy
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tdbg.cli.main import main
from tdbg.errors import UsageError
from tdbg.ui import json as json_ui
from tdbg.ui import plain
from tdbg.ui.shell import Shell

WEB = runpy.run_path(str(Path(__file__).parents[2] / "ui" / "web" / "conftest.py"))
browser, console_errors, serve, tdbg_web, visit = (
    WEB[n] for n in ("browser", "console_errors", "serve", "tdbg_web", "visit")
)

OF_A_STEP = """
    report --full; findings; why; steps; ri; reload; lt -s min; lt -s nonfinite; lt -s size; pf;
    ir -t; tree; ps; ls; goto first; watch recommended;
    watch tensor_overflow; recheck; hits; version; goto last
"""
OF_A_TENSOR = """
    pt -s -H -m {}; pt {}[0]; ni -a -d -t {}; li -r -c {}; lo -r -c {}; why {}; why {}[0,0];
    trend {}; compare {}; eval `{}`; eval `{}:DebugNumericSummary`; pf {}
"""


def test_a_dump_has_no_pid_and_lacks_no_status(v1, faulty_v2):
    for dump, about in ((v1, "dumped"), (faulty_v2(), "dumped on host")):
        plain.show(Shell(dump.path).run("rank"), text := io.StringIO())
        assert text.getvalue().strip().splitlines()[0] == f"Rank 0  {about}"


@pytest.mark.parametrize("mode", [None, "NO_TENSOR", "CURT_HEALTH", "FULL_HEALTH", "FULL_TENSOR"])
def test_no_command_fails_but_with_a_message_and_none_writes(v1, faulty_v2, mode):
    dump = faulty_v2(mode) if mode else v1
    before = {path: path.stat().st_mtime_ns for path in [dump.path, *dump.path.rglob("*")]}
    shell, answered = Shell(dump.path), set()
    lines = OF_A_STEP.split(";")
    for name in shell.cursor.index.step.tensors:
        lines += OF_A_TENSOR.replace("{}", name).split(";")
    for line in lines:
        with contextlib.suppress(UsageError):
            view = shell.run(line)
            json_ui.strict(view.data)
            plain.show(view, io.StringIO())
            answered.add(line.split()[0])
    assert answered >= {"report", "steps", "ri", "lt", "ir", "tree", "ni", "li", "lo"}
    assert before == {path: path.stat().st_mtime_ns for path in [dump.path, *dump.path.rglob("*")]}


@pytest.mark.parametrize("line", ["invoke_stepper", "whatif box/width:0 1", "whatif box float64"])
def test_no_op_of_a_dump_is_run(v1, line):
    with pytest.raises(UsageError, match="never run"):
        v1.data(line)


def test_a_watchpoint_goes_by_the_names_in_the_dump(v1):
    hits = v1.data("watch tensor_overflow")["hits"]
    assert [hit["tensor"] for hit in hits] == ["box/root:0", "cost:0"]


def test_the_command_line(v1, tmp_path, capfd, monkeypatch):
    monkeypatch.delenv("TDBG_DEBUG")
    folder, page = str(v1.path), tmp_path / "report.html"
    assert main(["report", folder, "--json", "--html", str(page)]) == 0
    assert json.loads(capfd.readouterr().out)["origin"]["tensor"] == "box/root:0"
    assert "sqrt(-9) is NaN" in page.read_text()
    assert main(["open", folder, "--json", "-c", "pt -a box/width:0"]) == 0
    assert json.loads(capfd.readouterr().out)["data"]["values"] == [[4, -9], [0, 1]]
    refusals = {
        ("repro", folder, "-o", str(tmp_path / "bug.py")): "never run",
        ("attach", folder): "no program to pause",
        ("report", str(tmp_path / "v1" / v1.file("_tfdbg_device_*").name)): "no dump of tfdbg",
    }
    for arguments, why in refusals.items():
        assert main(list(arguments)) == 2
        assert why in capfd.readouterr().err


def test_the_page(v1, faulty_v2, serve, visit):
    v1.dump("<img src=x onerror=alert(1)>", 1)
    shown = {
        "overview": "sqrt(-9) is NaN",
        "graph": "root",
        "tensors": "<img src=x onerror=alert(1)>:0",
        "tensor?name=box/width:0": "-9",
        "tensor?name=label:0": "holds strings",
    }
    of_health = {
        "overview": "root = sqrt(width)",
        "graph?node=root": "float32[?, ?]",
        "tensor?name=root:0": "\N{EN DASH}100003",
        "source": "return 1 / root",
    }
    for dump, places in [(v1, shown), (faulty_v2(), of_health)]:
        page = visit(server := serve(dump.path))
        for place, text in places.items():
            page.goto(f"{server.url}#/{place}")
            expect(page.locator("main")).to_contain_text(text)
