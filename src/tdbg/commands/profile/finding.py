"""Which step a profile is of, what to say about it, and its trace."""

from __future__ import annotations

import json
from collections.abc import Iterator

from tdbg.analysis.profile import timeline
from tdbg.analysis.profile.choosing import Choice, choose
from tdbg.analysis.profile.measures import HOST, has_times
from tdbg.analysis.profile.profiles import Profile, profile_of, timed_steps
from tdbg.commands import cells
from tdbg.commands.cursor import Cursor
from tdbg.errors import UsageError
from tdbg.model import exchange, families
from tdbg.recording.part import describe_steps


def profile_at(cursor: Cursor, *, is_average: bool) -> Profile:
    """Of the step that the user looks at, or else of the nearest one that has times."""
    part, number = cursor.part, cursor.index.number
    if not has_times(part, number):
        if not (steps := timed_steps(part)):
            raise UsageError(_why_none(cursor))
        number = min(steps, key=lambda step: (not step, abs(step - number)))
    return profile_of(part, cursor.index_of(number).number, is_average=is_average)


def title(profile: Profile) -> str:
    is_average = profile.steps != [profile.step]
    return (
        f"the median of {describe_steps(profile.steps)}" if is_average else f"step {profile.step}"
    )


def remarks(cursor: Cursor, profile: Profile) -> list[str]:
    part, said = cursor.part, []
    is_on_gpu = any(device != HOST for device in set(profile.devices))
    if profile.step != cursor.index.number:
        said.append(f"Step {cursor.index.number} has no times.")
    if (said or is_on_gpu) and (steps := timed_steps(part)) != part.kept_steps:
        why = "On a GPU only some steps are timed. " * is_on_gpu
        said.append(f"{why}There are times for {describe_steps(steps)}.")
    if any(device.startswith("cuda") for device in set(profile.devices)):
        said.append("Except under `tdbg debug`, an op that finds its GPU idle counts its launch.")
    if profile.steps == [0]:
        said.append("Step 0 has the setup and the costs of first calls, so later ones are quicker.")
    if any(node.site.op == families.COMPILED for node in profile.nodes):
        said.append("A call of compiled code is timed as a whole.")
    if any(exchange.is_collective(node) for node in profile.nodes):
        said.append("The wait for a collective is in the total time of a later op.")
    if profile.untimed:
        verb = "has no time, and is" if profile.untimed == 1 else "have no times, and are"
        said.append(f"{cells.counted(profile.untimed, 'node')} {verb} left out.")
    return said


def trace(cursor: Cursor, profile: Profile, choice: Choice, left_out: list[str]) -> Iterator[bytes]:
    """The pieces of a file in Chrome's trace format, with a process for each rank.

    Why a rank is not in it is added to `left_out`, which the file ends with.
    """
    number, is_average = profile.step, profile.steps != [profile.step]
    parts = cursor.job.roster.by_name
    for absent in cursor.job.roster.missing:
        left_out.append(f"Rank {absent} is left out: the recording has no part of it.")
    lead = b'{"displayTimeUnit": "ms", "traceEvents": [\n'
    for process, (rank, part) in enumerate(parts.items(), 1):
        cursor.progress.report("writing ranks", process, len(parts))
        try:
            if not has_times(part, number):
                raise UsageError(f"it has no times for step {number}.")
            own = profile_of(part, number, is_average=is_average)
        except UsageError as reason:
            left_out.append(f"Rank {rank} is left out: {reason}")
            continue
        name = f"rank {rank}, {title(own)}"
        for event in timeline.trace_events(own, choose(own, choice), process, name):
            yield lead + json.dumps(event).encode()
            lead = b",\n"
    yield b'\n], "otherData": %s}\n' % json.dumps({"left_out": left_out}).encode()


def _why_none(cursor: Cursor) -> str:
    if cursor.part.has_only_dumps:
        return (
            "there are no times: dumps do not say how long their ops took. "
            "Record the program with `tdbg run` for that."
        )
    if not any(b.times for step in cursor.part.kept_steps for b in cursor.part.packed(step)):
        return (
            "this recording has no times. An older tdbg made it, no op has run yet, or its ops "
            "ran on a GPU under TensorFlow or Paddle, where they are not timed."
        )
    return (
        "no kept step has times for the ops on its device. Those of PyTorch on NVIDIA GPUs are "
        "timed in steps 0 to 2 and in every 16th, but not with --light or --steps. Those on other "
        "devices never are."
    )
