import textwrap

import pytest

PRELUDE = """\
import importlib.util, sys
from tdbg.imports import when_imported
"""


@pytest.fixture
def printed(workspace):
    workspace.write("lib/__init__.py", "print('lib')")
    workspace.write("lib/part.py", "print('part'); VALUE = 'bound'")

    def run(source):
        script = workspace.write("main.py", PRELUDE + textwrap.dedent(source))
        return workspace.python(script, check=True).stdout.split()

    return run


def test_callbacks_run_once_right_after_the_import_or_at_once(printed):
    assert printed("""
        when_imported("lib", lambda: print("first"))
        when_imported("lib", lambda: print("cancelled"))()
        when_imported("lib.part", lambda: print(sys.modules["lib"].part.VALUE))
        import lib.part
        importlib.reload(lib)
        when_imported("lib", lambda: print("late"))
    """) == ["lib", "first", "part", "bound", "lib", "late"]


def test_looking_for_a_module_is_not_importing_it(printed):
    assert printed("""
        when_imported("lib", lambda: print("called"))
        when_imported("absent", lambda: print("absent"))
        print(importlib.util.find_spec("lib").name, importlib.util.find_spec("absent"))
        import lib
        print(type(lib.__loader__).__name__, lib.__spec__.loader is lib.__loader__)
    """) == ["lib", "None", "lib", "called", "SourceFileLoader", "True"]


def test_a_lazy_module_counts_when_it_really_loads(printed):
    assert printed("""
        when_imported("lib", lambda: print("called"))
        spec = importlib.util.find_spec("lib")
        spec.loader = importlib.util.LazyLoader(spec.loader)
        lib = sys.modules["lib"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(lib)
        print("lazy")
        lib.__doc__
    """) == ["lazy", "lib", "called"]


def test_a_failed_import_keeps_its_traceback_and_a_retry_counts(printed, workspace):
    workspace.write("flaky.py", "import sys; sys.ready")
    assert printed("""
        import os, traceback
        when_imported("flaky", lambda: print("called"))
        try:
            import flaky
        except AttributeError as error:
            for frame in traceback.extract_tb(error.__traceback__):
                print(os.path.basename(frame.filename))
        sys.ready = True
        import flaky
    """) == ["main.py", "flaky.py", "called"]
