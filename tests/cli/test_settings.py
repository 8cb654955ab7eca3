"""`[tool.tdbg]` in pyproject.toml."""

import pytest

from tdbg.cli import run
from tdbg.cli.arguments import Parser
from tdbg.cli.main import main
from tdbg.options import Options

SETTINGS = """\
[tool.tdbg]
light = true
keep_going = true
max-disk = "50MB"
steps = 7
silence = "dead_activation"
watch = ["checks.toml", "tensor_overflow"]
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "checks.toml").write_text('[[watch]]\ncondition = "tensor_all_zero"\n')
    (tmp_path / "below").mkdir()
    (tmp_path / "below/train.py").touch()
    monkeypatch.chdir(tmp_path / "below")
    return tmp_path / "pyproject.toml"


def options(*flags):
    return run.parse(Parser("tdbg run", "", "", ""), [*flags, "train.py"])[1]


def test_the_nearest_file_sets_what_no_flag_does(project, capfd):
    project.write_bytes(SETTINGS.replace("\n", "\r\n").encode("utf-8-sig"))
    found = options()
    assert (found.light, found.keep_going, found.max_disk) == (True, True, 50_000_000)
    assert (found.steps, found.silence) == ((7, 8), ("dead_activation",))
    assert [each["condition"] for each in found.watch] == ["tensor_all_zero", "tensor_overflow"]

    capfd.readouterr()
    found = options("--no-light", "--max-disk=2GB", "--silence", "all")
    assert (found.light, found.keep_going, found.max_disk) == (False, True, 2 * 10**9)
    assert found.silence == ("all",)
    assert capfd.readouterr().err == f"tdbg: {project} sets keep-going, steps, watch\n"
    assert options("--no-settings") == Options()

    (project.parent / "below/pyproject.toml").write_text("not ours, and not [valid")
    assert options() == Options()


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("lihgt = true", "unknown key lihgt. Did you mean light?"),
        ("zebra = 1", "The keys are keep-going, light"),
        ('light = "false"', "light must be true or false, not 'false'"),
        ("max-disk = true", "max-disk must be a text in quotes or a whole number"),
        ('max-disk = "lots"', "]: max-disk takes a size"),
        ('max-disk = "1GB"\nmax_disk = "2GB"', "max-disk is set twice"),
        ('engine = "turbo"', "engine: there is no engine 'turbo'"),
        ("silence = [1]", "silence must be a list of texts"),
        ("watch = \"__import__('os').mkdir('ran')\"", "]: watch "),
        ('watch = "gone.toml"', "cannot read the watch file"),
        ('to = ["file://elsewhere"]', "Give --to as a flag"),
        ('out = "elsewhere"', "Give --out as a flag"),
        ("light = yes", "line 2"),
    ],
)
def test_a_mistake_names_the_file_and_starts_nothing(project, capfd, line, complaint):
    project.write_text(f"[tool.tdbg]\n{line}\n")
    assert main(["run", "--", "true"]) == 2
    [said] = capfd.readouterr().err.splitlines()
    assert str(project) in said and complaint in said and "--no-settings" in said
    assert [path.name for path in (project.parent / "below").iterdir()] == ["train.py"]
