"""A healthy run loads nothing that only a report needs, and nothing once it trains."""

import json

HEAVY = ("rich", "textual", "sympy", "torch._dynamo", "torch._inductor", "triton")
OURS = ("commands", "ui", "watching", "control", "analysis.origins")

PROGRAM = """
    import gc, json, sys
    import trainer

    at_start = set(sys.modules)
    trainer.train(12)
    print(json.dumps([sorted(at_start), sorted(set(sys.modules) - at_start), gc.isenabled()]))
    sys.path.clear()
    trainer.train(3, bad_step=1)
"""


def within(modules, packages):
    return [name for name in modules if f"{name}.".startswith(tuple(f"{p}." for p in packages))]


def test_what_explains_a_harm_is_loaded_only_then_and_needs_no_search_path(with_trainer):
    run = with_trainer.tdbg_run(with_trainer.write("train.py", PROGRAM))
    at_start, in_training, is_collecting = json.loads(run.stdout)

    assert "tdbg.session.session" in at_start
    assert within(at_start, [*HEAVY, *(f"tdbg.{name}" for name in OURS)]) == []
    assert within(in_training, [*HEAVY, "tdbg"]) == []
    assert is_collecting
    assert run.returncode == 3
    assert "born in step 13 in sqrt_1 at " in run.stderr


def test_the_launcher_loads_only_what_starts_a_program(workspace):
    spy = """
        import os, sys
        from tdbg.cli.main import main

        os.execve = lambda *_: sys.exit(print(*sys.modules))
        main(["run", __file__])
    """
    loaded = workspace.python(workspace.write("spy.py", spy), check=True).stdout.split()
    assert "tdbg.launch.launcher" in loaded
    assert within(loaded, ["numpy", "rich", "inspect", "subprocess", "tdbg.cli.debug"]) == []
