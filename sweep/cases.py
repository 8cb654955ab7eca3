"""Runs other people's code plainly, recorded, and with a planted fault. See docs/sweep.md."""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tdbg

PROGRAMS = Path(__file__).resolve().parent / "programs"
FAULTS = PROGRAMS / "common.py"
_SECONDS = 900  # for one run
_ROW = "{:20} {:8} {:>5}  {:7} {:9} {}"


@dataclass(frozen=True)
class Case:
    command: str
    fault: str
    steps: int | None = 24  # of the healthy run
    faulty_step: int | None = 7
    records_itself: bool = False  # when it is given --tdbg


CASES = {
    "bert": Case("family.py bert", "forward"),
    "deberta-v2": Case("family.py deberta-v2", "backward"),
    "gpt2": Case("family.py gpt2", "overflow"),
    "llama": Case("family.py llama", "forward"),
    "mamba": Case("family.py mamba", "backward"),
    "t5": Case("family.py t5", "overflow"),
    "bart": Case("family.py bart", "backward"),
    "swin": Case("family.py swin", "forward"),
    "resnet": Case("family.py resnet", "overflow"),
    "clip": Case("family.py clip", "backward"),
    "whisper": Case("family.py whisper", "forward"),
    "wav2vec2": Case("family.py wav2vec2", "overflow"),
    "mixtral": Case("family.py mixtral", "forward"),
    "switch": Case("family.py switch_transformers", "backward"),
    "generate": Case("generate.py", "overflow", steps=None, faulty_step=6),
    "trainer": Case("with_trainer.py", "backward"),
    "lightning": Case("with_lightning.py", "forward"),
    "accelerate": Case("with_accelerate.py", "overflow"),
    "peft": Case("with_peft.py", "backward"),
    "ppo": Case("with_stable_baselines.py PPO", "backward", faulty_step=16),
    "sac": Case("with_stable_baselines.py SAC", "forward", steps=32, faulty_step=10),
    "dqn": Case("with_stable_baselines.py DQN", "backward", steps=32, faulty_step=26),
    "notebook": Case("in_notebook.py", "forward", records_itself=True),
    "pytest": Case("under_pytest.py", "forward", None, None, records_itself=True),
}


@dataclass(frozen=True)
class Run:
    status: int
    output: str
    reports: list[dict[str, Any]]

    @property
    def result(self) -> list[str]:
        return re.findall(r"^result: (\w+)$", self.output, re.MULTILINE)


def run(case: Case, folder: Path, *, is_recorded: bool, fault: str = "") -> Run:
    """Leaves what it printed in the folder, as output.txt."""
    program, *arguments = case.command.split()
    command = [sys.executable, str(PROGRAMS / program), *arguments]
    if is_recorded and case.records_itself:
        command.append("--tdbg")
    elif is_recorded:
        command[1:1] = ["-m", "tdbg", "run"]
    recordings, output = folder / "recordings", folder / "output.txt"
    settings = {"TDBG_DIR": str(recordings), "SWEEP_FAULT": fault, "OMP_NUM_THREADS": "1"}
    folder.mkdir(parents=True)
    with output.open("w") as file:
        try:
            status = subprocess.call(
                command,
                cwd=folder,
                env=os.environ | settings | {"HF_HUB_OFFLINE": "1"},
                stdout=file,
                stderr=file,
                timeout=_SECONDS,
            )
        except subprocess.TimeoutExpired:
            status = -1
    paths = sorted(path.parent for path in recordings.glob("*/recording.json"))
    return Run(status, output.read_text(), [tdbg.open(path).run("report").data for path in paths])


def judge_result(plain: Run, healthy: Run) -> str:
    if plain.status or not plain.result:
        return "the plain run failed"
    return "" if healthy.result == plain.result else "recording changed the result"


def judge_quiet(case: Case, healthy: Run) -> str:
    if healthy.status or "TDBG_DEBUG" in healthy.output:
        return "the recorded run failed, or a part of tdbg did"
    if case.command == "under_pytest.py":  # It keeps only the recordings of harm.
        return "an alarm" if healthy.reports or "= tdbg =" in healthy.output else ""
    if [report["status"] for report in healthy.reports] != ["ok"]:
        return "no healthy recording"
    [report] = healthy.reports
    if case.steps not in (None, report["steps"]):
        return f"{report['steps']} steps, and not {case.steps}"
    return ", ".join(each["kind"] for each in report["findings"] if each["severity"] == "warning")


def judge_origin(case: Case, faulty: Run) -> str:
    origins = [report["origin"] for report in faulty.reports]
    if len(origins) != 1 or origins[0] is None or "TDBG_DEBUG" in faulty.output:
        return "the fault was missed, or a part of tdbg failed"
    if not case.records_itself and faulty.status != 3:
        return f"status {faulty.status} on harm"
    lines = enumerate(FAULTS.read_text().splitlines(), 1)
    expected = {
        "file": str(FAULTS),
        "line": next(number for number, line in lines if line.endswith(f"# fault: {case.fault}")),
        "phase": "backward" if case.fault == "backward" else "forward",
        "step": case.faulty_step,
    }
    return ", ".join(
        f"the origin's {key} is {origins[0][key]}, and not {value}"
        for key, value in expected.items()
        if value not in (None, origins[0][key])
    )


def check(name: str, folder: Path) -> bool:
    case = CASES[name]
    plain = run(case, folder / "plain", is_recorded=False)
    healthy = run(case, folder / "healthy", is_recorded=True)
    faulty = run(case, folder / "faulty", is_recorded=True, fault=case.fault)
    faults = judge_result(plain, healthy), judge_quiet(case, healthy), judge_origin(case, faulty)
    result, alarm, origin = (
        "FAILED" if fault else word
        for fault, word in zip(faults, ("same", "none", "found"), strict=True)
    )
    steps = sum(report["steps"] for report in healthy.reports) or ""
    print(_ROW.format(name, result, steps, alarm, case.fault, origin), flush=True)
    for fault in filter(None, faults):
        print(f"    {fault}; see {folder}", flush=True)
    return not any(faults)


def main() -> int:
    parser = argparse.ArgumentParser("scripts/sweep", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}")
    names = list(dict.fromkeys(parser.parse_args().names or CASES))
    if unknown := [name for name in names if name not in CASES]:
        parser.error(f"there is no case {unknown[0]}. There are {', '.join(CASES)}.")
    print(_ROW.format("Case", "Result", "Steps", "Alarm", "Fault", "Origin"), flush=True)
    passed = 0
    for name in names:
        folder = Path(tempfile.mkdtemp(prefix=f"tdbg-sweep-{name}-"))
        if check(name, folder):
            passed += 1
            shutil.rmtree(folder)
    print(f"\n{passed} of {len(names)} cases pass.")
    return int(passed < len(names))


if __name__ == "__main__":
    sys.exit(main())
