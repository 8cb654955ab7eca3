import os
import subprocess
import sys
from pathlib import Path

import pytest

import tdbg
from tdbg.version import VERSION

RECORDING = Path(__file__).parents[1] / "recordings/format1/harmed"


@pytest.fixture
def command_line(tmp_path):
    (tmp_path / "train.py").write_text("print('ran')")
    (tmp_path / "train.ipynb").write_text("{}")
    (tmp_path / "train.sh").write_text("python train.py")
    (tmp_path / "pkg").mkdir()
    (tmp_path / "pkg/__init__.py").write_text("print('imported')")
    (tmp_path / "pkg/train.py").write_text("print('ran')")
    environment = {k: v for k, v in os.environ.items() if k != "TDBG_DIR"}

    def run(*arguments, python=(sys.executable,), stdout=subprocess.PIPE):
        return subprocess.run(
            [*python, "-m", "tdbg", *arguments],
            cwd=tmp_path,
            env=environment,
            stdout=stdout,
            stderr=subprocess.PIPE,
            text=True,
        )

    return run


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("rum", "unknown command rum. Did you mean run?"),
        ("train.py", "`tdbg run train.py`"),
        ("--verison", "Did you mean --version?"),
        ("run", "name a script"),
        ("run gone.py", "gone.py: no such file"),
        ("run \x1b[2J.py", r"\x1b[2J.py: no such file"),
        ("run sh train.sh", "`tdbg run -- sh ...`"),
        ("run train.ipynb", "begin a cell with `%%tdbg`"),
        ("run train.sh", "`tdbg run -- bash train.sh`"),
        ("run pkg", "no __main__.py"),
        ("run -m", "name must follow -m"),
        ("run -m gone", "no such module"),
        ("run -m pkg.gone", "no such module"),
        ("run -m train.py", "no such module"),
        ("run -m pkg", "no __main__.py"),
        ("run --", "command must follow"),
        ("run -- no-such-command", "no such command"),
        ("run -- train.py", "leave out the `--`"),
        ("run --keep-goin train.py", "unknown option --keep-goin. Did you mean --keep-going?"),
        ("run --keep train.py", "Did you mean --keep-going?"),
        ("run --zebra=1 train.py", "unknown option --zebra. See `tdbg run --help`."),
        ("run --out", "--out: expected one argument"),
        ("run --out= train.py", "--out needs the name of a folder"),
        ("run --out pkg train.py", "pkg already exists"),
        ("run --max-disk lots train.py", "--max-disk takes a size"),
        ("run --engine turbo train.py", "Use auto, python or native"),
        ("report", "no recording in .tdbg"),
        ("report ", "the name of a recording is empty"),
        ("diff  pkg", "the name of a recording is empty"),
        ("report gone", "no such folder"),
        ("report pkg --json", "pkg is not a recording"),
        ("report a b", "unexpected argument b"),
        ("report --jsno", "Did you mean --json?"),
        ("demo --out pkg", "pkg already exists"),
    ],
)
def test_bad_usage_gets_one_line_and_leaves_nothing(command_line, tmp_path, arguments, complaint):
    before = set(tmp_path.rglob("*"))
    run = command_line(*arguments.split(" "))
    assert (run.returncode, run.stdout) == (2, "")
    [line] = run.stderr.splitlines()
    assert line.startswith("tdbg: ")
    assert complaint in line
    assert set(tmp_path.rglob("*")) == before


def test_a_command_that_cannot_start_leaves_no_recording(command_line, tmp_path):
    (tmp_path / "job").write_text("#!/no/such/shell\n")
    (tmp_path / "job").chmod(0o755)
    run = command_line("run", "--out", "rec", "--", "./job")
    assert run.returncode == 2
    assert "cannot run ./job" in run.stderr
    assert not (tmp_path / "rec").exists()


@pytest.mark.parametrize("form", [["-m", "pkg.train"], ["-mpkg.train"]])
def test_checking_a_module_does_not_run_its_package(command_line, form):
    assert command_line("run", *form).stdout == "imported\nran\n"


def test_the_demo_without_torch_says_what_to_install(command_line, tmp_path):
    (tmp_path / "tdbg").symlink_to(Path(tdbg.__file__).parent)
    run = command_line("demo", python=(sys.executable, "-S"))  # -S hides all other packages.
    assert run.returncode == 2
    assert run.stderr == "tdbg: the demo needs PyTorch. Install it with `pip install torch`.\n"


@pytest.mark.parametrize("subcommand", [[], ["run"], ["report"], ["demo"]])
def test_help_has_examples(command_line, subcommand):
    run = command_line(*subcommand, "--help")
    assert run.returncode == 0
    assert "examples:\n  tdbg " in run.stdout


def test_version(command_line):
    assert command_line("--version").stdout == f"tdbg {VERSION}\n"


def test_a_reader_that_left_causes_no_traceback(command_line):
    reader, writer = os.pipe()
    os.close(reader)
    run = command_line("--help", stdout=writer)
    os.close(writer)
    assert run.stderr == ""


@pytest.mark.parametrize("words", ["report", "list --json"])
def test_a_closed_or_full_output_is_not_taken_for_damage(command_line, words):
    def run(redirection):
        shell = "sh", "-c", f'"$@" {redirection}', "sh", sys.executable
        done = command_line(*words.split(), RECORDING, python=shell)
        return done.returncode, done.stderr

    assert run(">&-") == (0, "")
    assert run(">/dev/full") == (2, "tdbg: cannot write the output: No space left on device.\n")
