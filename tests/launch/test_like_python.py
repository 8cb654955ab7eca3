"""Under `tdbg run`, a program sees and does what it would under `python`."""

import sys

import pytest

SELF_PORTRAIT = """
    import os, signal, sys, threading
    print(__name__, __file__, __package__, type(__loader__).__name__, sorted(globals()))
    print(sys.argv, sys.orig_argv[1:], sys.path, sys.flags, sys.stdin.read())
    print([str(signal.getsignal(number)) for number in range(1, 32)])
    print(signal.pthread_sigmask(signal.SIG_BLOCK, []), threading.active_count())
    print(sys.excepthook is sys.__excepthook__, threading.excepthook is threading.__excepthook__)
    print(sorted(os.listdir("/dev/fd")), "sitecustomize" in sys.modules)
    print({k: v for k, v in os.environ.items() if k not in ("_TDBG_RUN", "PYTHONPATH")})
"""


@pytest.mark.parametrize("form", [["app/main.py"], ["-m", "app.main"], ["app"]])
def test_the_program_sees_what_python_shows_it(workspace, form):
    workspace.write("app/main.py", SELF_PORTRAIT)
    workspace.write("app/__main__.py", SELF_PORTRAIT)
    workspace.env = {"PATH": workspace.env["PATH"]}  # The C locale, which Python amends.
    arguments = [*form, "--out", "x", "--", "-m", "--help", ""]
    plain = workspace.python(*arguments, input="typed")
    recorded = workspace.tdbg_run(*arguments, input="typed")
    assert (recorded.returncode, recorded.stdout) == (0, plain.stdout)


@pytest.mark.parametrize(
    "source",
    [
        "import sys; sys.exit(7)",
        "import sys; sys.exit('bad config')",
        "import sys; sys.exit(1, 2)",
        "exit(4)",
        "raise SystemExit(5)",
        "import os; os._exit(6)",
        "def f():\n    1 / 0\nf()",
        "def broken(:",
        "import no_such_module",
        "raise KeyboardInterrupt",
        "import os; os.kill(os.getpid(), 15)",
        "import sys; sys.excepthook = lambda *e: print('mine', e[1]); 1 / 0",
        "import sys; sys.stderr.close(); print('done')",
    ],
)
def test_the_program_ends_as_under_python(workspace, source):
    script = workspace.write("train.py", source)
    plain, recorded = workspace.python(script), workspace.tdbg_run(script)
    assert (recorded.returncode, recorded.stdout) == (plain.returncode, plain.stdout)
    assert recorded.stderr.partition("\n")[2].startswith(plain.stderr)


def test_a_script_keeps_the_process_id(workspace):
    process = workspace.start(workspace.write("train.py", "import os; print(os.getpid())"))
    assert int(process.first_line) == process.pid


def test_next_to_nothing_is_imported_before_the_program(workspace):
    script = workspace.write("train.py", "import sys; print(*sys.modules)")
    plain, recorded = workspace.python(script), workspace.tdbg_run(script)
    extra = set(recorded.stdout.split()) - set(plain.stdout.split())
    assert {name for name in extra if not name.startswith("tdbg")} <= {"__future__", "atexit"}


def test_a_script_named_like_a_standard_module_runs_once(workspace):
    run = workspace.tdbg_run(workspace.write("json.py", "print('ran')"))
    assert run.stdout == "ran\n"
    assert "unrecorded" not in run.stderr


def test_the_users_sitecustomize_still_runs(workspace):
    workspace.write("site/sitecustomize.py", "MINE = 1")
    workspace.env["PYTHONPATH"] = "site"
    script = workspace.write("train.py", "import sys, sitecustomize as s; print(s.MINE, sys.path)")
    assert workspace.tdbg_run(script).stdout == workspace.python(script).stdout


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing_children_end_as_under_python(workspace, method):
    script = workspace.write(
        "train.py",
        f"""
        import multiprocessing, sys

        def leave_a_file_open():
            log = open("log", "w")
            log.write("flushed")
            sys.exit(2)

        def divide(n):
            return 1 / n

        if __name__ == "__main__":
            context = multiprocessing.get_context("{method}")
            for target, args in [(leave_a_file_open, ()), (divide, (0,)), (sys.exit, (9,))]:
                child = context.Process(target=target, args=args)
                child.start()
                child.join()
                print(child.exitcode, open("log").read())
            with context.Pool(1) as pool:
                print(pool.map(divide, [1, 2]))
                try:
                    pool.apply(divide, [0])
                except ZeroDivisionError as error:
                    print(error.__cause__)
        """,
    )
    plain, recorded = workspace.python(script), workspace.tdbg_run(script)
    assert (recorded.returncode, recorded.stdout) == (0, plain.stdout)
    assert plain.stderr in recorded.stderr


@pytest.mark.parametrize("form", [[], ["--", sys.executable]])
def test_a_run_without_torch_says_once_that_nothing_was_captured(workspace, form):
    script = workspace.write(
        "train.py", "import subprocess, sys; subprocess.run([sys.executable, '-c', 'pass'])"
    )
    run = workspace.tdbg_run("--out", "rec", *form, script)
    assert run.stderr.splitlines() == [
        "tdbg: recording to rec",
        "tdbg: nothing was captured, "
        "because no PyTorch, JAX, TensorFlow or Paddle op ran under tdbg.",
    ]


def test_a_full_disk_costs_one_warning(workspace):
    (workspace.path / ".tdbg").mkdir()
    (workspace.path / ".tdbg/.gitignore").symlink_to("/dev/full")
    run = workspace.tdbg_run(workspace.write("train.py", "print('trained')"))
    assert (run.returncode, run.stdout) == (0, "trained\n")
    assert run.stderr.count("\n") == 1
    assert "No space left" in run.stderr


def test_a_nested_run_has_its_own_recording_and_options(workspace):
    workspace.write(
        "inner.py",
        """
        from tdbg.launch.settings import Settings
        settings = Settings.inherited()
        print(settings.folder, settings.options_json)
        """,
    )
    inner = [sys.executable, "-m", "tdbg", "run", "--out", "b", "--max-disk", "5MB", "inner.py"]
    run = workspace.tdbg_run("--out", "a", "--keep-going", "--", *inner)
    assert run.stdout.startswith(str(workspace.path / "b"))
    assert '"keep_going": false' in run.stdout
    assert '"max_disk": 5000000' in run.stdout


def test_an_interpreter_without_the_dependencies_runs_on_with_one_warning(workspace):
    workspace.python("-m", "venv", "--without-pip", "bare", check=True)
    workspace.write("torch.py", "")  # The import is all that it takes to start a session.
    script = workspace.write("train.py", "import torch; print('trained')")
    run = workspace.tdbg_run("--", "bare/bin/python", script)
    assert (run.returncode, run.stdout) == (0, "trained\n")
    assert run.stderr.count("runs unrecorded") == 1
    assert "Traceback" not in run.stderr
