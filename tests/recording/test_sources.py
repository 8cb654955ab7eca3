"""The report shows the source that ran, whatever its file was like and whatever became of it."""

import importlib.util
import os
import socket
import subprocess
import sys

import pytest

from tdbg.recording import folder, sources
from tdbg.recording.part import Part

PROGRAM = """\
import torch; größe = torch.nn.Parameter(torch.zeros(2)); é = "à"; loss = größe.log().sum()
loss.backward()
"""
FORMS = {
    "utf-8": PROGRAM.encode(),
    "bom": PROGRAM.encode("utf-8-sig"),
    "latin-1": f"# coding: latin-1\n{PROGRAM}".encode("latin-1"),
    "crlf": f"# coding: cp1252\n# €\n{PROGRAM}".replace("\n", "\r\n").encode("cp1252"),
    "cr": f"#\n{PROGRAM}".replace("\n", "\r").encode(),
    "breaks that end no line": f"# \f \x85 \u2028\n\f\n{PROGRAM}".encode(),
    "tabs": f"if True:\n\t{PROGRAM.replace('; loss', ';' + chr(9) + 'loss')}".encode(),
}


def underlined(text):
    lines = text.splitlines()
    at = next(number for number, line in enumerate(lines) if "^^^" in line)
    return lines[at - 1][lines[at].index("^") : lines[at].rindex("^") + 1]


@pytest.mark.parametrize("form", FORMS)
def test_the_line_and_the_carets_are_right_in_any_encoding(form, record_script, tmp_path):
    (script := tmp_path / "mon modèle.py").write_bytes(FORMS[form])
    run = record_script(script)
    line = next(n for n, text in enumerate(FORMS[form].splitlines(), 1) if b".log()" in text)
    assert (run.origin.file, run.origin.line) == (str(script), line)
    assert underlined(run.text) == "größe.log()"


def test_the_source_that_ran_is_shown_after_it_is_edited_or_deleted(record_script):
    run = record_script(PROGRAM)
    text, status = run.text, run.script.stat()
    stored = Part(*folder.parts(run.folder)).sources[str(run.script)]
    lines = PROGRAM.splitlines()
    assert stored == (socket.gethostname(), str(run.script), status.st_mtime, status.st_size, lines)
    run.script.write_text("# rewritten\n" * 20)
    assert run.text == text and "größe.log()" in run.output("ps")
    run.script.unlink()
    assert run.text == text and "größe.log()" in run.output("ps")


def test_a_script_that_is_deleted_during_the_run_is_still_shown(record_script):
    run = record_script(PROGRAM.replace("; loss", "\nimport os; os.remove(__file__)\nloss"))
    assert underlined(run.text) == "größe.log()"


def test_a_module_with_a_comment_that_is_not_in_its_encoding_keeps_its_text(tmp_path):
    (module := tmp_path / "old.py").write_bytes(b"# Jos\xe9\r\nx = 1\n")
    assert sources.snapshot(str(module)).lines == ["# Jos\ufffd", "x = 1"]


def test_names_that_are_not_utf8_work_in_the_c_locale(tmp_path):
    (place := tmp_path / os.fsdecode(b"caf\xe9 d\xc3\xa9j\xc3\xa0 [1]")).mkdir()
    (script := place / os.fsdecode(b"mod\xe8le.py")).write_bytes(FORMS["latin-1"])
    c_locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "TDBG_DEBUG": "1"}

    def tdbg(*words):
        command, env = [sys.executable, "-m", "tdbg", *words], os.environ | c_locale
        done = subprocess.run(command, cwd=place, env=env, capture_output=True, timeout=300)
        return done.returncode, (done.stdout + done.stderr).decode("ascii")

    status, said = tdbg("run", "--out", out := place / "résumé", script)
    assert status == 3 and underlined(said) == r"gr\xf6\xdfe.log()", said
    lines = "report", "ps", "ls > list.txt", "pt log_1:0", "ri"
    status, said = tdbg("open", out, *(word for line in lines for word in ("-c", line)))
    assert status == 0 and "-Inf  -Inf" in said and "le.py" in (place / "list.txt").read_text(), (
        said
    )


MODULE = """\
import functools, torch

class Model:
    @staticmethod
    @functools.lru_cache
    def unused():
        return "\\\\d" is "warns"

    @torch.enable_grad()
    def loss(self):
        return torch.nn.Parameter(torch.zeros(2)).log().sum()
"""
EDITS = {
    "moved": "\n" + MODULE,
    "changed within its line": MODULE.replace(".log()", ".exp()"),
    "half typed": MODULE + "def",
    "only added to": MODULE + "# A remark.\n",
}


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize("edit", EDITS)
def test_a_module_edited_since_its_import_is_not_shown_as_what_ran(
    edit, record_script, tmp_path, monkeypatch
):
    (module := tmp_path / "edited.py").write_text(MODULE)
    spec = importlib.util.spec_from_file_location("edited", module)
    monkeypatch.setitem(sys.modules, "edited", importlib.util.module_from_spec(spec))
    spec.loader.exec_module(sys.modules["edited"])
    module.write_text(EDITS[edit])

    run = record_script("import edited; edited.Model().loss().backward()")
    assert (run.origin.file, run.origin.line) == (str(module), 11)
    is_true = edit == "only added to"
    assert run.recording.source("edited.py") == EDITS[edit].splitlines() * is_true
    assert ("edited.py has changed since it was imported" in run.stderr) != is_true
    assert ("torch.zeros(2)" in run.text) == is_true


def test_a_module_that_was_reloaded_since_its_edit_keeps_its_text(tmp_path, monkeypatch):
    (module := tmp_path / "reloaded.py").write_text("def old(): return 1\n")
    spec = importlib.util.spec_from_file_location("reloaded", module)
    monkeypatch.setitem(sys.modules, "reloaded", importlib.util.module_from_spec(spec))
    spec.loader.exec_module(sys.modules["reloaded"])
    module.write_text("def renamed(): return 2\n")
    assert sources.snapshot(str(module)).lines == []
    spec.loader.exec_module(sys.modules["reloaded"])
    assert sources.snapshot(str(module)).lines == ["def renamed(): return 2"]
