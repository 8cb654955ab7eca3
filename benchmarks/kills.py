"""`kill -9` at seeded random moments of a run, and then a reading of what is left. It needs POSIX.

Each run is a fork of this process, which has PyTorch loaded. Half of the kills come from outside,
a random time into a phase. The others come just before a random one of the phase's operations on
files, since a timer would seldom fall between two of those.
"""

from __future__ import annotations

import argparse
import collections
import inspect
import io
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import torch

import tdbg
from tdbg.commands.reporting.report import report
from tdbg.recording import folder
from tdbg.recording.part import Part
from tdbg.ui import plain
from tdbg.ui.shell import Shell

PHASES = ("start", "thinning", "harm", "exit")
_ON_FILES = ("open", "os.rename", "os.remove", "os.mkdir")
_FIRST_STEPS, _STEPS = 100, 200


class Moment(NamedTuple):
    phase: str
    share: float  # of the phase's time, or of its operations on files
    is_timed: bool


def train(out: Path, is_faulty: bool, enter) -> None:
    torch.manual_seed(0)
    enter("start")
    # With so little memory the program's own thread writes and thins, every few steps.
    with tdbg.record(out, max_disk="1MB", max_memory="1MB"):
        model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
        for step in range(_STEPS):
            enter({2: "", _FIRST_STEPS: "thinning", _STEPS - 1: "harm" * is_faulty}.get(step))
            sign = torch.tensor(-1.0 if is_faulty and step == _STEPS - 1 else 1.0)
            loss = model(torch.randn(2 + step % 7, 8)).square().mean() * sign.sqrt()  # origin
            loss.backward()
            with torch.no_grad():
                for weight in model.parameters():
                    weight -= 0.01 * weight.grad
                    weight.grad = None
        enter("exit")


def run(out: Path, phase: str, moment: Moment | None, extent: tuple[float, int] = (0, 0)) -> tuple:
    """Gives the seconds and the operations that the phase took, or nothing if it was killed."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        is_counted = moment is not None and not moment.is_timed
        _as_child(out, phase, int(moment.share * extent[1]) if is_counted else -1, writing)
    os.close(writing)
    with open(reading) as lines:
        lines.readline()
        if moment is not None and moment.is_timed:
            time.sleep(moment.share * extent[0])
            os.kill(child, signal.SIGKILL)
        told = lines.readline().split()
    os.waitpid(child, 0)
    return (float(told[0]), int(told[1])) if told else ()


def _as_child(out: Path, phase: str, fatal: int, pipe: int) -> None:
    began, count = 0.0, 0

    def enter(name: str | None) -> None:
        nonlocal began
        if name == phase:
            began = time.monotonic()
            os.write(pipe, b"\n")
        elif name is not None and began:
            os.write(pipe, f"{time.monotonic() - began} {count}\n".encode())
            os._exit(0)

    def audit(event: str, arguments: tuple) -> None:
        nonlocal count
        if began and event in _ON_FILES and str(arguments[0]).startswith(str(out)):
            if count == fatal:
                os.kill(os.getpid(), signal.SIGKILL)
            count += 1

    try:
        os.dup2(os.open(f"{out}.err", os.O_WRONLY | os.O_CREAT), 2)
        sys.addaudithook(audit)
        train(out, phase == "harm", enter)
    finally:
        enter("")
        os._exit(1)


def read(out: Path, phase: str) -> str:
    """What the recording says. Raises if that is wrong, or if it cannot be read."""
    if "recording to" not in Path(f"{out}.err").read_text() and not any(out.glob("*.json")):
        return "no recording yet"
    recording = tdbg.open(out)
    plain.show(report(out), io.StringIO())
    for part in map(Part, folder.parts(out)):
        losses = part.history.series("loss")
        assert not part.damage, part.damage
        assert phase == "start" or (0 in losses and part.step_count > _FIRST_STEPS // 2)
        for step in part.kept_steps[-3:]:
            assert list(part.step(step).nodes())
    if recording.kept_steps:
        assert Shell(out).run("lt").data["tensors"]
    assert folder.size(out) <= 10**6
    assert recording.status in ("incomplete", {"harm": "nonfinite", "exit": "ok"}.get(phase))
    if recording.status == "nonfinite":
        lines, first = inspect.getsourcelines(train)
        assert recording.origin.step == _STEPS - 1
        assert "# origin" in lines[recording.origin.line - first]
    return recording.status


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    torch.set_num_threads(1)
    draw, counts = random.Random(given.seed), collections.Counter()
    with tempfile.TemporaryDirectory() as name:
        os.environ["TDBG_DIR"] = name
        _warm_up(Path(name))
        extents = {phase: run(Path(name, phase), phase, None) for phase in PHASES}
        for attempt in range(10 * given.kills):
            if (number := counts.total()) == given.kills:
                break
            phase = PHASES[number % len(PHASES)]
            moment = Moment(phase, draw.random(), number // len(PHASES) % 2 == 1)
            out = Path(name, f"run{attempt}")
            if run(out, phase, moment, extents[phase]):
                continue  # The phase was over by then.
            try:
                counts[phase, read(out, phase)] += 1
            except Exception as error:
                raise RuntimeError(f"after a kill at {moment}") from error
    print("| Killed in | Kills | The recording then says |\n|---|---|---|")
    for phase in PHASES:
        said = {status: count for (its, status), count in sorted(counts.items()) if its == phase}
        words = ", ".join(f"{status} ({count})" for status, count in said.items())
        print(f"| {phase} | {sum(said.values())} | {words} |")
    sys.exit(counts.total() != given.kills)


def _warm_up(place: Path) -> None:
    """So that the forks load nothing."""
    with open(os.devnull, "w") as nowhere:
        errors = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            train(place / "warm", True, lambda phase: None)
        except tdbg.Harm:
            pass
        finally:
            os.dup2(errors, 2)


if __name__ == "__main__":
    main()
