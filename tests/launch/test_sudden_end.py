"""Signals, hard exits and readers that come while the program runs."""

import signal
import time

import pytest

import tdbg
from tdbg.commands.reporting.report import report
from tdbg.recording import folder
from tdbg.recording.part import Part


def eventually(condition):
    """The limit only keeps a broken build from hanging."""
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.05)
    return False


def last_op(recording):
    part = Part(*folder.parts(recording))
    return part.kept_steps and list(part.step(part.kept_steps[-1]).nodes())[-1]


def test_kill_9_in_a_step_that_sleeps_leaves_every_summary(with_trainer):
    script = """
        import time, torch, trainer
        def pause(step):
            if step == 5:
                torch.full((3,), 7.0).cumsum(0)
                print("asleep", flush=True)
                time.sleep(600)
        trainer.train(9, after_step=pause)
    """
    process = with_trainer.start("--out", "rec", with_trainer.write("train.py", script))
    path = with_trainer.recording
    assert eventually(lambda: (node := last_op(path)) and node.op == "cumsum")
    process.kill()
    process.wait()

    assert (tdbg.open(path).status, tdbg.open(path).steps) == ("incomplete", 6)
    assert last_op(path).outputs[0].summary.max == 21
    assert set(range(5)) <= Part(*folder.parts(path)).history.series("loss").keys()
    with pytest.raises(tdbg.ValueUnavailable, match="none of these has come"):
        tdbg.open(path).tensor("addmm_1:0", 4)


def test_a_reader_beside_the_writer_sees_whole_steps_and_so_does_one_after_kill_9(with_trainer):
    script = "import trainer; trainer.train(10**9, after_step=lambda s: s or print(flush=True))"
    process = with_trainer.start(
        "--out", "rec", "--max-disk", "1MB", with_trainer.write("train.py", script)
    )
    path, counts = with_trainer.recording, [0]

    def read():
        part = Part(*folder.parts(path))
        assert not part.damage
        assert part.step_count >= counts[-1]
        for step in part.kept_steps[-3:-1]:
            assert "addmm_1:0" in part.step(step).tensors
        assert report(path).data["status"] == "incomplete"
        assert part.history.series("loss") or part.step_count < 2 or not part.status.steps
        counts.append(part.step_count)
        return len(set(counts)) > 6

    assert eventually(read)
    process.kill()
    process.wait()
    read()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_at_any_moment_saves_values_and_still_kills(with_trainer, number):
    script = (
        "import trainer; trainer.train(10**9, after_step=lambda s: s == 20 and print(flush=True))"
    )
    process = with_trainer.start(
        "--out",
        "rec",
        with_trainer.write("train.py", script),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    time.sleep(0.05)
    process.send_signal(number)
    assert process.wait(120) == -number

    recording = tdbg.open(with_trainer.recording)
    assert recording.status == "incomplete"
    part = Part(*folder.parts(with_trainer.recording))
    assert part.status.ending == "interrupted"
    assert part.steps_with_values[0] >= recording.steps - 3
    assert recording.tensor("addmm_1:0", part.steps_with_values[0]).shape == (2, 1)


def test_ctrl_c_twice_still_saves_the_values(with_trainer):
    script = """
        import signal, trainer
        from tdbg.session.writer import Writer
        def press(*_): signal.raise_signal(signal.SIGINT)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        save, Writer.save_values = Writer.save_values, lambda self: (press(), save(self))
        trainer.train(9, after_step=lambda step: step == 3 and press())
    """
    run = with_trainer.tdbg_run("--out", "rec", with_trainer.write("train.py", script))
    assert (run.returncode, run.stderr.count("KeyboardInterrupt")) == (-signal.SIGINT, 1)
    assert run.stderr.endswith("before the program stopped. Recorded in rec\n")
    assert tdbg.open(with_trainer.recording).tensor("addmm_1:0", 3).shape == (2, 1)


def test_sigterm_in_the_midst_of_our_own_code_waits_for_it(with_trainer):
    script = """
        import signal, time, trainer
        from tdbg.session import current
        def interrupt(step):
            if step == 3:
                with current.session()._lock:
                    signal.raise_signal(signal.SIGTERM)
                    print("went on", flush=True)
                time.sleep(600)
        trainer.train(9, after_step=interrupt)
    """
    run = with_trainer.tdbg_run("--out", "rec", with_trainer.write("train.py", script))
    assert (run.returncode, run.stdout) == (-signal.SIGTERM, "went on\n")
    assert tdbg.open(with_trainer.recording).tensor("addmm_1:0", 3).shape == (2, 1)


def test_forks_and_a_hard_exit_beside_a_training_thread_do_not_hang(with_trainer):
    script = """
        import os, threading, torch, trainer
        torch.set_num_threads(1)
        going = threading.Event()
        arguments = (10**9, None, lambda step: step == 3 and going.set())
        threading.Thread(target=trainer.train, args=arguments).start()
        going.wait()
        for _ in range(10):
            if (child := os.fork()) == 0:
                os._exit(int(torch.ones(7).sum()))
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        os._exit(0)
    """
    run = with_trainer.tdbg_run("--out", "rec", with_trainer.write("train.py", script))
    assert (run.returncode, run.stderr.count("tdbg: ")) == (0, 2), run.stderr
    assert len(folder.parts(with_trainer.recording)) == 1
    assert tdbg.open(with_trainer.recording).status == "ok"
