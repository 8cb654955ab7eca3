"""What the prompt shows when the program has paused or ended."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tdbg.commands import cells
from tdbg.commands.linking import with_links
from tdbg.commands.live.cursor import LiveCursor
from tdbg.commands.navigating import step_ends
from tdbg.commands.reporting import overview
from tdbg.commands.views import Headline, Paragraph, Phrase, Section, View, ViewPart
from tdbg.commands.watching import data as watch_data
from tdbg.commands.watching.parts import Showing, halt_in_words
from tdbg.control.orders import TERMINATED_STATUS, Pause
from tdbg.model.graph import Tensor
from tdbg.model.hits import Halt
from tdbg.recording import folder

_ENDINGS = {"finished": "has finished", "failed": "has failed", "interrupted": "was interrupted"}
MENU = [
    Phrase(text, "", line)
    for text, line in (("run", "run"), ("step", "step"), ("continue", "continue"))
]


def screen(cursor: LiveCursor) -> View:
    if (pause := cursor.pause) is not None:
        return _at_hit(cursor, pause, pause.halt) if pause.halt else _paused(cursor, pause)
    if cursor.is_steerable and not cursor.is_pausing:
        choices = cells.next_steps([("pause", "at its next op"), ("terminate", "end it")])
        return View(state(cursor), [Headline("the program is running", "good"), choices])
    if cursor.program.state == "running":
        text = "the program has not come to an op yet. It pauses at its next one"
        wait = cells.next_steps([("pause", "wait for that"), ("terminate", "end the program")])
        return View(state(cursor), [Headline(text, "warn"), wait])
    return _ended(cursor)


def state(cursor: LiveCursor) -> dict[str, Any]:
    data: dict[str, Any] = {"state": cursor.program.state}
    if (pause := cursor.pause) is None:
        return data | {"status": cursor.job.status}
    return data | {
        "step": pause.step,
        "reason": pause.reason,
        "before_step": pause.is_before_step,
        "before" if pause.is_before_op else "after": pause.node,
        "tensor": pause.tensor,
        "breakpoint": pause.breakpoint,
        "hit": pause.halt and watch_data.of_halt(pause.halt),
        "file": pause.frame and pause.frame.file,
        "line": pause.frame and pause.frame.line,
        "notes": pause.notes,
    }


def why_paused(pause: Pause) -> str:
    """Such as "paused in step 3, after relu_1, at breakpoint 2"."""
    if pause.halt is not None:
        return f"paused by {halt_in_words(pause.halt)}"
    if pause.is_before_step:
        return f"paused before step {pause.step}"
    reasons = {
        "breakpoint": f", at breakpoint {pause.breakpoint}",
        "filter": f": {pause.tensor} passes the filter",
        "request": ", as you asked",
    }
    side = "before" if pause.is_before_op else "after"
    return f"paused in step {pause.step}, {side} {pause.node}{reasons.get(pause.reason, '')}"


def how_it_ended(cursor: LiveCursor) -> str:
    status = cursor.program.process.exit_status
    if cursor.program.state == "detached":
        return "the program runs on by itself"
    if folder.is_of_listener(cursor.job.manifest):
        return "the server has stopped listening"
    if cursor.job.status == "nonfinite" and not cursor.part.status.keep_going:
        return "the program was stopped by harm"
    if (halt := cursor.job.halt) is not None:
        return f"the program was stopped by watchpoint {halt.watchpoint}"
    if status is None:
        ending = cursor.job.part.status.ending if cursor.job.part else ""
        return f"the program {_ENDINGS.get(ending, 'has ended, or stopped recording')}"
    if status == TERMINATED_STATUS:
        return "the program was terminated"
    return f"the program ended {f'by signal {-status}' if status < 0 else f'with status {status}'}"


def _paused(cursor: LiveCursor, pause: Pause) -> View:
    made = made_at(cursor, pause)
    is_bad = pause.tensor is not None and any(tensor.is_nonfinite for tensor in made)
    parts: list[ViewPart] = [Headline(why_paused(pause), "bad" if is_bad else "strong")]
    parts += map(Paragraph, pause.notes)
    if pause.frame is not None:
        label = f"next: {pause.node}" if pause.is_before_op else pause.node
        context = 0 if pause.is_before_step else 2
        parts.append(cursor.excerpts.of(pause.frame, label, "warn", context))
    parts = with_links(cursor, pause.step, parts)
    parts += [_tensors(cursor, "Made", made)] if made else []
    parts.append(cells.next_steps(_choices(cursor, pause, next(iter(made), None))))
    known = cursor.expected
    feeds, fetches = (known.feeds, known.fetches) if known else (_first_inputs(cursor, pause), [])
    index = cursor.index_of(pause.step)
    if pause.is_before_step:
        parts += step_ends.of_graph_run(cursor, index) or [_ends_of_step(cursor, feeds, fetches)]
    names = step_ends.data(index, feeds, fetches)
    return View(state(cursor) | names | {"filters": list(cursor.registry.filters)}, parts, MENU)


def _at_hit(cursor: LiveCursor, pause: Pause, halt: Halt) -> View:
    showing, hit = Showing(cursor.job), halt.hit
    parts: list[ViewPart] = [Headline(why_paused(pause), "warn"), *map(Paragraph, pause.notes)]
    for tally in cursor.part.tallies:
        if tally.number == halt.watchpoint:
            parts.append(
                Section(f"Watch {tally.number}", showing.heading(tally) + showing.hit(hit))
            )
    choices = [
        (cursor.links_in(hit.step).command("pt", target=hit.tensor), "its values"),
        (f"hits --step {hit.step}", "all that hit in this step"),
        (f"unwatch {halt.watchpoint}", "delete the watchpoint"),
        ("continue", "until the next hit, a breakpoint, harm or the end"),
    ]
    # No step has the weights that the last update left.
    return View(state(cursor), [*parts, cells.next_steps(choices[hit.is_final :])], MENU)


def made_at(cursor: LiveCursor, pause: Pause) -> list[Tensor]:
    """What the pause is about, or else the outputs of the op that has just run."""
    index = cursor.index_of(pause.step)
    if pause.tensor is not None and (tensor := index.find(pause.tensor)) is not None:
        return [tensor]
    node = None if pause.is_before_op else index.nodes_by_name.get(pause.node)
    return node.outputs if node else []


def _first_inputs(cursor: LiveCursor, pause: Pause) -> list[Tensor]:
    if not pause.is_before_step:
        return cursor.index_of(pause.step).feeds
    return [t for ref in cursor.at_hand if (t := cursor.part.tensor(ref)) and not t.own_name]


def _ends_of_step(cursor: LiveCursor, feeds: list[Tensor], fetches: list[Tensor]) -> Section:
    if (known := cursor.expected) is None:
        outputs = Section("Outputs", [Paragraph("not known until a step has run")])
        return Section("", [_tensors(cursor, "Inputs", feeds), outputs])
    lead = Phrase(f"Its inputs and outputs should be like those of step {known.number}:", "faint")
    ends = [_tensors(cursor, "Inputs", feeds), _tensors(cursor, "Outputs", fetches)]
    return Section("", [Paragraph(lead), *ends])


def _tensors(cursor: LiveCursor, title: str, tensors: list[Tensor]) -> Section:
    return step_ends.table(cursor, title, tensors, "lt")


def _choices(cursor: LiveCursor, pause: Pause, tensor: Tensor | None) -> Iterator[tuple[str, str]]:
    if tensor is not None and tensor.summary is not None:
        yield cursor.links.command("pt", target=tensor.name), "its values"
        if tensor.is_nonfinite:
            yield cursor.links.command("why", target=tensor.name), "where they come from"
    yield "run", "one step, recorded" if pause.is_before_step else "to the end of this step"
    if pause.is_before_step:
        yield "run -n", "one step, not recorded"
        yield "run -t 10", "ten steps"
    for name in cursor.registry.filters:
        yield f"run -f {name}", "until a tensor passes that filter"
    yield "invoke_stepper", "op by op"
    yield "continue", "until a breakpoint, harm or the end"


def _ended(cursor: LiveCursor) -> View:
    """On a shared terminal, the program has printed the report itself."""
    report = overview.report.handler(cursor, full=False)
    first = Headline(how_it_ended(cursor), "strong")
    verdict = report.parts if cursor.output is not None else report.parts[: cursor.tells_verdict]
    return View(report.data | state(cursor), [first, *verdict], report.menu)
