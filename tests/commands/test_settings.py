"""The settings and the history, which are saved for the user."""

import json

import pytest

from tdbg.commands.history import History
from tdbg.ui.shell import Shell


def test_settings_are_typed_and_saved(demo, error_of):
    demo.shell.run("cfg set graph_recursion_depth 7")
    demo.shell.run("mouse")
    assert demo.data("config set print_threshold 5,000")["settings"]["print_threshold"] == 5000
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
