"""`watch`, `unwatch`, `hits`, `recheck` and `conditions`, on a recording."""

import pytest

import tdbg
from tdbg.commands.watching import commands
from tdbg.ui.layout import Document
from tdbg.ui.shell import Shell
from tdbg.ui.text import Page

LARGE = "gradient_too_large max_gt=5"


def test_one_that_is_set_on_a_recording_finds_what_the_run_would_have(watched):
    in_run = watched(LARGE).report
    run = watched()
    data = run.data(f"watch {LARGE}")
    assert data["added"] == [1]
    assert in_run["hits"]
    for ours, theirs in zip(data["hits"], in_run["hits"], strict=True):
        assert ours | {"file": ""} == theirs | {"file": ""}
    assert run.data("hits")["hits"] == data["hits"]
    assert run.data(f"watch {LARGE}")["added"] == [1]
    assert run.report["watchpoints"] == []


def test_they_are_listed_and_deleted(watched):
    run = watched(LARGE)
    run.data("watch weight_not_changed scope=unused")
    listed = run.data("watch")["watchpoints"]
    assert [each["text"] for each in listed] == [LARGE, "weight_not_changed rtol=1e-5 scope=unused"]
    assert "hits" in [item.command for item in run.shell.menu]
    assert [each["number"] for each in run.data("unwatch 1")["watchpoints"]] == [2]
    assert {hit["watchpoint"] for hit in run.data("hits")["hits"]} == {2}
    with pytest.raises(tdbg.UsageError, match="there is no watchpoint 1"):
        run.data("recheck 1")
    assert "There are no watchpoints" in run.output("unwatch")


def test_a_comparison_writes_no_file(watched, tmp_path, monkeypatch):
    run = watched()
    monkeypatch.chdir(tmp_path)
    assert run.data("watch max > prev.max")["hits"]
    assert run.data('watch "min < prev.min" kind=loss')["watchpoints"][0]["misses"]
    assert not (tmp_path / "prev.max").exists()


def test_hits_are_narrowed_to_a_tensor_a_step_or_a_watchpoint(watched, hit_steps):
    run = watched(LARGE, "max_abs > 9 * prev.max_abs kind=gradient")
    of_tensor = run.data("hits head.weight.grad")
    assert [(hit["watchpoint"], hit["step"]) for hit in of_tensor["hits"]] == [(1, 4), (2, 4)]
    assert "cannot be checked in step 0: no previous value" in run.output("hits head.weight.grad")
    assert run.data("hits --step 3")["hits"] == []
    assert {hit["watchpoint"] for hit in run.data("hits -w 2 --step -3")["hits"]} == {2}
    assert "has no hit" in run.output("hits tanh_1")
    with pytest.raises(tdbg.UsageError, match=r"Did you mean head\.weight"):
        run.data("hits head.wieght")


def test_recheck_says_where_values_are_not_kept_and_reload_gives_the_runs_result_back(watched):
    run = watched("weight_change_too_large abs_mean_update_ratio_gt=1e-9 name=head.weight", steps=9)
    assert run.data("hits")["watchpoints"][0]["hits"] == 9
    assert run.data("recheck")["watchpoints"][0]["reasons"]["not_kept"] >= 5
    assert run.data("recheck --step -1")["hits"][0]["steps"] == [[8, 8]]
    assert run.data("hits")["watchpoints"][0]["hits"] == 1
    run.data("reload")
    assert run.data("hits")["watchpoints"][0]["hits"] == 9


def test_recheck_reaches_steps_whose_ops_are_gone(watched, hit_steps):
    run = watched(steps=38, options={"max_disk": "1MB"})
    assert 4 not in run.recording.kept_steps
    assert ("head.weight.grad", 4) in hit_steps(run.data(f"watch {LARGE}"))
    assert ("mean_1:0", 4) in hit_steps(run.data("watch max > 100 * prev.max kind=loss"), 2)


def test_a_tensor_filter_serves_as_a_condition(watched):
    recording = watched().recording
    recording.add_tensor_filter("flat", lambda tensor: abs(tensor.values()).max() > 0.5)
    (watchpoint,) = recording.run("watch flat, kind=activation").data["watchpoints"]
    assert watchpoint["hits"] >= 2
    assert watchpoint["hits"] + watchpoint["reasons"]["not_kept"] == 7


def test_conditions_has_all_that_a_form_needs(demo):
    listed = {each["name"]: each for each in demo.data("conditions")["conditions"]}
    rtol, atol = listed["weight_not_changed"]["parameters"]
    assert (rtol["default"], rtol["allowed"]) == (1e-5, "a number of 0 or more")
    assert (atol["name"], atol["is_threshold"]) == ("atol", False)
    assert listed["gradient_vanishing"]["kinds"] == ["gradient", "backward"]


def test_completion_offers_conditions_their_parameters_and_names(demo):
    def offered(line):
        return demo.shell.complete(line).candidates

    assert offered("watch gradient_v") == ["gradient_vanishing"]
    assert offered("watch weight_not_changed r") == ["rtol="]
    assert offered("watch weight_overflow scope=he") == ["scope=head"]
    assert offered("watch weight_overflow scope= he") == ["head"]


def test_the_examples_and_every_link_work_on_the_demo(demo):
    lines = [line for each in commands.COMMANDS for line, _ in each.examples]
    deleting = lines.pop(lines.index("unwatch 1"))
    links = {
        phrase.command
        for line in lines
        for row in Document(demo.shell.run(line).parts, Page(100))
        for phrase in row
        if phrase.command and not phrase.command.startswith("unwatch")
    }
    assert {link.split()[0] for link in links} == {"hits", "pt", "ps", "watch"}
    for link in sorted(links):
        try:
            assert demo.output(link)
        except tdbg.ValueUnavailable:
            assert link.startswith("pt ")
    assert 1 not in [each["number"] for each in demo.data(deleting)["watchpoints"]]


def test_a_recording_whose_hits_are_damaged_says_so(watched):
    run = watched(LARGE)
    next(run.folder.glob("parts/*/hits.seg")).write_bytes(b"tdbg")
    assert run.report["hits"] == []
    assert "hits.seg is damaged" in run.report["damage"][0]


def test_in_a_job_a_check_says_which_rank_it_covers(harmed_job):
    def ranks_that_hit(line):
        return [hit["rank"] for hit in shell.run(line).data["hits"]]

    shell = Shell(harmed_job)
    assert ranks_that_hit("watch max > 2.5 op=full") == [2]
    shell.run("rank 0")
    assert "Only rank 2 was checked for watchpoint 1." in shell.run("hits").data["notes"][0]
    assert ranks_that_hit("recheck") == []
    assert "Only rank 0 was checked" in shell.run("hits").data["notes"][0]
