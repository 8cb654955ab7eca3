"""How a line becomes words, and words a call."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tdbg.commands import builtin, words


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


def test_an_unknown_command_gets_the_nearest(demo, error_of):
    assert "Did you mean print_tensor" in error_of(demo, "print_tenser x")
    assert "`help` lists" in error_of(demo, "zzzzzz")
    assert "not closed" in error_of(demo, "lt -n 'a")


@pytest.mark.parametrize(
    "options",
    ["-r -t -d 3", "-rtd3", "-rtd 3", "--depth=3 --op_type -r", "-d 9 --op-type -r --depth 3"],
)
def test_options_may_be_run_together_and_spelled_with_dashes(options):
    given = builtin.registry().find("li").parse([*options.split(), "--step", "-1", "--", "-x"])
    chosen = {key: value for key, value in given.items() if value}
    assert chosen == {"recursive": True, "op_type": True, "depth": 3, "step": -1, "name": "-x"}


def test_a_bad_option_is_named(demo, error_of):
    assert "--reverse takes no value" in error_of(demo, "lt --reverse=1")
    assert "lt has no option -X" in error_of(demo, "lt -X")
    assert "-rd needs N" in error_of(demo, "li relu_1 -rd")
    assert "--rank needs RANK" in error_of(demo, "steps --rank")


def test_long_names_have_underscores_so_that_both_spellings_find_them():
    flags = {flag for each in builtin.registry().commands for flag in each.options}
    assert [flag for flag in flags if "-" in flag[2:]] == []
