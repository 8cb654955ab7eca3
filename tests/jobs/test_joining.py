"""The starts of one job share a recording, and nothing else gets into it."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tdbg.errors import UsageError
from tdbg.recording import folder, founding, launches
from tdbg.session import closing

TORCHRUN = "torchrun --nnodes 2 --node-rank {n} --nproc-per-node={m} --master-addr a train.py"
STARTS = {
    "torchrun": (TORCHRUN, {}),
    "underscores": ("python -m torch.distributed.run --nnodes=2 --node_rank={n} train.py", {}),
    "rendezvous": ("torchrun --nnodes 1:2 --rdzv-backend c10d --rdzv-id 7 train.py", {}),
    "accelerate": ("accelerate launch --num_machines 2 --machine_rank {n} train.py", {}),
    "variables": ("torchrun train.py", {"PET_NNODES": "2", "PET_NODE_RANK": "{n}"}),
    "ranks": ("python train.py", {"RANK": "{n}", "WORLD_SIZE": "2"}),
    "srun": ("python train.py", {"SLURM_PROCID": "{n}", "SLURM_STEP_NUM_TASKS": "2"}),
    "mpirun": ("python train.py", {"OMPI_COMM_WORLD_RANK": "{n}", "OMPI_COMM_WORLD_SIZE": "2"}),
}


@pytest.fixture
def start(tmp_path, monkeypatch):
    def create(line, n, **variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value.format(n=n))
            return founding.create(tmp_path / "job", line.format(n=n, m=n + 1).split())

    return create


@pytest.mark.parametrize("kind", STARTS)
def test_each_share_joins_once(start, kind):
    line, variables = STARTS[kind]
    first = start(line, 1, **variables)
    for other_line, other_job in [(f"{line} --lr 3", {}), (line, {"SLURM_JOB_ID": "9"})]:
        with pytest.raises(UsageError, match="not of this job"):
            start(other_line, 0, **variables, **other_job)
    with pytest.raises(UsageError, match="never overwrites"):
        start("python other.py", 0)
    assert start(line, 0, **variables) == first
    for number in (0, 1):
        with pytest.raises(UsageError, match="started in it before"):
            start(line, number, **variables)


def test_a_seat_that_an_earlier_attempt_left_free_is_not_taken(start):
    path = start(TORCHRUN, 0)
    with subprocess.Popen(["true"]) as gone:
        pass
    (seat,) = (path / "parts" / ".seats").iterdir()
    alive = seat.read_text()
    seat.write_text(alive.replace(str(os.getpid()), str(gone.pid), 1))
    with pytest.raises(UsageError, match="has ended"):
        start(TORCHRUN, 1)
    seat.write_text(alive)
    closing.close(path, quietly=True)
    with pytest.raises(UsageError, match="has ended"):
        start(TORCHRUN, 1)


def test_a_script_s_own_nodes_are_no_machines(start):
    start("python gnn.py --num-nodes 100", 0)
    with pytest.raises(UsageError, match="never overwrites"):
        start("python gnn.py --num-nodes 100", 0)


def test_a_name_joins_commands_that_say_nothing_of_their_job(start):
    assert start("sh a.sh", 0, TDBG_JOB="x") == start("sh b.sh", 0, TDBG_JOB="x")
    with pytest.raises(UsageError, match="not of this job"):
        start("sh a.sh", 0, TDBG_JOB="y")


def test_a_start_that_fails_takes_only_its_own_away(start):
    founding.discard(path := start(TORCHRUN, 0), keep_folder=False)
    assert not path.exists()
    start(TORCHRUN, 0)
    (path / "parts" / ".seats" / "0-0").write_text("1 elsewhere")
    founding.discard(start(TORCHRUN, 1), keep_folder=False)
    assert start(TORCHRUN, 1) == path


def test_all_start_at_once_and_each_seat_is_given_once(tmp_path):
    for attempt in range(5):
        out = tmp_path / str(attempt)
        lines = [["torchrun", "--nnodes=8", f"--node-rank={n // 2}"] for n in range(16)]
        with ThreadPoolExecutor(16) as pool:
            tries = [pool.submit(founding.create, out, line) for line in lines]
        refusals = [str(each.exception()) for each in tries if each.exception()]
        assert len(refusals) == 8 and all("started in it before" in text for text in refusals)


def test_tasks_of_a_scheduler_are_a_world_only_if_they_meet():
    tasks = {"SLURM_PROCID": "3", "SLURM_STEP_NUM_TASKS": "8"}
    assert launches.rank_and_world_size(tasks) == (3, 0)
    assert launches.rank_and_world_size(tasks | {"MASTER_ADDR": "a"}) == (3, 8)
    assert launches.rank_and_world_size(tasks | {"RANK": "1", "WORLD_SIZE": "16"}) == (1, 16)


def test_parts_that_are_copied_together_are_one_job(
    opened, record_job, tmp_path, monkeypatch, capfd
):
    for host, rank in (("a", 0), ("b", 1)):
        monkeypatch.setattr("socket.gethostname", lambda host=host: host)
        record_job(tmp_path / host, 2, ranks=[rank])
    assert "8 steps of 1 of the 2 ranks" in capfd.readouterr().err
    run = opened(tmp_path / "a")
    assert run.report["status"] == "incomplete"
    for part in folder.parts(tmp_path / "b"):
        shutil.copytree(part, tmp_path / "a" / "parts" / part.name)
    assert run.report["status"] == "ok" and "2 ranks on 2 hosts" in run.words
    assert folder.part_name(0, 7, "a") != folder.part_name(0, 7, "b")
