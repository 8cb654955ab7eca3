"""Commands that show the elements of tensors, and their statistics over the run."""

from tdbg.commands.command import Command
from tdbg.commands.values.printing import print_tensor

COMMANDS: list[Command] = [print_tensor]
