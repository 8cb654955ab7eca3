"""A recording is read long after it was made, by then perhaps in part."""

import functools
import json
import os
import shutil
import struct
import zlib
from pathlib import Path

import pytest

import tdbg
from tdbg.cli.main import main
from tdbg.recording import blocks, folder, founding, liveness, segment, status, values

KEPT = Path(__file__).parents[1] / "recordings" / "format1"


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 0x41
    path.write_bytes(data)


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "altered": lambda path: flip(path, -2),
    "folder": lambda path: (path.unlink(), path.mkdir()),
    "pipe": lambda path: (path.unlink(), os.mkfifo(path)),
    "loop": lambda path: (path.unlink(), path.symlink_to(path)),
}


def damage_of(path):
    return " ".join(tdbg.open(path).run("report").data["damage"])


@pytest.mark.parametrize("kind", DAMAGE)
def test_each_kind_of_file_is_named_and_the_origin_stays(copy, capfd, kind):
    listed = status.read_status(copy()[1] / folder.STATUS).files
    for name in {name[:9]: name for name in [*listed, folder.STATUS]}.values():
        path, part = copy()
        DAMAGE[kind](part / name)
        assert main(["report", str(path), "--json"]) == 0, name
        report = json.loads(capfd.readouterr().out)
        assert (report["status"], report["origin"]["line"]) == ("nonfinite", 15), name
        (text,) = report["damage"]
        assert text.startswith(name)


def test_a_harm_whose_records_are_all_lost_is_not_called_ok(copy, capfd):
    path, part = copy()
    for name in (folder.HARM, folder.VERDICT):
        (part / name).unlink()
    assert tdbg.open(path).status == "nonfinite"
    assert main(["report", str(path)]) == 2
    assert "found harm, but its record of it is damaged" in capfd.readouterr().err


def test_files_of_another_rank_are_not_taken_for_its_own(copy):
    path, part = copy("job")
    theirs = max((other := folder.parts(path)[1]).glob("values-*"))
    shutil.copyfile(other / folder.VERDICT, part / folder.VERDICT)
    for file in part.glob("values-*"):
        shutil.copyfile(theirs, file)
    with pytest.raises(tdbg.ValueUnavailable, match=r"safetensors is damaged: it "):
        tdbg.open(path, rank=0).tensor("weight", step=2)
    with pytest.raises(segment.Damaged, match="written by another process"):
        values.File(part / theirs.name)
    with pytest.raises(segment.Damaged, match="written by another process"):
        segment.read(part / folder.VERDICT)


def test_dumps_that_have_changed_places_are_not_shown(copy):
    path, part = copy()
    shutil.copyfile(max(part.glob("dumps-*")), first := min(part.glob("dumps-*")))
    with pytest.raises(tdbg.UsageError, match=f"{first.name} is damaged: .* under another name"):
        tdbg.open(path).tensor("sqrt_1:0", step=0)


@pytest.mark.parametrize("put", [Path.touch, os.mkfifo, lambda path: path.symlink_to(path)])
def test_a_part_that_is_no_folder_any_more_is_not_taken_for_an_idle_run(copy, put):
    path, part = copy()
    shutil.rmtree(part)
    put(part)
    assert "the part's folder cannot be read" in damage_of(path)


def test_a_lost_part_is_not_taken_for_an_idle_run(record_script):
    run = record_script("import torch; torch.zeros(2, requires_grad=True).log().sum().backward()")
    shutil.rmtree(*folder.parts(run.folder))
    assert "status.seg is missing" in damage_of(run.folder)


def test_a_renamed_part_is_still_sound(copy):
    path, part = copy()
    founding.list_parts(path)
    part.rename(part.with_name("mine"))
    assert damage_of(path) == ""


def test_a_damaged_run_is_never_called_the_same(copy, capfd):
    path, part = copy()
    next(part.glob("history-*")).unlink()
    assert main(["diff", str(KEPT / "harmed"), str(path)]) == 2
    assert "may differ in the rest. In B" in capfd.readouterr().err
    assert main(["diff", str(KEPT / "failed"), str(path)]) == 1


