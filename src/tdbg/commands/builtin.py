"""The commands that come with tdbg, in the order that `help` lists them."""

from __future__ import annotations

from tdbg.commands import live, prompt, stepping, values
from tdbg.commands.browsing import code, filters, ir, nodes, tensors, tree, walks
from tdbg.commands.diff.command import diff
from tdbg.commands.help import show_help as HELP
from tdbg.commands.navigating import ranks, run_info, steps
from tdbg.commands.profile.listing import list_profile
from tdbg.commands.registry import Registry
from tdbg.commands.reporting import overview, why
from tdbg.commands.watching import commands as watching

__all__ = ["HELP", "TAKE_THE_LINE", "registry"]

# These get the rest of the line as it was typed, so that `>` compares and quotes stay.
TAKE_THE_LINE = (watching.watch,)


def registry() -> Registry:
    commands = [
        *(
            overview.report,
            overview.findings,
            why.why,
            diff,
            steps.steps,
            steps.goto,
            ranks.ranks,
            ranks.rank,
            run_info.run_info,
            overview.reload,
        ),
        *(tensors.list_tensors, *values.COMMANDS),
        *(nodes.node_info, walks.list_inputs, walks.list_outputs, ir.readable_ir, tree.tree),
        *(code.print_source, code.list_source),
        list_profile,
        *watching.COMMANDS,
        *stepping.COMMANDS,
        *live.COMMANDS,
        *(HELP, *prompt.COMMANDS),
    ]
    made = Registry(commands, filters.BUILT_IN)
    made.completers[watching.watch] = [watching.complete_line]
    return made
