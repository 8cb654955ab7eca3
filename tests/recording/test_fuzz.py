"""Seeded damage to the recordings of format 1, read through every front end.

TDBG_FUZZ=A:B runs those seeds, in place of the first few.
"""

import contextlib
import functools
import io
import json
import os
import random
import shutil
import struct
import traceback
import zlib
from pathlib import Path

import numpy as np
import pytest

import tdbg
from tdbg.analysis.job import Job
from tdbg.analysis.repro.reproduce import Reproducer
from tdbg.commands.reporting.report import report
from tdbg.recording import segment
from tdbg.ui import json as json_ui
from tdbg.ui import plain
from tdbg.ui.shell import Shell
from tdbg.ui.web import routes, single_file
from tdbg.ui.web.desk import Desk

KEPT = Path(__file__).parents[1] / "recordings" / "format1"
SEEDS = range(*map(int, os.environ.get("TDBG_FUZZ", "0:16").split(":")))
# For each recording: another to compare it with, and a node to ask for in place of sqrt_1.
CASES = {
    "harmed": ("failed", "sqrt_1"),
    "failed": ("harmed", "sqrt_1"),
    "stopped": ("harmed", "mul_2"),
    "heard": ("harmed", "loss"),
    "job": ("relayed", "sqrt_1"),
    "relayed": ("job", "mul_1"),
}
SAMPLED = 12  # of the commands and routes, for each seed

pytestmark = pytest.mark.filterwarnings("ignore:replay of")

LINES = [
    *("report --full", "findings", "why", "why sqrt_1:0 --step 2", "steps", "goto 1", "ranks"),
    *("rank 0", "ri", "reload", "lt", "lt -f has_inf_or_nan --step 0", "lt -s size --step 2"),
    *("pt sqrt_1:0 -s -H -m --step 2", "pf --step 2", "eval `sqrt_1:0@2` + 1", "trend loss"),
    *("compare sqrt_1:0 --step 2", "ni -a -d -t sqrt_1 --step 2", "li -r sum_1 --step 2"),
    *("lo -r sqrt_1 --step 2", "ir", "ir --step 2", "tree --step 2", "ps -t", "ls", "lp -a"),
    *("lp --by module", "watch", "hits", "recheck", "invoke_stepper", "cont sum_1:0", "lsn"),
    "whatif sqrt_1:0 1",
]
FIELDS = {"name": "sqrt_1:0", "node": "sqrt_1", "text": "sq", "file": "train.py", "line": "15"}
FIELDS |= {"row": "0", "column": "0", "start": "0", "stop": "1", "step": "2"}
# Two need a running program, or an output of the page's prompt.
ROUTES = {name for name, route in routes.all_routes().items() if route.method == "GET"}
ROUTES -= {"live/ahead", "lines"}
ODD = [None, True, -1, 0, 1, 7, 10**6, 2**40, 2**63, 10**30, 0.5, float("nan"), "", "x", [], {}]
ODD += [[[]], [-1], {"a": 1}, "$in", "\ud800\x1b"]


def shown(view):
    plain.show(view, io.StringIO())
    return json.dumps(json_ui.strict(view.data))


def readings(path, name, rng):
    """Ways to read a recording, by name."""
    shell = functools.cache(lambda: Shell(path))
    desk = functools.cache(lambda: Desk(Shell(path)))
    other, node = CASES[name]
    lines = [line.replace("sqrt_1", node) for line in LINES]
    fields = {key: text.replace("sqrt_1", node) for key, text in FIELDS.items()}
    some = {line: lambda line=line: shown(shell().run(line)) for line in lines}
    for key in ROUTES:
        route = routes.all_routes()[key]
        some[f"api/{key}"] = lambda route=route: route.answer(desk(), fields)
    some["page"] = lambda: single_file.page(Shell(path).cursor)
    some["repro"] = lambda: Reproducer(Job(path))
    return {
        "report": lambda: shown(report(path, full=True)),
        "diff": lambda: str(tdbg.diff(KEPT / other, path)),
        "python": lambda: walk(tdbg.open(path)),
        **dict(rng.sample(sorted(some.items()), SAMPLED)),
    }


def walk(recording):
    for number in recording.kept_steps:
        for node in recording.step(number).nodes:
            str(node), node.source, node.attributes, node.op_time, node.consumers
    return values(recording)


def values(recording):
    found = {}
    for number in recording.kept_steps:
        for tensor in recording.step(number).tensors:
            with contextlib.suppress(tdbg.UsageError):
                found[number, tensor.name] = tensor.values().tobytes()
    return found


@functools.cache
def truth(name, rank=None):
    recording = tdbg.open(KEPT / name, rank=rank)
    return recording.origin, values(recording)


