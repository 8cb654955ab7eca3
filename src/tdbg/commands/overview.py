"""The verdict, which the prompt opens with."""

from __future__ import annotations

from collections.abc import Iterator

from tdbg.analysis import failures
from tdbg.commands.command import Argument, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.linking import with_links
from tdbg.commands.report import verdict_view
from tdbg.commands.stepping.whatif import suggested_whatif
from tdbg.commands.views import Phrase, Section, Table, View, ViewPart
from tdbg.model.graph import LOSS, Node

GROUP = "The run"
FULL = Argument("-a", "--full", help="show the whole path and stack")


@command("report", group=GROUP, arguments=[FULL], examples=[("report --full", "")])
def report(cursor: Cursor, full: bool) -> View:
    """Show the verdict on the run, as `tdbg report` does. The prompt opens with it."""
    view = verdict_view(cursor.job, full=full)
    if cursor.job.part is None or not cursor.job.part.kept_steps:
        return view
    step, node = cursor.first_step, _node_at_fault(cursor)
    parts = with_links(cursor, step, view.parts)
    # An error's links come early, since its message can fill the screen.
    at = 2 if cursor.job.status == "error" else len(parts)
    parts.insert(at, suggested(list(_suggestions(cursor, node))))
    return View(view.data, parts, cursor.links_in(step).menu(node) if node else [])


@command("reload", group=GROUP, examples=[("reload", "")])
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
        yield links.command("pt", target=verdict.origin.tensor), "its values"
    if node is not None:
        yield links.command("ni", "-a", "-d", "-t", target=node.name), "the op, and its stack"
        yield links.command("li", "-r", target=node.name), "what led to it"
    if verdict is not None:
        yield links.command("lt", "-f", "has_inf_or_nan"), "all that it spread to"
        if node is not None and (question := suggested_whatif(cursor, verdict)):
            yield question
        return
    yield links.command("lt"), f"the tensors of step {cursor.first_step}"
    if node is None:
        yield links.command("tree"), "the modules, with their health"
        yield "steps", "the whole run"
        if LOSS in cursor.part.history.names:
            yield f"trend {LOSS}", "the loss, plotted"


def suggested(lines: list[tuple[str, str]]) -> ViewPart:
    rows = [(Phrase(line, "command", line), Phrase(purpose, "faint")) for line, purpose in lines]
    return Section("Next", [Table(rows)])
