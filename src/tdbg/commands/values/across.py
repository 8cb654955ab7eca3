"""The two sides of a comparison between ranks."""

from __future__ import annotations

from dataclasses import replace

from tdbg.analysis import wording
from tdbg.analysis.arrays.differences import ShapesDiffer
from tdbg.commands import cells
from tdbg.commands.arguments import rank_names
from tdbg.commands.command import Argument
from tdbg.commands.cursor import Cursor
from tdbg.commands.values import sides
from tdbg.commands.values.sides import Side
from tdbg.errors import UsageError
from tdbg.model import exchange
from tdbg.model.graph import Tensor
from tdbg.recording import ranks as files
from tdbg.recording.part import Part
from tdbg.recording.segment import Damaged

_OF_SHARDS = ("all_gather", "reduce_scatter")

AGAINST_RANK = Argument(
    "-R",
    "--against_rank",
    value="RANK",
    complete=rank_names,
    help="subtract this rank's, of the same step unless -A names another",
)


def read(cursor: Cursor, tensor: Tensor, against: int | None, rank: str) -> tuple[Side, Side]:
    part, step = cursor.job.roster.find(rank), cursor.index.number
    if part is cursor.part:
        raise UsageError(f"that compares rank {rank} with itself. Give -R another rank.")
    current = replace(sides.side_of(cursor, tensor, step, as_recorded=False), rank=cursor.rank)
    with cursor.looking_at(part):
        number = sides.other_step(cursor, step if against is None else against)
        if (twin := sides.twin_in(cursor, tensor, number)) is not None:
            other = sides.side_of(cursor, twin, number, as_recorded=True)
        elif number in part.kept_steps:
            raise UsageError(f"rank {cursor.rank} has no tensor {tensor.name} in step {number}.")
        else:
            other = sides.from_history(cursor, tensor, number)
        other = replace(other, rank=cursor.rank)
    if current.summary != other.summary and _may_be_sharded(cursor, tensor, part):
        caution = (
            f"If the ranks hold different shards of {tensor.name}, as under FSDP or tensor "
            "parallelism, it differs by nature."
        )
        other = replace(other, caution=caution)
    if twin is not None and twin.layout.shape != tensor.layout.shape:
        theirs = f"shape {wording.index(twin.layout.shape)}"
    elif other.summary and other.summary.count != tensor.layout.count:
        theirs = cells.counted(other.summary.count, "element")
    else:
        return current, other
    raise ShapesDiffer(
        f"{tensor.name} has shape {wording.index(tensor.layout.shape)} on rank {current.rank} and "
        f"{theirs} on rank {other.rank}, so its elements cannot be paired."
    )


def _may_be_sharded(cursor: Cursor, tensor: Tensor, other: Part) -> bool:
    """A tensor with a name of its own, unless it or its weight is declared a replica on both."""
    if not tensor.own_name:
        return False
    own, owners = cursor.part.status, {tensor.name, tensor.name.rpartition(".")[0]}
    is_split = own.exchange is not None and own.exchange.is_split  # It is known from step 1 on.
    if not (is_split or any(n.kwargs.get(exchange.KIND) in _OF_SHARDS for n in cursor.index.nodes)):
        return False
    try:
        replicas = files.read_replicas(cursor.part.path).names
    except (FileNotFoundError, Damaged):  # A rank that has only shards writes none.
        return True
    return not any(
        owners.intersection(names) and {own.rank, other.status.rank} <= {*exchange.members(group)}
        for group, names in replicas.items()
        if group != exchange.UNDECLARED
    )
