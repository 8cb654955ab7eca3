import json
import os
import shutil
import socket
import threading
from pathlib import Path

import pytest
import torch

import tdbg
from tdbg.cli.main import main
from tdbg.recording import folder


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TDBG_DIR", raising=False)

    def run(*words):
        capfd.readouterr()
        return main(list(map(str, words))), *capfd.readouterr()

    return run


def record(x=1.0, out=None):
    with tdbg.record(out, keep_going=True) as path:
        torch.nn.Linear(1, 1)(torch.tensor([x]).log()).backward()
    return path


def names():
    return {path.name for path in Path(".tdbg").iterdir()} - {".gitignore", ".last-out"}


def test_the_list_says_how_each_ended(command):
    assert command("list") == (0, "", "tdbg: there is no recording in .tdbg.\n")
    good, bad, broken = record(), record(-1.0), record()
    (broken / "recording.json").write_text("{")
    with tdbg.record() as live:
        _, text, said = command("list")
        listed = json.loads(command("list", ".tdbg", "--json")[1])["recordings"]
    assert [(Path(each["path"]).name, each["status"], each["running"]) for each in listed] == [
        (good.name, "ok", False),
        (bad.name, "nonfinite", False),
        (live.name, "incomplete", True),
    ]
    assert [line.split()[3] for line in text.splitlines()[1:]] == ["ok", "nonfinite", "running"]
    assert f"{broken.name} is damaged" in said
    assert command("list", "gone")[0] == 2
    assert " nonfinite " in command("list", bad)[1]


def test_clean_removes_what_was_asked_for(command, monkeypatch):
    old, middle, new = record(), record(-1.0), record()
    manifest = json.loads((old / "recording.json").read_text())
    (old / "recording.json").write_text(
        json.dumps(manifest | {"created": "2020-01-01T00:00+00:00"})
    )
    assert "removed 0 recordings" in command("clean", "--older-than", "7d")[1]  # It is still fresh.
    for part in folder.parts(old):
        os.utime(part, (0, 0))
    for words in ([], ["--keep", "-1"], ["--older-than", "7"], ["--all", old], [old, "."], [""]):
        assert command("clean", *words)[0] == 2
    assert command("clean", "--all", "--dry-run")[1].count("would remove .tdbg/") == 3
    assert len(names()) == 3

    assert f"removed .tdbg/{old.name} (" in command("clean", "--older-than", "7d")[1]
    assert names() == {middle.name, new.name}
    command("clean", "--keep", "1")
    assert names() == {new.name}
    assert command("clean", record(out="runs/a"))[0] == 0
    assert os.listdir("runs") == [] and names() == {new.name}
    monkeypatch.chdir(new)
    assert command("clean", ".")[0] == 0 and not new.exists()


def test_clean_knows_all_that_a_recording_of_format_1_holds(command):
    shutil.copytree(Path(__file__).parents[1] / "recordings/format1", ".tdbg")
    assert command("clean", "--all")[2] == "" and not list(Path(".tdbg").glob("*/parts"))


def test_clean_spares_one_whose_process_it_cannot_see(command):
    """As in a container that has this host's name, and process ids of its own."""
    path, is_over = record(), threading.Event()
    folder.opener(path).write_text(f"999999999 {socket.gethostname()}")
    (part,) = folder.parts(path)

    def write():
        while not is_over.wait(0.01):
            os.utime(part)

    (writer := threading.Thread(target=write)).start()
    said = command("clean", path)[2]
    is_over.set()
    writer.join()
    assert "it is being written" in said
    os.utime(part, (0, 0))
    assert command("clean", path)[0] == 0


def test_clean_spares_all_that_is_not_surely_a_finished_recording(command, tmp_path, monkeypatch):
    outside, plain = record(out="outside/a"), record()
    for name in ("notes", "deep notes", "linked parts", "remote", "weights", "hidden", "ignore"):
        shutil.copytree(plain, f".tdbg/{name}")
    Path(".tdbg/notes/notes.txt").touch()
    (folder.parts(Path(".tdbg/deep notes"))[0] / "plot.png").touch()
    (folder.parts(Path(".tdbg/weights"))[0] / "model.safetensors").touch()
    Path(".tdbg/hidden/parts/.git").mkdir()
    Path(".tdbg/ignore/.gitignore").write_text("*.log\n")
    shutil.rmtree(".tdbg/linked parts/parts")
    Path(".tdbg/linked parts/parts").symlink_to(outside / "parts")
    folder.opener(Path(".tdbg/remote")).write_text("1 another-host")
    Path(".tdbg/link").symlink_to(outside)
    Path(".tdbg/audio").mkdir()
    Path(".tdbg/audio/recording.json").write_text('{"rate": 44100}')
    Path("door").symlink_to("outside")
    kept = sorted(outside.rglob("*"))

    with tdbg.record():
        before = names()
        status, _, said = command("clean", "--all")
    assert status == 0 and names() == before - {plain.name}
    assert [said.count(why) for why in ("being written", "did not write", "symbolic")] == [2, 6, 1]
    assert command("clean", ".tdbg/link/")[0] == 2
    assert sorted(outside.rglob("*")) == kept

    monkeypatch.setenv("TDBG_DIR", "door")
    assert command("clean", "--all")[0] == 0
    assert not outside.exists() and Path("door").is_dir()
