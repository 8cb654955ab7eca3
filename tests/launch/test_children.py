"""Processes below the program are recorded too, and the run still speaks with one voice."""

import sys

import pytest

import tdbg
from tdbg.recording import folder

FAULTY_LINE = "* scale.sqrt()"
FOUND = "tdbg: a harmful NaN or Inf was found. To see the report again: tdbg report rec"


def healthy_in(steps):
    return [
        "tdbg: recording to rec",
        f"tdbg: no harmful NaN or Inf in {steps} steps. Recorded in rec",
    ]


def notices(run):
    return [line for line in run.stderr.splitlines() if line.startswith("tdbg: ")]


def assert_one_report(workspace, run):
    assert run.returncode == 3, run.stderr
    assert run.stderr.count("tdbg report rec --full") == 1
    assert FAULTY_LINE in run.stderr
    assert notices(run).count(FOUND) == 1
    assert tdbg.open(workspace.recording).origin.op == "sqrt"


def test_a_shell_script_of_two_runs_gets_one_closing_line(with_trainer):
    with_trainer.write("train.py", "import sys, trainer; trainer.train(int(sys.argv[1]))")
    with_trainer.write("job.sh", f"{sys.executable} train.py 3\n{sys.executable} train.py 5\n")
    run = with_trainer.tdbg_run("--out", "rec", "--", "sh", "job.sh")
    assert (run.returncode, run.stderr.splitlines()) == (0, healthy_in(5))
    assert len(folder.parts(with_trainer.recording)) == 2


def test_a_python_command_is_stopped_at_its_harm(with_trainer):
    script = with_trainer.write("train.py", "import trainer; trainer.train(9, 2); print('on')")
    run = with_trainer.tdbg_run("--out", "rec", "--", sys.executable, script)
    assert_one_report(with_trainer, run)
    assert run.stdout == ""


def test_keep_going_lets_the_program_finish_with_status_3(with_trainer):
    script = with_trainer.write("train.py", "import trainer; trainer.train(9, 2); print('on')")
    run = with_trainer.tdbg_run("--out", "rec", "--keep-going", script)
    assert_one_report(with_trainer, run)
    assert run.stdout == "on\n"


def test_harm_in_a_subprocess_counts_although_its_parent_ignores_it(with_trainer):
    script = """
        import subprocess, sys
        subprocess.run([sys.executable, "-c", "import trainer; trainer.train(9, 2)"])
    """
    run = with_trainer.tdbg_run("--out", "rec", with_trainer.write("driver.py", script))
    assert_one_report(with_trainer, run)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_two_harmed_children_give_one_report(with_trainer, method):
    script = f"""
        import multiprocessing, trainer
        if __name__ == "__main__":
            context = multiprocessing.get_context("{method}")
            children = [context.Process(target=trainer.train, args=(9, 2)) for _ in range(2)]
            for child in children: child.start()
            for child in children: child.join()
            print(*(child.exitcode for child in children))
    """
    run = with_trainer.tdbg_run("--out", "rec", with_trainer.write("driver.py", script))
    assert_one_report(with_trainer, run)
    assert run.stdout == "3 3\n"
    assert run.stderr.count("found a harmful NaN or Inf in step 2") == 1


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_a_pool_that_is_terminated_after_its_work_leaves_a_whole_recording(with_trainer, method):
    script = f"""
        import multiprocessing, trainer
        if __name__ == "__main__":
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                pool.map(trainer.train, [4, 4])
    """
    run = with_trainer.tdbg_run("--out", "rec", with_trainer.write("driver.py", script))
    assert (run.returncode, len(notices(run))) == (0, 2), run.stderr
    assert tdbg.open(with_trainer.recording).status == "ok"


def test_loader_workers_make_no_parts(with_trainer):
    script = """
        import torch, trainer
        from torch.utils.data import DataLoader
        data = torch.ones(4, 4)  # A spawned worker runs this op again.
        if __name__ == "__main__":
            trainer.train(3)
            for method, stay in [("fork", False), ("fork", True), ("spawn", True)]:
                loader = DataLoader(
                    data, 2, num_workers=1, multiprocessing_context=method, persistent_workers=stay
                )
                print(sum(len(batch) for _ in range(2) for batch in loader))
    """
    run = with_trainer.tdbg_run("--out", "rec", with_trainer.write("train.py", script))
    assert (run.returncode, run.stdout, notices(run)) == (0, "8\n8\n8\n", healthy_in(3))
    assert len(list((with_trainer.recording / "parts").iterdir())) == 1


def test_torchrun_records_each_rank(with_trainer):
    script = """
        import torch, torch.distributed as dist, trainer
        dist.init_process_group("gloo")
        trainer.train(3, after_step=lambda step: dist.all_reduce(torch.ones(2)))
        dist.destroy_process_group()
    """
    with_trainer.env["GLOO_SOCKET_IFNAME"] = "lo" if sys.platform == "linux" else "lo0"
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    torchrun += ["--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
    run = with_trainer.tdbg_run("--out", "rec", "--", *torchrun, with_trainer.write("t.py", script))
    assert (run.returncode, notices(run)) == (0, healthy_in(3)), run.stderr
    assert [part.name[:5] for part in folder.parts(with_trainer.recording)] == ["rank0", "rank1"]


BLOCK_BEFORE_TORCH = """
    import tdbg
    with tdbg.record("inner"):
        import trainer
        trainer.train(2)
    trainer.train(4)
"""


def test_a_block_may_begin_before_torch_is_imported(with_trainer):
    run = with_trainer.python(with_trainer.write("train.py", BLOCK_BEFORE_TORCH))
    assert run.returncode == 0, run.stderr
    assert repr(tdbg.open(with_trainer.path / "inner")).endswith(": ok, 2 steps>")


def test_a_block_under_tdbg_run_takes_its_ops_and_leaves_the_rest(with_trainer):
    run = with_trainer.tdbg_run("--out", "rec", with_trainer.write("train.py", BLOCK_BEFORE_TORCH))
    assert (run.returncode, notices(run)[-1]) == (0, healthy_in(4)[-1]), run.stderr
    assert repr(tdbg.open(with_trainer.path / "inner")).endswith(": ok, 2 steps>")


def test_harm_in_a_block_under_tdbg_run_gives_status_3(with_trainer):
    script = """
        import tdbg, trainer
        trainer.train(2)
        with tdbg.record("inner"):
            trainer.train(9, 1)
    """
    run = with_trainer.tdbg_run("--out", "rec", with_trainer.write("train.py", script))
    assert run.returncode == 3
    assert FAULTY_LINE in run.stderr
    assert "no harmful" not in run.stderr
    assert "Traceback" not in run.stderr


def test_a_child_forked_in_a_block_runs_unrecorded(with_trainer):
    script = """
        import multiprocessing, tdbg, trainer
        with tdbg.record("rec"):
            child = multiprocessing.get_context("fork").Process(target=trainer.train, args=(9, 2))
            child.start()
            child.join()
            print(child.exitcode)
            trainer.train(3)
    """
    run = with_trainer.python(with_trainer.write("train.py", script))
    assert (run.stdout, run.stderr.splitlines()) == ("0\n", healthy_in(3))


def test_the_demo_finds_its_fault(workspace):
    run = workspace.python("-m", "tdbg", "demo", "--out", "rec")
    assert run.returncode == 0, run.stderr
    assert "return centered / spread" in run.stderr
    assert tdbg.open(workspace.path / "rec").origin.op == "div"
