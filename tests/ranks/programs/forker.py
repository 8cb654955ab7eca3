"""Imports PyTorch once, and forks the ranks of a job for each line of JSON that it reads."""

import contextlib
import gc
import importlib
import json
import os
import runpy
import sys
import traceback

import torch
import torch.distributed as dist

import tdbg

for name in (
    "torch._dynamo", "torch.distributed.fsdp", "torch.distributed.tensor.parallel",
    "torch.distributed.optim", "torch.distributed.pipelining",
    "torch.distributed.nn", "tdbg.api.capturing",
    "tdbg.frameworks.torch.engine", "tdbg.frameworks.torch.replay", "tdbg.session.ranks.member",
    "tdbg.commands.reporting.report", "tdbg.ui.plain",
):  # fmt: skip
    importlib.import_module(name)
torch.set_num_threads(1)
gc.freeze()  # Or each rank would copy all their pages, as it collects or looks for optimizers.


def run_rank(rank, job):
    for descriptor, path in ((1, f"{job['logs']}/out{rank}"), (2, f"{job['logs']}/err")):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(job["size"]))
    sys.argv = job["command"]
    out = job["folders"][rank]
    try:
        with tdbg.record(out, **job["options"]) if out else contextlib.nullcontext():
            store = f"file://{job['logs']}/store"
            dist.init_process_group("gloo", store, rank=rank, world_size=job["size"])
            runpy.run_path(sys.argv[0], run_name="__main__")
    except tdbg.Harm:
        return 3
    except Exception:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
    return 0


for line in sys.stdin:
    job, pids = json.loads(line), []
    for rank in range(job["size"]):
        if not (pid := os.fork()):
            os._exit(run_rank(rank, job))
        pids.append(pid)
    print(json.dumps(pids), flush=True)
    print(json.dumps([os.waitstatus_to_exitcode(os.waitpid(p, 0)[1]) for p in pids]), flush=True)
