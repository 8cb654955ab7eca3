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
    if _may_be_sharded(cursor, tensor.name.removesuffix(".grad"), part):
        caution = (
            f"The model is split between ranks, and nothing declares {tensor.name} a replica on "
            "these two. If they hold different shards of it, it differs by nature."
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


def _may_be_sharded(cursor: Cursor, weight: str, other: Part) -> bool:
    own = cursor.part.status
    if not (own.exchange and own.exchange.is_split and cursor.find_tensor(f"{weight}.grad")):
        return False
    try:
        replicas = files.read_replicas(cursor.part.path).names
    except (FileNotFoundError, Damaged):  # A rank that has only shards writes none.
        return True
    pair = own.rank, other.status.rank
    return not any(
        weight in names and all(rank in exchange.members(group) for rank in pair)
        for group, names in replicas.items()
        if group != exchange.UNDECLARED
    )