def test_commands_that_were_given_beforehand_are_warned_of_damage(copy, capfd):
    path, part = copy()
    flip(part / folder.HITS, -1)
    assert main(["open", str(path), "-c", "hits"]) == 0
    assert "hits.seg is damaged" in capfd.readouterr().err


@functools.cache
def bomb():
    """It inflates to 300 MiB."""
    stream = zlib.compressobj(1)
    piece = stream.compress(bytes(2**20)) + stream.flush(zlib.Z_FULL_FLUSH)
    return piece + (stream.compress(bytes(2**20)) + stream.flush(zlib.Z_FULL_FLUSH)) * 300


def layouts(shape):
    table = {"layouts": [["float32", shape, [1] * len(shape), 0, "cpu", ""]], "column": [0] * 99}
    return segment.deflate(segment.dump_json(table))


def wiring(section):
    """The last input becomes the last tensor, which no earlier node has made."""
    return segment.deflate(segment.inflate(section)[:-4] + struct.pack("<i", 20))


@pytest.mark.parametrize(
    ("at", "forged", "why"),
    [
        (3, lambda _: bomb(), "inflates to more than 256 MiB"),
        (
            3,
            lambda _: segment.deflate(b'["]\\"]",' * 101 + b"0" + b"]" * 101),
            "more than 100 deep",
        ),
        (2, lambda _: layouts([2**60]), "size is not valid"),
        (2, lambda _: layouts([1] * 65), "shape is not valid"),
        (1, wiring, "not valid"),
    ],
    ids=["inflated", "deep", "large", "dimensions", "cycle"],
)
def test_what_is_beyond_a_limit_is_refused(copy, at, forged, why):
    path, part = copy()
    for file in part.glob("ops-*"):
        changed = [
            block._replace(sections=[*(s := block.sections)[:at], forged(s[at]), *s[at + 1 :]])
            for block in blocks.read(file)
        ]
        blocks.write(file, changed)
    with pytest.raises(tdbg.UsageError, match=f"ops of step 3 are damaged: .*{why}"):
        tdbg.open(path).step(3)


def test_brackets_in_a_text_are_no_nesting():
    value = ["\\", '"[{' * 200, [[]] * 200]
    assert segment.parse_json(segment.dump_json(value)) == value


def test_a_huge_file_is_refused_unread(copy):
    path, part = copy()
    os.truncate(part / folder.STATUS, 2**36)  # It is sparse.
    assert "larger than a segment may be" in damage_of(path)


@pytest.mark.parametrize("kind", ["missing", "altered"])
def test_a_stream_with_a_lost_run_is_not_called_ok(copy, kind):
    """Only the reader looks for harm in what a listener has stored."""
    path, part = copy("heard")
    DAMAGE[kind](max(part.glob(folder.RUNS)))
    assert tdbg.open(path).status == "incomplete" and "run-" in damage_of(path)


def test_the_dumps_of_another_listener_are_not_shown(copy):
    path, part = copy("heard")
    other = folder.new_part(founding.create(path.with_name("other"), []), folder.client_name(0))
    name = min(part.glob("dumps-*")).name
    segment.write(other / name, {}, segment.read(max(part.glob("dumps-*"))).sections)
    shutil.copyfile(other / name, part / name)
    with pytest.raises(tdbg.UsageError, match="written by another process"):
        tdbg.open(path).tensor("x:0", step=0)


def test_no_pipe_among_the_files_for_processes_holds_up_a_reader(copy, monkeypatch):
    path, _ = copy()
    monkeypatch.setenv("TDBG_DIR", str(path.parent))
    os.mkfifo(path.parent / ".last-out")
    os.mkfifo(folder.opener(path))
    assert tdbg.open().status == "nonfinite"
    with pytest.raises(OSError, match="no regular file"):
        liveness.signer(folder.opener(path))
