"""The stepper's commands, and `whatif`."""

from tdbg.commands.command import Command
from tdbg.commands.stepping import moves, overrides, whatif

COMMANDS: list[Command] = [
    moves.invoke_stepper,
    moves.list_sorted_nodes,
    moves.step,
    moves.open_or_step,
    moves.cont,
    moves.back,
    overrides.inject,
    overrides.uninject,
    moves.restore,
    moves.exit_stepper,
    whatif.what_if,
]
