"""`report`, `findings` and `reload`: the verdict with links, which the prompt opens with."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager

from tdbg.analysis.origins import failures
from tdbg.commands import cells, groups
from tdbg.commands.arguments import rank_option
from tdbg.commands.command import Argument, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.linking import with_links
from tdbg.commands.navigating import step_ends
from tdbg.commands.reporting.findings import finding_data, section
from tdbg.commands.reporting.report import verdict_view
from tdbg.commands.stepping.whatif import suggested_whatif
from tdbg.commands.views import Paragraph, View, ViewPart
from tdbg.model.graph import LOSS, Node
from tdbg.model.outcome import Finding

FULL = Argument("-a", "--full", help="show the whole path and stack")


@command(
    "report",
    group=groups.RUN,
    arguments=[FULL, rank_option("only what this rank found by itself")],
    examples=[("report --full", "")],
)
def report(cursor: Cursor, full: bool, rank: str | None = None) -> View:
    """Show the verdict on the run, as `tdbg report` does. The prompt opens with it."""
    if rank is None:
        with cursor.looking_at(None):
            return _report(cursor, full)
    job = cursor.job.of_rank(rank)
    view = verdict_view(job, full=full)
    if job.part is None or not job.part.kept_steps:
        return view
    step = job.verdict.recorded_step if job.verdict else job.part.kept_steps[-1]
    with cursor.looking_at(job.part):
        step = step if step in job.part.kept_steps else cursor.position
        return View(view.data, with_links(cursor, step, view.parts))


def _report(cursor: Cursor, full: bool) -> View:
    view = verdict_view(cursor.job, full=full)
    if cursor.job.part is None or not cursor.job.part.kept_steps:
        return view
    step, node = cursor.first_step, _node_at_fault(cursor)
    parts = with_links(cursor, step, view.parts)
    # An error's links come early, since its message can fill the screen.
    at = 2 if cursor.job.status == "error" else len(parts)
    index = cursor.index_of(step)
    parts[at:at] = [
        *step_ends.of_graph_run(cursor, index),
        cells.next_steps(_suggestions(cursor, node)),
    ]
    data = view.data | step_ends.graph_run_data(index)
    return View(data, parts, cursor.links_in(step).menu(node) if node else [])


@command("findings", group=groups.RUN, examples=[("findings", "")])
def findings(cursor: Cursor) -> View:
    """Show each warning and note on the training in full, with links into a step that shows it."""
    job, parts = cursor.job, list[ViewPart]()
    for finding in job.findings:
        shown: list[ViewPart] = [section(job, finding, full=True)]
        with _where_found(cursor, finding):
            if (step := _step_showing(cursor, finding)) is not None:
                shown = with_links(cursor, step, shown)
                lines = list(_ways_into(cursor, finding))
                shown += [cells.next_steps(lines)] if lines else []
        parts += shown
    data = {"findings": [finding_data(finding) for finding in job.findings]}
    return View(data, parts or [Paragraph("There are no findings.")])


@command("reload", group=groups.RUN, examples=[("reload", "")])
def reload(cursor: Cursor) -> View:
    """Read the recording again, to catch up with a program that is still running."""
    cursor.reload()
    return report.handler(cursor, full=False)


def _node_at_fault(cursor: Cursor) -> Node | None:
    if (verdict := cursor.job.verdict) is not None:
        return cursor.index_of(cursor.first_step).nodes_by_name.get(verdict.origin.node)
    if (failure := cursor.part.status.failure) is None:
        return None
    raised = failures.examine(cursor.part, failure)
    # Where no op had begun, the nearest to it is the last that fed the failing call.
    fed = sorted((each.tensor.node for each in raised.inputs), key=lambda node: node.ref)
    node = raised.node or next(reversed(fed), None)
    return node if node is not None and node.block.step == cursor.first_step else None


def _suggestions(cursor: Cursor, node: Node | None) -> Iterator[tuple[str, str]]:
    links, verdict = cursor.links_in(cursor.first_step), cursor.job.verdict
    if verdict is not None and node is not None:
        lacks_values = cursor.part.has_only_dumps and not any(map(cursor.part.has, node.outputs))
        purpose = "what is known of it" if lacks_values else "its values"
        yield links.command("pt", target=verdict.origin.tensor), purpose
    if node is not None:
        yield links.command("ni", "-a", "-d", "-t", target=node.name), "the op, and its stack"
        yield links.command("li", "-r", target=node.name), "what led to it"
    if cursor.rank is not None:
        yield "ranks", f"the {'ranks' if cursor.job.roster.has_ranks else 'processes'} by steps"
    if verdict is not None:
        yield links.command("lt", "-f", "has_inf_or_nan"), "all that it spread to"
        if node is not None and (question := suggested_whatif(cursor, verdict)):
            yield question
        return
    if warning := next((f for f in cursor.job.findings if f.severity == "warning"), None):
        with _where_found(cursor, warning):
            ways = list(_ways_into(cursor, warning))
        yield from ways
    if cursor.job.findings:
        yield "findings", "each finding in full"
    yield links.command("lt"), f"the tensors of step {cursor.first_step}"
    if node is None:
        yield links.command("tree"), "the modules, with their health"
        yield "steps", "the whole run"
        if LOSS in cursor.part.history.names:
            yield f"trend {LOSS}", "the loss, plotted"


def _where_found(cursor: Cursor, finding: Finding) -> AbstractContextManager[None]:
    part = cursor.job.finder_of(finding)
    return cursor.looking_at(part if part and part.kept_steps else None)


def _step_showing(cursor: Cursor, finding: Finding) -> int | None:
    kept = cursor.any_part.kept_steps if cursor.any_part else []
    return finding.shown_in if finding.shown_in in kept else next(reversed(kept), None)


def _ways_into(cursor: Cursor, finding: Finding) -> Iterator[tuple[str, str]]:
    step, name = _step_showing(cursor, finding), finding.tensor
    if step is None or (tensor := cursor.index_of(step).find(name)) is None:
        return
    links = cursor.links_in(step)
    if tensor.own_name and not name.endswith(".grad"):  # A weight's values say little.
        yield links.command("lo", "-r", target=name), "where it leads"
    elif cursor.values.source(tensor) in ("stored", "by replay"):
        yield links.command("pt", target=name), "its values"
    yield links.command("trend", target=name), "how it went over the steps"
    if not tensor.own_name:
        yield links.command("ni", "-t", target=tensor.node.name), "the op, and its stack"
