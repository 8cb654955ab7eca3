"""A version of the framework that the adapter cannot work with."""

from tdbg.supported import FRAMEWORKS


def test_an_old_one_gets_one_warning_and_runs(run_script, framework, tmp_path):
    (tmp_path / framework).mkdir()
    (tmp_path / framework / "__init__.py").write_text("__version__ = '0.2.0'")
    run = run_script(f"import {framework}; print('ran')")
    assert (run.exit_code, run.stdout, run.report["status"]) == (0, "ran\n", "incomplete")
    assert run.stderr.count(f"tdbg cannot work with {FRAMEWORKS[framework]} 0.2.0") == 1
    assert "nothing was captured" in run.stderr
