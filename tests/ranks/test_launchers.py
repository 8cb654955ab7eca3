"""`tdbg run` on the launchers that people use. Each rank of these imports PyTorch anew."""

import socket
import sys
import time

from tdbg.analysis.job import Job

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--local-addr", "127.0.0.1"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def check(run, said, marker, rank):
    assert (run.origin.rank, run.origin.line) == (rank, run.line_marked(marker)), said
    assert said.count(" born in ") == 1 and f"on rank {rank}\n" in said
    assert "Traceback" not in said, said


def test_two_torchruns_of_one_job_share_a_folder(launch):
    machines, meeting = [], ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    for number in "01":
        command = [*TORCHRUN, *meeting, "--nnodes", "2", "--node-rank", number]
        shared = machines[0].folder if machines else None
        machines.append(launch(command, "train.py", "ddp", "scaler", "forward", into=shared))
    first, second = (machine.wait() for machine in machines)
    assert (first.exit_code, second.exit_code) == (3, 3)
    check(first, first.stderr + second.stderr, "forward", 1)
    assert [part.status.ending for part in Job(first.folder).parts] == ["interrupted", "harmed"]


def test_accelerate_launch(launch):
    script = """
        import accelerate, torch
        accelerator = accelerate.Accelerator()
        data = torch.rand(64, 4) + 1
        data[27, 2] = -1
        model = torch.nn.Linear(4, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        loader = torch.utils.data.DataLoader(data, batch_size=4)
        model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
        for x in loader:
            accelerator.backward(model(x.log()).square().mean())  # origin
            optimizer.step()
            optimizer.zero_grad()
    """
    command = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu"]
    command += ["--num_processes", "2", "--main_process_ip", "127.0.0.1"]
    command += ["--main_process_port", free_port()]
    run = launch(command, script, env={"ACCELERATE_USE_CPU": "true"}).wait()
    assert (run.exit_code, run.origin.step) == (3, 3)
    check(run, run.stderr, "origin", 0)


def test_spawned_ranks_are_known_by_their_group(launch, tmp_path):
    env = {"STORE": str(tmp_path / "store"), "START": "spawn"}
    run = launch(None, "train.py", "ddp", "backward", env=env).wait()
    assert run.exit_code == 3
    check(run, run.stderr, "backward", 1)
    assert sorted(part.status.rank for part in Job(run.folder).parts) == [0, 1]


def test_each_launch_in_one_recording_stops_by_itself(launch):
    """As after a restart. These look alike, and the earlier one's stop must not end the later."""
    script = """
        import torch, torch.distributed as dist, torch._dynamo

        def main(rank, attempt):
            dist.init_process_group("gloo", f"file://{__file__}.{attempt}", rank=rank, world_size=2)
            model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
            optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
            for step in range(4):
                x = torch.full((4,), 1.0 - 2 * ((rank, step) == (1 - attempt, 1 + attempt)))
                model(x.sqrt()).backward()  # origin
                optimizer.step()
            del model  # If it is the last to hold the group, PyTorch may deadlock as it frees it.
            dist.destroy_process_group()

        forking = torch.multiprocessing.get_context("fork")
        for attempt in range(3):
            ranks = [forking.Process(target=main, args=(n, attempt)) for n in range(2)]
            for each in ranks:
                each.start()
            for each in ranks:
                each.join()
            print(*(each.exitcode for each in ranks))
    """
    run = launch(None, script).wait()
    assert (run.exit_code, run.stdout) == (3, "3 3\n3 3\n0 0\n"), run.stderr
    assert (run.origin.rank, run.origin.line) == (1, run.line_marked("origin"))
    assert run.stderr.count("found a harmful NaN or Inf in step 2") == 1, run.stderr
    assert run.report["foreign_ranks"] == []


def test_a_rank_that_is_stuck_in_c_saves_what_it_bore_and_ends(launch):
    """No launcher kills it here, and no closed connection wakes it."""
    script = """
        import torch, torch.distributed as dist, torch._dynamo
        from tdbg.session.ranks import lookout
        lookout._SECONDS_TO_WAKE = 0.5

        def main(rank):
            dist.init_process_group("gloo", f"file://{__file__}.store", rank=rank, world_size=3)
            pair, model = dist.new_group([1, 2]), torch.nn.Linear(4, 1)
            optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
            x = (torch.ones(4) - rank).log()  # origin
            if rank == 2:
                dist.send(x, 0)
            if rank:
                dist.recv(x, 3 - rank, pair)  # Each waits for the other.
            dist.recv(x, 2)
            model(x).backward()
            optimizer.step()

        forking = torch.multiprocessing.get_context("fork")
        ranks = [forking.Process(target=main, args=(n,)) for n in range(3)]
        for each in ranks:
            each.start()
        for each in ranks:
            each.join()
        print(*(each.exitcode for each in ranks))
    """
    run = launch(None, script).wait()
    assert (run.exit_code, run.stdout) == (3, "3 3 3\n"), run.stderr
    check(run, run.stderr, "origin", 2)
    assert run.recording.tensor(run.origin.tensor, step=0).shape == (4,)


def test_a_hung_job_dies_at_sigterm_and_says_where_it_hung(launch):
    script = """
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
        loss = model(torch.rand(4)).sum()
        if dist.get_rank():
            dist.barrier()  # barrier
        loss.backward()
    """
    run = launch([*TORCHRUN, "--standalone", "--nproc-per-node", "2"], script)
    said = f"Rank 1 stopped in barrier at {run.script.name}:{run.line_marked('barrier')}."
    deadline = time.monotonic() + 200
    while not ((run.folder / "recording.json").exists() and said in str(run.report["findings"])):
        assert time.monotonic() < deadline and run.process.poll() is None
        time.sleep(1)
    run.process.terminate()
    run.wait()
    # A rank that had to be killed would have stored no ending.
    assert [part.status.ending for part in Job(run.folder).parts] == ["interrupted"] * 2
    assert said in " ".join(run.stderr.split())
    assert run.recording.tensor("addmm_1:0", step=0).shape == (1, 1)