def damage_bytes(path, rng):
    data = bytearray(path.read_bytes())
    kind = rng.choice(["cut", "bit", "bit", "grown", "gone", "empty", "folder", "pipe", "swapped"])
    if kind == "swapped":
        strangers = [each for each in files_of(KEPT) if each.read_bytes() != data]
        alike = [each for each in strangers if each.name[:4] == path.name[:4]]
        data = rng.choice(alike or strangers).read_bytes()
    elif kind == "bit":
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    else:
        data = {"cut": data[: rng.randrange(len(data))], "grown": data * 2}.get(kind, b"")
    path.unlink()
    replace = {"gone": str, "folder": os.mkdir, "pipe": os.mkfifo}
    replace.get(kind, lambda path: path.write_bytes(data))(path)
    return kind


def damage_structure(path, rng):
    """The checksum is right afterwards."""
    header, sections = segment.read(path)
    if not sections or (header and rng.random() < 0.25):
        what = alter(header, rng)
    else:
        at = rng.randrange(len(sections))
        sections[at], what = altered_section(bytes(sections[at]), rng)
    segment.write(path, header, sections)
    return what


def altered_section(section, rng):
    try:
        content = segment.inflate(section)
    except (ValueError, zlib.error):
        content = None
    data = bytearray(section if content is None else content)
    try:
        what = alter(holder := [json.loads(data)], rng)
        data = segment.dump_json(holder[0] if holder else None)
    except ValueError:
        at, number = 4 * rng.randrange(len(data) // 4 or 1), rng.choice([-2, -1, 0, 1, 3, 2**30])
        data[at : at + 4], what = struct.pack("<i", number), f"{number} at byte {at}"
    return bytes(data) if content is None else segment.deflate(data), what


def alter(value, rng):
    holder, trail = value, []
    while True:
        trail.append(key := rng.choice([*holder] if type(holder) is dict else range(len(holder))))
        if not (isinstance(holder[key], list | dict) and holder[key] and rng.random() < 0.9):
            break
        holder = holder[key]
    if rng.random() < 0.15:
        del holder[key]
        return f"no {trail}"
    # Another value of the same type gets further.
    alike = [each for each in ODD if type(each) is type(holder[key])]
    holder[key] = rng.choice(alike if alike and rng.random() < 0.6 else ODD)
    return f"{holder[key]!r} at {trail}"


def files_of(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def damaged_copy(tmp_path, rng, pattern):
    """Each kind of file is as likely as any other."""
    name = rng.choice(["harmed", *CASES])
    shutil.rmtree(copy := tmp_path / "copy", ignore_errors=True)
    files = [path for path in files_of(shutil.copytree(KEPT / name, copy)) if path.match(pattern)]
    favoured = ["run-" if name == "heard" else "ops-r"] * 2
    kind = rng.choice([*sorted({path.name[:4] for path in files}), *favoured, "stat"])
    return name, copy, rng.choice([path for path in files if path.name.startswith(kind)])


def crashes(copy, name, rng):
    for label, read in readings(copy, name, rng).items():
        try:
            read()
        except tdbg.UsageError:
            pass
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            yield f"{label}: {error!r:.90} at {Path(frame.filename).name}:{frame.lineno}"


def lies(copy, name):
    origin, _ = truth(name)
    with contextlib.suppress(tdbg.UsageError):
        recording = tdbg.open(copy)
        if recording.status == "ok":
            yield "it is called ok"
        _, known = truth(name, recording.rank)
        yield from (f"{k} is wrong" for k, v in values(recording).items() if known[k] != v)
        if name == "harmed" and recording.origin.node != origin.node:
            yield "the origin is wrong"
    with contextlib.suppress(tdbg.UsageError):
        if tdbg.diff(KEPT / CASES[name][0], copy).data["same"]:
            yield "two runs that differ are called the same"


@pytest.fixture(autouse=True)
def no_last_resort(monkeypatch):
    monkeypatch.setenv("TDBG_DEBUG", "1")


def test_each_reading_works_on_a_sound_recording():
    """Or the fuzzer would try only their refusals."""
    everything = random.Random()
    everything.sample = lambda items, _: items
    refused = []
    for label, read in readings(KEPT / "harmed", "harmed", everything).items():
        try:
            read()
        except tdbg.UsageError as error:
            refused.append(f"{label}: {error}")
    assert not refused, "\n".join(refused)
    assert np.frombuffer(truth("harmed")[1][2, "sqrt_1:0"], "f4").tolist() == [1, 2, 3, 4]


def test_damaged_bytes_give_the_truth_or_a_clear_error(tmp_path):
    faults = []
    for seed in SEEDS:
        rng = random.Random(seed)
        name, copy, file = damaged_copy(tmp_path, rng, "*")
        case = f"seed {seed}, {name}, {file.name}, {damage_bytes(file, rng)}"
        faults += [f"{case}: {each}" for each in (*crashes(copy, name, rng), *lies(copy, name))]
    assert not faults, "\n".join(faults)


def test_nonsense_under_a_valid_checksum_gives_an_answer_or_a_clear_error(tmp_path):
    faults = []
    for seed in SEEDS:
        rng = random.Random(seed)
        name, copy, file = damaged_copy(tmp_path, rng, "*.seg")
        case = f"seed {seed}, {name}, {file.name}, {damage_structure(file, rng)}"
        faults += [f"{case}: {each}" for each in crashes(copy, name, rng)]
    assert not faults, "\n".join(faults)
