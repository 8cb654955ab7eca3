"""`tdbg diff`, the command at the prompt, and bad input."""

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

import tdbg
from tdbg.cli.main import main
from tdbg.recording import folder, founding, status
from tdbg.ui.layout import Document
from tdbg.ui.shell import Shell
from tdbg.ui.text import Page

SLOPE = "(h), 0.1)", "(h), 0.2)"
OTHER_PROGRAM = """
    import torch
    from torch import nn
    net = nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU(), nn.Flatten(), nn.Linear(18, 3))
    sgd = torch.optim.SGD(net.parameters(), lr=0.1)
    for _ in range(2):
        sgd.zero_grad()
        net(torch.ones(5, 1, 5, 5)).square().mean().backward()
        sgd.step()
"""


@pytest.fixture
def cli(capfd):
    def call(*arguments):
        capfd.readouterr()
        code = main(["diff", *map(str, arguments)])
        return code, *capfd.readouterr()

    return call


def test_from_the_shell_with_no_framework_loaded(run, run_script):
    a, edited = run(hash=True), run(SLOPE, hash=True)
    b = run_script(edited.script, "--hash", env={"OMP_NUM_THREADS": "1"})
    program = (
        "import sys; sys.modules['torch'] = None; from tdbg.cli.main import main; exit(main())"
    )
    command = [sys.executable, "-c", program, "diff", "--json"]
    same, other = (
        subprocess.run([*command, each.folder, b.folder], capture_output=True)
        for each in (edited, a)
    )
    assert (same.returncode, other.returncode) == (0, 1), other.stderr
    assert (
        json.loads(same.stdout).items()
        >= {"same": True, "first": None, "certainty": "exact"}.items()
    )
    place = {"file": str(b.script), "line": edited.line("leaky_relu"), "node": "leaky_relu_1"}
    assert (
        json.loads(other.stdout)["first"].items()
        >= (place | {"step": 0, "phase": "forward"}).items()
    )


def test_hashing_changes_nothing_that_the_program_computes(run, record_script):
    plain, hashed = (record_script(run(hash=True).script, hash=h) for h in (False, True))
    ours, theirs = (each.variables["model"].state_dict() for each in (plain, hashed))
    assert all(ours[name].equal(theirs[name]) for name in ours)
    assert not list(plain.folder.glob("parts/*/digests-*"))


def test_at_the_prompt_every_link_leads_into_the_open_run(run):
    shell = Shell(run(SLOPE, hash=True).folder)
    with pytest.raises(tdbg.UsageError, match="no other run"):
        shell.run("diff")
    view = shell.run(f"diff {run(hash=True).folder}")
    links = {p.command for line in Document(view.parts, Page(120)) for p in line if p.command}
    assert "ni leaky_relu_1 --step 0" in links
    for link in links | {item.command for item in view.menu if item.text != "values"}:
        if not link.startswith("pt"):
            assert shell.run(link).parts
    whole = shell.run("diff -a")
    assert len(Document(whole.parts, Page(120))) > len(Document(view.parts, Page(120))) + 50


def test_runs_that_cannot_be_compared_are_never_the_same(run, cli, tmp_path):
    a = run(hash=True).folder
    with tdbg.record(tmp_path / "empty"):
        pass
    for arguments, message in [
        ((a, run(source=OTHER_PROGRAM).folder), "have nothing in common"),
        ((a, tmp_path / "empty"), "has no step to compare"),
        ((a, tmp_path / "missing"), "no such folder"),
        ((tmp_path, a), "is not a recording"),
        ((a, a, "--rtol", "-1"), "--rtol takes a finite number"),
        ((a, a, "--atol", "nan"), "--atol takes a finite number"),
        ((a,), "required: B"),
    ]:
        code, out, err = cli(*arguments)
        assert (code, out) == (2, "") and message in err


def test_dumps_are_compared_by_name_and_need_a_step_in_common(run, cli, diff, tmp_path):
    def dumped(name, *edits):
        run(*edits, dump="*", to=f"file://{tmp_path / name}")
        return SimpleNamespace(folder=tmp_path / name)

    short = "range(6)", "range(2)"
    a, again, b = dumped("a", short), dumped("again", short), dumped("b", short, SLOPE)
    assert diff(a, again)["same"] and diff(a, run(hash=True))["same"]
    for left in (a, run(hash=True)):
        first = diff(left, b)["first"]
        assert (first["step"], first["node"]) == (0, "leaky_relu_1")
    sorted(a.folder.glob("_tfdbg_core_metadata_*"))[0].unlink()
    code, _, err = cli(a.folder, dumped("one", ("range(6)", "range(1)")).folder)
    assert code == 2 and "no step in common" in err and "B has step 0" in err, err


def test_ranks_are_compared_one_by_one_and_a_missing_one_is_named(run, diff, tmp_path):
    def job(name, *runs):
        path = founding.create(tmp_path / name, ["job"])
        for rank, each in enumerate(runs):
            part = shutil.copytree(folder.parts(each.folder)[0], path / "parts" / f"rank{rank}")
            record = status.read_status(part / folder.STATUS)
            record.rank = rank
            status.write(part / folder.STATUS, record)
        return SimpleNamespace(folder=path)

    plain, late = run(hash=True), run(("h * 2", "h * (2 if step < 3 else 3)"), hash=True)
    a = job("a", plain, plain, plain, plain)
    found = diff(a, job("b", late, plain, run(SLOPE, hash=True)))
    assert (found["first"]["rank"], found["first"]["step"]) == (2, 0)
    assert [each["step"] for each in found["ranks"]] == [3, None, 0]
    assert "on rank 2" in found["words"] and "only A has rank 3" in found["words"]
    found = diff(a, job("c", plain, plain))
    assert (found["same"], found["certainty"]) == (True, "unsure")
    assert "the same, but only on ranks 0 and 1" in found["words"]


def test_a_damaged_file_is_named_and_no_run_is_called_the_same(run, diff, tmp_path):
    a = run(hash=True)
    b = SimpleNamespace(folder=shutil.copytree(a.folder, tmp_path / "copy"))
    (path,) = b.folder.glob("parts/*/digests-rows-*")
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(tdbg.UsageError, match=f"may differ in the rest.*{path.name} is damaged"):
        diff(a, b)
