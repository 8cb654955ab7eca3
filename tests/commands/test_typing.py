"""Words, completion, help, settings, history, redirects and going back."""

import json
import os
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tdbg.commands import groups, words
from tdbg.commands.history import History
from tdbg.commands.progress import Cancelled, Progress
from tdbg.ui.shell import Shell


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("pt x[0, 1:3] -r [[-1, 0], [2, 3]]", ["pt", "x[0, 1:3]", "-r", "[[-1, 0], [2, 3]]"]),
        (r"lt -n a\.b\[ -r", ["lt", "-n", r"a\.b\[", "-r"]),
        ("""lt -f "op == 'mm'" """, ["lt", "-f", "op == 'mm'"]),
        ("ev `a b`.astype('int8') + 1", ["ev", "`a b`.astype('int8')", "+", "1"]),
        ("pt 'my layer/x:0'[1, 2] ''", ["pt", "my layer/x:0[1, 2]", ""]),
    ],
)
def test_brackets_backticks_and_quotes_hold_a_word_together(line, expected):
    assert [word.text for word in words.split(line)] == expected


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.text("ab -'\"`\\[]()>\n\x1bé", max_size=6), max_size=4))
def test_any_words_survive_being_joined(texts):
    line = words.join(*texts)
    typed = words.split(line)
    assert [word.text for word in typed] == texts
    assert words.take_redirect(line, typed, may_compare=False) == (typed, None)


def offered(run, line):
    return run.shell.complete(line).candidates


def test_completion_follows_the_context(demo, tmp_path, monkeypatch):
    (tmp_path / "out put").mkdir()
    monkeypatch.chdir(tmp_path)
    assert offered(demo, "list_") == [
        "list_inputs",
        "list_outputs",
        "list_profile",
        "list_sorted_nodes",
        "list_source",
        "list_tensors",
    ]
    assert offered(demo, "lt --r") == ["--reverse"]
    assert offered(demo, "lt -f has") == ["has_inf_or_nan"]
    assert offered(demo, "lt -r -s d") == ["dtype", "dump_size"]
    assert offered(demo, "lt -t add") == ["addmm"]
    assert offered(demo, "ni -a head/a") == ["head/addmm_1"]
    assert offered(demo, "why head/a") == ["head/addmm_1:0"]
    assert offered(demo, "li -d 3 std") == ["standardize/std_1"]  # within the name
    assert offered(demo, "eval np.abs(`head/a") == ["head/addmm_1:0"]
    assert offered(demo, "ps demo") == ["demo_model.py"]
    assert offered(demo, "tree f") == ["filters"]
    assert offered(demo, "config set theme ") == ["terminal", "dark", "light"]
    assert offered(demo, "ni optimizer/") == []
    assert "optimizer/sqrt_1" in offered(demo, "ni --step 3 optimizer/")
    assert offered(demo, "nothing ") == offered(demo, "ni --step x ") == []
    path = demo.shell.complete("lt > ou")
    assert (path.start, path.common()) == (5, "'out put/'")
    assert demo.shell.complete("ni standardize/s").common() is None
    assert demo.shell.complete("ni stand").common() == "standardize/"


def test_an_unknown_command_gets_the_nearest(demo, error_of):
    assert "Did you mean print_tensor" in error_of(demo, "print_tenser x")
    assert "`help` lists" in error_of(demo, "zzzzzz")
    assert "not closed" in error_of(demo, "lt -n 'a")


def test_help_lists_every_command_and_every_example_works(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "yesterday").symlink_to(demo.folder)
    commands = demo.data("help")["commands"]
    names = {name for each in commands for name in [each["name"], *each["aliases"]]}
    tfdbg = """list_tensors lt node_info ni list_inputs li list_outputs lo print_tensor pt
        print_source ps list_source ls eval ev print_feed pf run_info ri help h version ver exit
        quit config cfg mouse m prev next"""
    assert names >= set(tfdbg.split())
    for each in commands:
        page = demo.output(words.join("help", each["name"]))
        assert each["examples"] and all(argument["help"] for argument in each["arguments"])
        for line in each["examples"]:
            assert line in page
            if demo.shell.cursor.registry.find(each["name"]).group != groups.LIVE:
                demo.shell.execute("goto origin")
                demo.shell.execute(line)
    assert demo.output("lt --help") == demo.output("h list_tensors")


def test_settings_are_typed_and_saved(demo, error_of):
    demo.shell.run("cfg set graph_recursion_depth 7")
    demo.shell.run("mouse")
    saved = Shell(demo.folder).run("config show").data["settings"]
    assert (saved["graph_recursion_depth"], saved["mouse_mode"]) == (7, False)
    assert "takes a whole number from 1" in error_of(demo, "config set graph_recursion_depth 0")
    assert "takes true or false, not 'maybe'" in error_of(demo, "config set mouse_mode maybe")
    assert "Did you mean mouse_mode" in error_of(demo, "config set mouse on")
    assert "needs a setting's name and its value" in error_of(demo, "config set theme")
    assert demo.data("config")["settings"] == saved


@pytest.fixture
def config_file(tmp_path):
    (tmp_path / "settings").mkdir()
    return tmp_path / "settings" / "config.json"


