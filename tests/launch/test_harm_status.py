"""Once a part holds harm, the status is 3. These programs leave the mark themselves."""

import sys

import pytest

MARK = """
    import os
    from tdbg.errors import Harm

    def mark():
        os.makedirs("rec/parts/0", exist_ok=True)
        open("rec/parts/0/harm.seg", "w").close()

    def stop(*_):
        mark()
        raise Harm("NaN in the loss")
"""

STARTED = "tdbg: recording to rec\n"
FOUND = "tdbg: a harmful NaN or Inf was found. To see the report again: tdbg report rec\n"


@pytest.fixture
def run_harmed(workspace):
    workspace.write("harm.py", MARK)
    return lambda source, *form: workspace.tdbg_run(
        "--out", "rec", *form, workspace.write("train.py", source)
    )


@pytest.mark.parametrize("form", [[], ["--", sys.executable]])
@pytest.mark.parametrize(
    "ending", ["pass", "sys.exit(9)", "1 / 0", "raise KeyboardInterrupt", "os._exit(0)"]
)
def test_harm_overrides_the_programs_status(run_harmed, form, ending):
    assert run_harmed(f"import harm, os, sys; harm.mark(); {ending}", *form).returncode == 3


def test_uncaught_harm_is_quiet_and_python_still_shuts_down_in_full(run_harmed, workspace):
    run = run_harmed("""
        import atexit, ctypes, harm
        log = open("log", "w")
        log.write("flushed")
        atexit.register(print, "handler")
        ctypes.CDLL(None).puts(b"from C")
        try:
            harm.stop()
        finally:
            print("finally")
    """)
    assert (run.returncode, run.stderr) == (3, STARTED)
    assert sorted(run.stdout.splitlines()) == ["finally", "from C", "handler"]
    assert (workspace.path / "log").read_text() == "flushed"


def test_harm_in_a_thread_is_quiet(run_harmed):
    run = run_harmed("import harm, threading; threading.Thread(target=harm.stop).start()")
    assert (run.returncode, run.stderr) == (3, STARTED + FOUND)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_harm_in_a_child_is_quiet_and_other_children_keep_their_status(run_harmed, method):
    run = run_harmed(f"""
        import harm, multiprocessing
        if __name__ == "__main__":
            for target in (harm.stop, int):
                child = multiprocessing.get_context("{method}").Process(target=target)
                child.start()
                child.join()
                print(child.exitcode)
    """)
    assert (run.returncode, run.stdout, run.stderr) == (3, "3\n0\n", STARTED + FOUND)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_harm_in_a_pool_reaches_the_caller(run_harmed, method):
    run = run_harmed(f"""
        import harm, multiprocessing
        if __name__ == "__main__":
            with multiprocessing.get_context("{method}").Pool(1) as pool:
                pool.map(harm.stop, [1])
    """)
    assert (run.returncode, run.stderr) == (3, STARTED)
