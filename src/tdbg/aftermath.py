"""What the recording process does on a harm or a finding, while the values are still in memory."""

from __future__ import annotations

import contextlib
import functools
import sys
from pathlib import Path

from tdbg.analysis import findings
from tdbg.analysis.explain import explain
from tdbg.analysis.replay import LiveStore, Replayer
from tdbg.commands.report import report
from tdbg.commands.views import Headline
from tdbg.model.columns import Leaves
from tdbg.model.dtypes import Array
from tdbg.model.graph import Tensor
from tdbg.model.outcome import Concern, Finding, Harmed
from tdbg.notices import say
from tdbg.recording import folder
from tdbg.recording.part import Part
from tdbg.recording.status import Status
from tdbg.sinks.flight import FlightRecorder

_EVIDENCE_BYTES = 256 * 10**6


def store_harm(files: FlightRecorder, harm: Harmed, leaves: list[Leaves]) -> bool:
    """Save the harm, then its verdict and values. Says whether all values fitted on disk."""
    files.set_harm(harm)
    part = Part(files.path)
    harmed = part.tensor(harm.tensor)
    if harmed is not None:
        replayer = Replayer(LiveStore(leaves), part.status)
        verdict, evidence = explain(part, replayer, harm, harmed)
        files.set_verdict(verdict.to_json())
        steps = {harm.step, *(tensor.node.block.step for tensor in evidence)} & {*part.kept_steps}
        files.keep_for_good({block.serial for step in steps for block in part.step(step).blocks})
        for block in _as_leaves(
            replayer, evidence, min(files.room_for_values() // 2, _EVIDENCE_BYTES)
        ):
            files.add_values(block)
    return all([files.add_values(block) for block in leaves])


def make_finding(files: FlightRecorder, concern: Concern, leaves: list[Leaves]) -> list[Finding]:
    part = Part(files.path)
    if (tensor := part.tensor(concern.tensor)) is None:
        return []
    finding = findings.of_concern(part, Replayer(LiveStore(leaves), part.status), concern, tensor)
    if finding.severity == "warning":
        say(f"warning: step {finding.step}: {finding.message}")
        files.keep_for_good({block.serial for block in part.step(finding.step).blocks})
        for block in leaves:
            if block.serial == concern.tensor.serial:
                files.add_values(block)
    return [finding]


def print_report(recording: Path) -> str:
    """Print the report on standard error, and return its headline."""
    from tdbg.ui import plain  # Rich is slow to import, and most runs print only one line.

    view = report(recording)
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stdout.flush()
    with contextlib.suppress(OSError, ValueError, AttributeError):
        # A notebook shows only `sys.stderr`, but a test runner would swallow it.
        stream = sys.stderr if "ipykernel" in sys.modules else sys.__stderr__
        assert stream is not None
        stream.write("\n")
        plain.show(view, stream)
    headline = next(part.text for part in view.parts if isinstance(part, Headline))
    return f"{headline}. See `tdbg report {folder.shown(recording)}`."


def say_how_it_ended(recording: Path, status: Status) -> None:
    path = folder.shown(recording)
    if folder.harm_found(recording):
        say(f"a harmful NaN or Inf was found. To see the report again: tdbg report {path}")
    elif status.findings or (status.failure and (status.failure.node or status.failure.operands)):
        print_report(recording)
    elif status.ending == "finished":
        say(
            f"no harmful NaN or Inf in {status.steps:,} step{'s' * (status.steps != 1)}. Recorded in {path}"
        )
    else:
        say(f"no harmful NaN or Inf before the program stopped. Recorded in {path}")


def _as_leaves(replayer: Replayer, tensors: list[Tensor], room: int) -> list[Leaves]:
    blocks: dict[int, Leaves] = {}
    for tensor in dict.fromkeys(tensors):
        if replayer.is_at_hand(tensor) and tensor.layout.nbytes <= room:
            room -= tensor.layout.nbytes
            block = blocks.setdefault(tensor.ref.serial, Leaves(tensor.ref.serial, {}, {}))
            block.tensors[tensor.position] = (
                tensor.layout.nbytes,
                functools.partial(_stored, replayer, tensor),
            )
    return list(blocks.values())


def _stored(replayer: Replayer, tensor: Tensor) -> Array:
    return replayer.value(tensor)[(*map(slice, tensor.layout.stored_shape), ...)]
