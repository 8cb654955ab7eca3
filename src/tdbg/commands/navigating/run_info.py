"""`ri`: what was run."""

from __future__ import annotations

import shlex

from tdbg.commands import cells, groups
from tdbg.commands.arguments import PLACE
from tdbg.commands.command import command
from tdbg.commands.cursor import Cursor
from tdbg.commands.navigating.step_view import step_view
from tdbg.commands.views import Paragraph, Phrase, Section, View, ViewPart
from tdbg.model.dumped import DumpedStep
from tdbg.recording.part import Part, describe_steps


@command("ri", "run_info", group=groups.RUN, arguments=PLACE, examples=[("ri", "")])
def run_info(cursor: Cursor) -> View:
    """Show what was run, and the step's feeds, fetches and tensor filters.

    The feeds are the step's inputs, such as its batch. The fetches are its results, such as its
    loss.
    """
    job, part, names = cursor.job, cursor.any_part, list(cursor.registry.filters)
    facts, shown = _of_job(cursor), View({})
    data = {key: job.manifest[key] for key in ("command", "cwd", "created")}
    data |= {"status": job.status, "steps": job.steps, "filters": names}
    if part is not None:
        facts |= _of_part(cursor, part)
        data |= {key: getattr(part.status, key) for key in ("rank", "versions")}
        data["host"] = part.status.program[0]
        data |= {"kept_steps": part.kept_steps, "steps_with_values": part.steps_with_values}
    filters: list[ViewPart] = []
    if part is not None and part.kept_steps:
        shown, links = step_view(cursor), cursor.links
        rows = [Paragraph(Phrase(name, "", links.command("lt", "-f", name))) for name in names]
        filters.append(Section("Filters", [*rows]))
        if isinstance(step := cursor.index.step, DumpedStep):
            facts |= step.facts
            data["global_step"] = step.global_step
    known = [Section(title, [Paragraph(text)]) for title, text in facts.items() if text]
    return View(shown.data | data, [Section("", [*known]), *shown.parts, *filters], shown.menu)


def _of_job(cursor: Cursor) -> dict[str, str]:
    """A fact that is not known is empty, as a dump's command is."""
    job, manifest = cursor.job, cursor.job.manifest
    return {
        "Dump": f"of tfdbg, version {job.dump_version}" if job.dump_version else "",
        "Command": shlex.join(manifest["command"]),
        "Folder": manifest["cwd"],
        "Started": "" if job.dump_version else manifest["created"][:19].replace("T", " "),
        "Status": f"{job.status}, after {cells.counted(job.steps, 'step')}",
    }


def _of_part(cursor: Cursor, part: Part) -> dict[str, str]:
    status, count = part.status, len(cursor.job.roster.by_name)
    host, pid = status.program
    process = f"rank {cursor.rank}{f', pid {pid}' if pid else ''}, one of {count:,} recorded"
    return {
        "Host": host,
        "Process": "" if cursor.rank is None else process,
        "Versions": ", ".join(f"{name} {version}" for name, version in status.versions.items()),
        "Kept": f"ops of {describe_steps(part.kept_steps)}; "
        f"values of {describe_steps(part.steps_with_values)}",
    }
