"""Two runs of one program, with and without `--hash`."""

import re

import pytest

import tdbg


@pytest.mark.parametrize("is_hashed", [False, True], ids=["summaries", "hashes"])
def test_two_runs_part_where_their_data_or_their_rate_does(
    record_script, standard, monkeypatch, is_hashed
):
    source = standard.read_text()
    a, again = (record_script(source, hash=hashes) for hashes in (True, is_hashed))
    found = tdbg.diff(a.folder, again.folder)
    assert found.data["same"], found
    assert (found.data["certainty"] == "exact") == is_hashed

    faster, count = re.subn(r"1e-2|0\.01", "0.02", source)
    assert count == 1
    found = tdbg.diff(again.folder, record_script(faster, hash=is_hashed).folder)
    assert (found.data["first"]["step"], found.data["first"]["phase"] != "backward") == (0, True), (
        found
    )

    monkeypatch.setenv("FAULT", "1")
    scaled = record_script(source.replace("= -x", "= 2 * x"), hash=is_hashed)
    found = tdbg.diff(again.folder, scaled.folder)
    assert (found.data["first"]["step"], found.data["first"]["kind"]) == (5, "data"), found


def test_hashes_find_a_difference_in_a_step_that_was_thinned(record_script, standard, monkeypatch):
    source = standard.read_text().replace("range(12)", "range(300)").replace("= -x", "= x + 1")
    source = source.replace("1e-2", "1e-4")
    a = record_script(source, hash=True, max_disk="1MB", steps="9:10")
    again = record_script(source, hash=True, max_disk="1MB", light=True)
    found = tdbg.diff(a.folder, again.folder)
    assert found.data["same"] and found.data["certainty"] == "exact", found
    monkeypatch.setenv("FAULT", "1")
    b = record_script(source, hash=True, max_disk="1MB", light=True)
    assert tdbg.diff(a.folder, record_script(source, light=True).folder).data["first"]["since"] <= 5
    assert 5 not in b.recording.kept_steps
    first = tdbg.diff(a.folder, b.folder).data["first"]
    assert (first["step"], len(first["weights"])) == (5, 1), first
    # Compiled code that only one run opened hides whether the data differs.
    assert tdbg.diff(again.folder, b.folder).data["first"]["kind"] == "data"
