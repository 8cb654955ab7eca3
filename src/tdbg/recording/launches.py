"""What a command line and its environment say of the job that they start a share of."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

NAME_VARIABLE = "TDBG_JOB"

# The variables that hold a process's rank and the number of ranks. The first pair is PyTorch's.
_RANKINGS = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
_LAUNCHERS = {"torchrun", "torch.distributed.run", "accelerate", "deepspeed"}
# Their options, with _ written as -.
_MACHINE_COUNTS = ("--nnodes", "--num-machines", "--num-nodes")
_MACHINE_NUMBERS = ("--node-rank", "--machine-rank")
_OWN_TO_A_MACHINE = (
    *_MACHINE_NUMBERS,
    *("--nproc-per-node", "--local-addr", "--rdzv-conf", "--gpu-ids", "--rank", "--local-rank"),
)
_OF_A_JOB = (
    *("SLURM_JOB_ID", "SLURM_RESTART_COUNT", "PBS_JOBID", "LSB_JOBID", "TORCHELASTIC_RUN_ID"),
    *("PET_RDZV_ID", "PET_RDZV_ENDPOINT"),
)
_OF_ITS_PROCESSES = ("SLURM_STEP_ID", "PMIX_NAMESPACE")
_MEETING_PLACE = ("MASTER_ADDR", "MASTER_PORT", "PET_MASTER_ADDR", "PET_MASTER_PORT")
_ANY_NUMBER = 2**20


class Launch(NamedTuple):
    """One of the `starts` of the job. `number` is None if they settle their order later.

    A launcher of machines waits for the others, so none of those starts after another has ended.
    """

    job: str
    number: int | None
    starts: int
    waits_for_others: bool
    restart: int = 0


def rank_and_world_size(environment: Mapping[str, str]) -> tuple[int, int]:
    """The size is 0 if it is not known."""
    for rank_name, size_name in _RANKINGS:
        if (rank := _number(environment.get(rank_name))) is not None:
            # A scheduler's tasks may be unrelated programs, unless they have a place to meet at.
            is_world = rank_name == "RANK" or "MASTER_ADDR" in environment
            return rank, (_number(environment.get(size_name)) or 0) * is_world
    return 0, 0


def of(command: Sequence[str], environment: Mapping[str, str]) -> Launch | None:
    """None if the command starts the whole job."""
    if name := environment.get(NAME_VARIABLE):
        return Launch(_digest([name]), None, _ANY_NUMBER, waits_for_others=True)
    options, shared = _split(command)

    def given(flags: Sequence[str], *variables: str) -> str:
        found = [*map(options.get, flags), *map(environment.get, variables)]
        return next(filter(None, found), "")

    def job(count: int, names: Sequence[str]) -> str:
        return _digest([count, shared, [environment.get(name) for name in names]])

    # An elastic job has MIN:MAX.
    machines = _number(given(_MACHINE_COUNTS, "PET_NNODES").rpartition(":")[2]) or 0
    number = _number(given(_MACHINE_NUMBERS, "PET_NODE_RANK", "NODE_RANK"))
    is_a_worker = "TORCHELASTIC_RUN_ID" in environment
    if machines > 1 and not is_a_worker and number is not None:
        return Launch(job(machines, _OF_A_JOB + _MEETING_PLACE), number, machines, True)
    for rank_name, size_name in (*_RANKINGS, ("NODE_RANK", "WORLD_SIZE")):
        rank, size = (_number(environment.get(name)) for name in (rank_name, size_name))
        if rank is not None and size is not None and size > 1:
            # torchrun's workers meet at a new port after a restart.
            has_id = environment.get("TORCHELASTIC_RUN_ID", "none") != "none"
            names = _OF_A_JOB + _OF_ITS_PROCESSES + (() if has_id else _MEETING_PLACE)
            restart = _number(environment.get("TORCHELASTIC_RESTART_COUNT")) or 0
            return Launch(job(size, names), rank, size, False, restart)
    # To a script of the user's, --num-nodes may well be those of a graph.
    if machines > 1 and not is_a_worker and _LAUNCHERS & set(map(os.path.basename, command)):
        return Launch(job(machines, _OF_A_JOB + _MEETING_PLACE), None, machines, True)
    return None


def _split(command: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """The options that count machines or differ between them, and the words that all share."""
    options: dict[str, str] = {}
    shared = [os.path.basename(word) for word in command[:1]]
    words = iter(command[1:])
    for word in words:
        flag, equals, value = word.partition("=")
        if (flag := flag.replace("_", "-")) in _MACHINE_COUNTS + _OWN_TO_A_MACHINE:
            options.setdefault(flag, value if equals else next(words, ""))
        else:
            shared.append(word)
    return options, shared


def _number(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() and len(text) < 10 else None


def _digest(facts: object) -> str:
    text = json.dumps(facts).encode()
    return f"{zlib.crc32(text):08x}{zlib.crc32(text[::-1]):08x}"
