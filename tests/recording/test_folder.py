import errno
import json
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tdbg
from tdbg.errors import UsageError
from tdbg.recording import folder, founding
from tdbg.recording.home import latest

COMMAND = ["python", "train.py"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TDBG_DIR", raising=False)


def test_a_new_recording_is_private_and_says_what_ran(tmp_path):
    path = founding.create(None, COMMAND)
    assert path.parent == tmp_path / ".tdbg"
    assert stat.S_IMODE(path.stat().st_mode) == 0o700
    manifest = folder.manifest(path)
    assert set(manifest) == {"format", "tdbg", "command", "cwd", "created"}
    assert (manifest["format"], manifest["command"]) == (1, COMMAND)
    assert manifest["cwd"] == str(tmp_path)


@pytest.mark.parametrize("home", [None, "recordings", "."])
def test_git_sees_the_users_files_and_no_recording(home, monkeypatch):
    if home:
        monkeypatch.setenv("TDBG_DIR", home)
    subprocess.run(["git", "init", "-q"], check=True)
    Path("train.py").touch()
    founding.create(None, COMMAND)
    assert subprocess.check_output(["git", "status", "--short"], text=True) == "?? train.py\n"


@pytest.mark.parametrize("out", [None, "runs/{time}"])
def test_runs_started_at_once_get_a_folder_each(out):
    with ThreadPoolExecutor(8) as pool:
        paths = set(pool.map(lambda _: founding.create(out, COMMAND), range(16)))
    assert len(paths) == 16
    assert not any("{" in path.name for path in paths)


def test_only_one_of_many_runs_gets_the_same_out_folder():
    with ThreadPoolExecutor(8) as pool:
        attempts = [pool.submit(founding.create, "rec", COMMAND) for _ in range(16)]
    assert sum(attempt.exception() is None for attempt in attempts) == 1
    assert folder.manifest("rec")["command"] == COMMAND


def test_an_empty_out_folder_is_used_and_keeps_its_mode(tmp_path):
    out = tmp_path / "rec"
    out.mkdir()
    out.chmod(0o755)
    assert founding.create("rec", COMMAND) == out
    assert stat.S_IMODE(out.stat().st_mode) == 0o755
    assert not any(entry.stat().st_mode & 0o077 for entry in out.iterdir())


@pytest.mark.parametrize("out", ["full", "full/notes.txt"])
def test_what_exists_is_refused_and_left_alone(out):
    Path("full").mkdir()
    Path("full/notes.txt").write_text("mine")
    with pytest.raises(UsageError, match="already exists"):
        founding.create(out, COMMAND)
    assert [path.read_text() for path in Path("full").iterdir()] == ["mine"]


def test_an_unwritable_place_is_bad_usage():
    Path("file").touch()
    with pytest.raises(UsageError, match="cannot record to file/rec"):
        founding.create("file/rec", COMMAND)


def test_a_full_disk_is_not_bad_usage():
    Path(".tdbg").mkdir()
    Path(".tdbg/.gitignore").symlink_to("/dev/full")
    with pytest.raises(OSError) as caught:
        founding.create(None, COMMAND)
    assert caught.value.errno == errno.ENOSPC


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "damaged"),
        (b"\xff\xfe\x00", "damaged"),
        (b"[1]", "damaged"),
        (b'{"format": 1}', "damaged"),
        (json.dumps({"format": 2}).encode(), "has format 2.*up to format 1. Upgrade"),
    ],
)
def test_a_manifest_that_cannot_be_used_says_why(content, complaint):
    path = founding.create("rec", COMMAND)
    (path / "recording.json").write_bytes(content)
    with pytest.raises(UsageError, match=complaint):
        folder.manifest(path)


@pytest.mark.parametrize(
    ("path", "complaint"),
    [("gone", "no such folder"), ("file", "is a folder"), (".", "no recording.json")],
)
def test_what_is_no_recording_says_why(path, complaint):
    Path("file").touch()
    with pytest.raises(UsageError, match=complaint):
        folder.manifest(Path(path))


@pytest.mark.parametrize(
    ("path", "hint"),
    [
        ("runs", "It holds some, which `tdbg list runs` shows"),
        ("runs/a/parts", "It lies within the recording runs/a"),
        ("runs/a/recording.json", "It lies within the recording runs/a"),
    ],
)
def test_a_path_near_a_recording_leads_to_it(path, hint):
    founding.create("runs/a", ["python"])
    with pytest.raises(UsageError, match=hint):
        folder.manifest(path)


def test_a_tilde_that_no_shell_has_expanded_means_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    monkeypatch.setenv("TDBG_DIR", "~/recordings")
    assert founding.create(None, ["python"]).parent == home / "recordings"
    assert founding.create("~/a", ["python"]) == tdbg.open("~/a").path == home / "a"


def test_latest_follows_out_only_where_the_default_folder_exists():
    founding.create("first", COMMAND)
    assert not Path(".tdbg").exists()
    with pytest.raises(UsageError, match=r"no recording in \.tdbg"):
        latest()
    for out in [None, None, "second", None]:
        assert founding.create(out, COMMAND) == latest()


def test_harm_in_any_part_counts():
    path = founding.create("rec", COMMAND)
    assert folder.parts(path) == []
    for name in "ba":
        (path / "parts" / name).mkdir()
    assert [part.name for part in folder.parts(path)] == ["a", "b"]
    assert not folder.harm_found(path)
    (path / "parts/b/harm.seg").touch()
    assert folder.harm_found(path)


def test_paths_below_the_current_folder_are_shown_relative(tmp_path):
    assert folder.shown(tmp_path / "runs/a") == "runs/a"
    assert folder.shown(tmp_path / "-a") == "./-a"
    assert folder.shown(tmp_path.parent / "b") == str(tmp_path.parent / "b")
