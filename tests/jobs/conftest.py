import shutil

import pytest


@pytest.fixture(scope="session")
def healthy_job(tmp_path_factory, record_job):
    return record_job(tmp_path_factory.mktemp("healthy") / "job", 3)


@pytest.fixture
def opened(new_run, monkeypatch):
    """A Run on a recording that is there already."""
    monkeypatch.setenv("TDBG_DEBUG", "1")

    def make(path, *, copy=False):
        run = new_run(path.parent / "train.py")
        run.folder = shutil.copytree(path, run.folder) if copy else path
        return run

    return make
