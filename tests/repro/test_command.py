"""`tdbg repro` as it is typed."""

import os
import shutil
import subprocess
import sys

import pytest
import torch

from tdbg.analysis.repro.files import Destination
from tdbg.cli.main import main
from tdbg.errors import UsageError
from tdbg.frameworks.torch.repro.data import packed
from tdbg.model.sketch import Script

SCRIPT = Script("# A header.\n\nprint(1)\n", packed({"x": torch.ones(9).numpy()}), "")


def hiding(module, tmp_path):
    """An environment in which the module cannot be imported."""
    folder = tmp_path / "hidden"
    folder.mkdir()
    (folder / f"{module}.py").write_text(f"raise ImportError('no {module}')")
    return os.environ | {"PYTHONPATH": str(folder)}


def listing(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.fixture
def refusal(capfd):
    """The one line with which the command refuses."""

    def run(*arguments):
        capfd.readouterr()
        assert main(["repro", *map(str, arguments)]) == 2
        output, error = capfd.readouterr()
        assert (output, error.count("\n")) == ("", 1)
        return error

    return run


def test_the_script_runs_elsewhere_without_tdbg(demo_recording, out, tmp_path, capfd):
    assert main(["repro", str(demo_recording), "-o", str(out / "bug.py")]) == 0
    said = capfd.readouterr().out
    assert sorted(os.listdir(out)) == ["bug.pt", "bug.py"]
    moved = shutil.move(out, tmp_path / "a reader's folder")
    done = subprocess.run(
        [sys.executable, moved / "bug.py"],
        cwd=tmp_path,
        env=hiding("tdbg", tmp_path),
        capture_output=True,
        text=True,
        check=True,
    )
    assert "] = nan" in done.stdout
    assert all(line in said for line in done.stdout.splitlines())


def test_a_script_that_does_not_show_the_fault_says_so(train, forge, out, capfd):
    run = train("y = (x * 1e30) * 7e+25")
    forge(run, "7e+25", "7.0")
    assert main(["repro", str(run.folder), "-o", str(out / "bug.py")]) == 1
    assert "does not show the fault" in capfd.readouterr().err
    assert (out / "bug.py").read_text().startswith("# This did NOT show the fault")


def test_a_healthy_run_has_nothing_to_reproduce(train, out, refusal):
    assert "nothing to reproduce" in refusal(train("y = h").folder, "-o", out / "bug.py")
    assert not os.listdir(out)


def test_an_error_of_plain_python_has_no_ops(train, out, refusal):
    assert "no op raised" in refusal(train("y = h * [1, 2][step]").folder, "-o", out / "bug.py")


def test_the_script_must_be_named(demo_recording, refusal):
    assert "-o bug.py" in refusal(demo_recording)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("missing/bug.py", "cannot write"),
        ("bug.pt", "ends in .py"),
        ("random.py", "would hide the module"),
        ("train.py", "train.py exists"),
        ("model.py", "model.pt exists"),
        ("link.py", "link.py exists"),
        ("folder.py", "folder.py exists"),
    ],
)
def test_nothing_of_the_users_is_replaced(name, reason, demo_recording, out, refusal):
    (out / "train.py").write_text("import torch\n")
    torch.save({"weight": torch.ones(3)}, out / "model.pt")
    (out / "link.py").symlink_to(out / "nowhere")
    (out / "folder.py").mkdir()
    before = listing(out), sorted(os.listdir(out))
    assert reason in refusal(demo_recording, "-o", out / name)
    assert (listing(out), sorted(os.listdir(out))) == before


def test_an_earlier_reproduction_is_replaced_until_it_is_edited(out):
    path = out / "bug.py"
    Destination(path, ".pt", "torch").write(SCRIPT)
    Destination(path, ".pt", "torch").write(Script("# Another.\n\nprint(2)\n", b"", ""))
    assert os.listdir(out) == ["bug.py"]
    path.write_text(path.read_text().replace("print(2)", "print(3)"))
    with pytest.raises(UsageError, match="not a reproduction as tdbg wrote it"):
        Destination(path, ".pt", "torch")


def test_without_torch_it_says_what_is_missing(demo_recording, out, tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "tdbg", "repro", demo_recording, "-o", out / "bug.py"],
        env=hiding("torch", tmp_path),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "needs torch" in done.stderr
    assert not os.listdir(out)


def test_a_trial_within_a_recorded_program_is_not_recorded(run_script):
    code = "import sys, torch; print('tdbg.session' in sys.modules)"
    run = run_script(f"""
        from tdbg.analysis.repro import trial
        from tdbg.model.sketch import Script

        print(trial.run(Script({code!r}, b"", ""), ".npz").output)
    """)
    assert run.stdout.split() == ["False"]
