"""`> FILE`, and telling it from a comparison."""

import os

import pytest

from tdbg.commands.progress import Cancelled, Progress


def test_a_redirect_writes_or_adds_the_whole_plain_output(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = demo.output("lt -f 'max > 1'")
    notice = demo.shell.run("lt -f 'max > 1' > 'my list'").request.argument
    assert notice == f"Wrote {len(text.splitlines())} lines to my list."
    demo.shell.run("tree >>'my list'")
    assert (tmp_path / "my list").read_text() == text + demo.output("tree")
    demo.shell.run("tree >'my list'")
    assert (tmp_path / "my list").read_text() == demo.output("tree")
    assert os.listdir(tmp_path) == ["my list"]


@pytest.mark.parametrize(
    "operand", ["1E-3", "2**-3", "1_000", "abs(-1)", "np.pi", "1 / 3", "`head.bias`.min()"]
)
def test_a_comparison_writes_no_file(demo, tmp_path, monkeypatch, operand):
    monkeypatch.chdir(tmp_path)
    assert demo.data(f"eval `head.weight`.max() > {operand}")["dtype"] == "bool"
    assert os.listdir(tmp_path) == []


def test_a_redirect_needs_no_space_before_a_plain_file_name(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    demo.shell.run("lt -t relu>a.txt")
    demo.shell.run("eval 1 + 1 > max")
    assert (tmp_path / "a.txt").read_text() == demo.output("lt -t relu")
    assert demo.data("lt -f max>.5")["tensors"] == demo.data("lt -f 'max > 0.5'")["tensors"]
    assert sorted(os.listdir(tmp_path)) == ["a.txt", "max"]


def test_a_bad_redirect_names_its_cause_and_loses_nothing(demo, tmp_path, monkeypatch, error_of):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kept").write_text("old")
    assert "No such file or directory" in error_of(demo, "lt > gone/list")
    assert "Is a directory" in error_of(demo, "lt > .")
    assert "needs a file's name" in error_of(demo, "lt >")
    assert "takes one file" in error_of(demo, "lt > a b")
    assert "part of the recording" in error_of(demo, f"lt > {demo.folder}/recording.json")
    assert "has no node" in error_of(demo, "ni nothing > kept")

    class Impatient(Progress):
        def report(self, task, done=0, total=0):
            if done == 5:
                self.cancel()
            super().report(task, done, total)

    with pytest.raises(Cancelled):
        demo.shell.run("lt > kept", Impatient())
    assert os.listdir(tmp_path) == ["kept"]
    assert (tmp_path / "kept").read_text() == "old"