def test_saving_a_setting_keeps_what_else_the_file_holds(demo, config_file):
    config_file.write_text('{"precision": "3", "theme": 5, "later": [1]}', "utf-8-sig")
    assert demo.data("config set mouse_mode off")["settings"]["precision"] == 3
    (problem,) = demo.shell.cursor.saved_settings[1]
    assert "theme takes" in problem
    assert json.loads(config_file.read_text())["later"] == [1]


def test_a_broken_settings_file_is_named_and_never_overwritten(demo, config_file, error_of):
    config_file.write_text('{"precision": 3,}')
    assert "not valid JSON" in demo.shell.cursor.saved_settings[1][0]
    assert "set for now, but not saved" in error_of(demo, "config set precision 4")
    assert config_file.read_text() == '{"precision": 3,}'
    assert demo.data("config")["settings"]["precision"] == 4


def test_history_persists_and_two_prompts_lose_nothing(demo):
    one, other = History(), History()
    for history, line in [(one, "lt"), (other, "pt a"), (one, "lt"), (one, "pt b"), (other, " ")]:
        history.add(line)
    assert History().lines == ["lt", "pt a", "pt b"]
    assert History().starting_with("pt") == ["pt b", "pt a"]
    assert demo.data("history 2")["commands"] == ["pt a", "pt b"]
    for number in range(2500):
        one.add(f"goto {number}")
    assert History().lines == History().lines == one.lines[-1000:]


def test_a_history_that_cannot_be_saved_still_serves(tmp_path):
    (tmp_path / "settings").write_text("a file")
    history = History()
    history.add("lt")
    assert history.lines == ["lt"]


def test_a_redirect_writes_or_adds_the_whole_plain_output(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = demo.output("lt -f 'max > 1'")
    notice = demo.shell.run("lt -f 'max > 1' > 'my list'").request.argument
    assert notice == f"Wrote {len(text.splitlines())} lines to my list."
    demo.shell.run("tree >>'my list'")
    assert (tmp_path / "my list").read_text() == text + demo.output("tree")
    demo.shell.run("tree >'my list'")
    assert (tmp_path / "my list").read_text() == demo.output("tree")
    assert os.listdir(tmp_path) == ["my list"]


@pytest.mark.parametrize(
    "operand", ["1E-3", "2**-3", "1_000", "abs(-1)", "np.pi", "1 / 3", "`head.bias`.min()"]
)
def test_a_comparison_writes_no_file(demo, tmp_path, monkeypatch, operand):
    monkeypatch.chdir(tmp_path)
    assert demo.data(f"eval `head.weight`.max() > {operand}")["dtype"] == "bool"
    assert os.listdir(tmp_path) == []


def test_a_redirect_needs_no_space_before_a_plain_file_name(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    demo.shell.run("lt -t relu>a.txt")
    demo.shell.run("eval 1 + 1 > max")
    assert (tmp_path / "a.txt").read_text() == demo.output("lt -t relu")
    assert demo.data("lt -f max>.5")["tensors"] == demo.data("lt -f 'max > 0.5'")["tensors"]
    assert sorted(os.listdir(tmp_path)) == ["a.txt", "max"]


def test_a_bad_redirect_names_its_cause_and_loses_nothing(demo, tmp_path, monkeypatch, error_of):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kept").write_text("old")
    assert "No such file or directory" in error_of(demo, "lt > gone/list")
    assert "Is a directory" in error_of(demo, "lt > .")
    assert "needs a file's name" in error_of(demo, "lt >")
    assert "takes one file" in error_of(demo, "lt > a b")
    assert "part of the recording" in error_of(demo, f"lt > {demo.folder}/recording.json")
    assert "has no node" in error_of(demo, "ni nothing > kept")

    class Impatient(Progress):
        def report(self, task, done=0, total=0):
            if done == 5:
                self.cancel()
            super().report(task, done, total)

    with pytest.raises(Cancelled):
        demo.shell.run("lt > kept", Impatient())
    assert os.listdir(tmp_path) == ["kept"]
    assert (tmp_path / "kept").read_text() == "old"


def test_going_back_returns_to_the_output_and_its_step(demo, error_of):
    shell = demo.shell
    for line in ("lt", "goto 3", "tree", "prev", "prev"):
        shell.run(line)
    assert (shell.output.line, shell.step, shell.outputs_after) == ("lt", 10, 2)
    assert "oldest" in error_of(demo, "prev")
    shell.run("next")
    assert shell.step == 3
    shell.run("ls")
    assert "latest" in error_of(demo, "next")


def test_the_menu_follows_the_output(demo):
    demo.shell.run("ni relu_1")
    menu = {item.text: item.command for item in demo.shell.menu}
    assert (menu["values"], menu["inputs"]) == ("pt relu_1:0", "li -r relu_1")
    demo.shell.run("ls")
    assert "values" not in [item.text for item in demo.shell.menu]


def test_a_filter_that_never_returns_can_be_cancelled(demo):
    recording, progress, is_running, outcome = demo.recording, Progress(), threading.Event(), []

    def endless(tensor):
        while True:
            is_running.set()

    def run():
        try:
            recording._shell.run("lt -f endless", progress)
        except Cancelled:
            outcome.append("cancelled")

    recording.add_tensor_filter("endless", endless)
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    assert is_running.wait(60)
    assert progress.stand.task == "filtering by endless"
    progress.cancel()
    thread.join(60)
    assert outcome == ["cancelled"]
    assert recording.run("lt").data["tensors"]
