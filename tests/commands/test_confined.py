"""A confined cursor, as the web page's is, runs no Python and touches no file."""

import re

import numpy as np
import pytest

from tdbg.commands import builtin, settings
from tdbg.commands.command import Argument, command
from tdbg.commands.confined import patterns, vetted, vocabulary
from tdbg.commands.cursor import Cursor
from tdbg.commands.registry import Registry
from tdbg.commands.values import expressions
from tdbg.commands.views import View
from tdbg.errors import UsageError
from tdbg.ui.shell import Shell

X, W = "`standardize/div_1:0`", "`head.weight`"


@pytest.fixture
def page(demo, tmp_path, monkeypatch):
    """Its working folder is empty, and must stay so."""
    shell = Shell(demo.shell.cursor.job.path.absolute())
    shell.cursor.is_confined = True
    (folder := tmp_path / "work").mkdir()
    monkeypatch.chdir(folder)
    yield shell
    assert not list(folder.iterdir())


def refusal(shell, line):
    with pytest.raises(UsageError) as raised:
        shell.execute(line)
    return str(raised.value)


@pytest.mark.parametrize(
    "text",
    [
        f"{W} - `head.weight@9` * 2 ** -3 + 1e-5",
        f"np.where(np.isnan({X}), 0, {X}).clip(-1, 1).mean(axis=(0, 2), keepdims=True)",
        f"np.nan_to_num({X}, nan=1, posinf=0)[..., None, ::2][1:3, -1]",
        f"{X}[~np.isfinite({X}) | ({X} > 1)].size / {X}.size",
        f"{W}[[0, 1], [2, 0]] @ np.ones(2, np.float16)",
        f"np.argwhere({X} != {X})[:5].T.tolist()",
        f"np.unravel_index(abs({W}).argmax(), {W}.shape)",
        f"np.linalg.norm({W}, 'fro'), np.linalg.norm({W}, ord=2), np.linalg.svd({W})[1]",
        f"{W}.astype('float16').view(np.uint16) >> 10 & 31",
        f"np.zeros_like({W}) + np.full({W}.shape, np.finfo({W}.dtype).eps)",
        f"np.percentile({W}, [1, 99], axis=1), np.histogram({W}, bins=4)",
        f"np.concatenate([{W}, {W}.reshape(*{W}.shape)], axis=1).std(ddof=1).item()",
        f"0 < {W}.max() < 10 and len({W}) in (2, 3) and {W}.dtype == 'float32'",
        f"round(float({W}.sum()), 2) if {W}.shape[:1] + (1,) == (2, 1) else max(1, 2)",
        f"np.take_along_axis({W}, {W}.argsort(-1), -1)[range(2)] * 10 ** 30",
        "np.tril(np.outer(np.arange(1, 4), np.linspace(0, 1, 3))) - np.eye(3), [0] * 3",
    ],
)
def test_usual_expressions_give_what_python_gives(page, demo, text):
    own, free = (expressions.evaluate(s.cursor, text).result for s in (page, demo.shell))
    np.testing.assert_equal(own, free)
    assert type(own) is type(free)


def test_every_listed_method_exists():
    assert [name for name in vocabulary.METHODS if not hasattr(np.ndarray, name)] == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os')", "cannot use __import__"),
        ("open('made', 'w')", "cannot use open"),
        (f"np.save('made', {W})", "cannot use np.save"),
        ("np.load('made')", "cannot use np.load"),
        (f"{W}.tofile('made')", "the method .tofile"),
        (f"{W}.ctypes", "the attribute .ctypes"),
        ("().__class__", "the attribute .__class__"),
        ("np.float32.__base__", "cannot use np.float32.__base__"),
        ("'{0}'.format(1)", "the method .format"),
        ("np", "cannot use np."),
        ("np.sum", "can only be called"),
        (f"{W}.sum", "can only be called"),
        (f"np.maen({W})", "Did you mean np.mean"),
        (f"{W}.abs()", "Write np.abs(...)"),
        ("head.weight", "goes in backticks"),
        ("(lambda: 1)()", "a call of anything but"),
        ("[x for x in (1, 2)]", "a loop"),
        (f"np.abs({W}, out={W})", "does not take those arguments"),
        ("np.zeros(3, 'O')", "a type of number"),
        ("np.zeros(3, (float, 10**9))", "a type of number"),
        ("np.power([10**18, None], 10**18)", "only numbers and arrays"),
        ("np.where(True, None, 1)", "does not hold numbers"),
        ("'%999999999d' % 1", "only numbers and arrays"),
        ("9 ** 9 ** 9", "larger than any float"),
        ("1 << 10**12", "larger than any float"),
        ("[[0] * 5000] * 5000", "10,000 items at most"),
        ("np.zeros(10**6).tolist()", "10,000 items at most"),
        ("round(1, -10**9)", "too large"),
        ("np.zeros((10**6, 10**6))", "too large"),
        ("np.zeros((10**12, 0)).sum(1)", "too large"),
        ("np.zeros(0).reshape(10**12, 0).sum(1)", "too large"),
        ("np.arange(0, 1, 1e-12)", "too large"),
        ("np.ones((10**6, 1)) + np.ones(10**6)", "too large"),
        ("np.ones((10**6, 1)) < np.ones(10**6)", "too large"),
        ("np.ones((10**6, 1)) @ np.ones((1, 10**6))", "too large"),
        ("np.ones((1, 10**6))[np.zeros(10**6, int)]", "too large"),
        ("np.linalg.inv(np.zeros((4000, 4000), bool))", "too large"),
        ("np.random.randn(10**6, 10**6)", "too large"),
        (f"np.tile({W}, 10**12)", "too large"),
        ("np.zeros(2 * 10**7, bool)" + ".T" * 30, "too many large arrays"),
        ("1 + " * 1500 + "1", "RecursionError"),
        (f"{W}[99]", "IndexError"),
    ],
)
def test_an_expression_is_refused_with_its_reason(page, text, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        expressions.evaluate(page.cursor, text)


@pytest.mark.parametrize("start", ["eval", "inject head.bias", "whatif head.bias"])
def test_each_command_that_takes_an_expression_is_restricted(page, start):
    assert "cannot use open" in refusal(page, f"{start} open('made', 'w')")
    assert page.execute(f"{start} np.zeros_like(`head.bias`)").parts


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("lt > made.txt", "cannot write a file"),
        ("goto 9 >>made.txt", "cannot write a file"),
        ("pt head.weight -w made", "Download the values"),
        ("pf -wmade", "Download the values"),
        ("eval 1 --write_path=made", "Download the values"),
        ("compare head.weight -s -w made", "Download the values"),
        ("watch rules.toml", "cannot read a watch file"),
        ("mouse off", "not for the web page"),
        ("/( +)+!", "takes too long"),
        ("lt -n (.*)*!", "takes too long"),
        ("lt -f \"'%999999999d' % 1 == name\"", "the filter"),
        ("lt -f name.__class__", "a filter cannot use"),
        ("lt -f " + "-" * 7000 + "nan", "is no expression"),
        ("pt " + "x" * 8000, "8,000 characters at most"),
    ],
    ids=lambda text: text[:30],
)
def test_a_line_is_refused_with_what_to_do(page, line, message, monkeypatch):
    monkeypatch.setattr(patterns, "_SECONDS", 0.5)
    assert message in refusal(page, line)
    assert page.step == 10


def test_patterns_and_filters_that_finish_work(page, demo):
    line = r"lt -n ^(\w+\.)*(weight|bias)$ -f 'count % 2 == 0'"
    assert list(page.execute(line).data["tensors"]) == list(demo.shell.run(line).data["tensors"])
    assert page.execute(line).data["tensors"]


def test_a_watch_file_of_any_name_is_not_read(page, demo, tmp_path):
    (rules := tmp_path / "rules").write_text('[[watch]]\ncondition = "tensor_overflow"')
    assert demo.shell.run(f"watch {rules}").data["added"]
    assert "no condition or expression" in refusal(page, f"watch {rules}")
    assert page.execute("watch tensor_overflow").data["added"]


def test_paths_are_not_completed(page, demo, tmp_path):
    (tmp_path / "rules.toml").touch()
    for start in ("lt > ", "pt head.bias -w ", "watch "):
        assert demo.shell.complete(f"{start}{tmp_path}/r").candidates
        assert not page.complete(f"{start}{tmp_path}/r").candidates
    assert "-w" not in page.complete("pt -").candidates
    assert page.complete("pt head.b").candidates


def test_a_setting_holds_but_is_not_saved(page):
    assert page.execute("config set precision 3").data["settings"]["precision"] == 3
    assert not settings.path().exists()


def test_help_names_the_keys_of_the_page(page):
    text = "".join(phrase.text for phrase in page.execute("help").parts[-1].text)
    assert "[ and ] the step" in text
    assert "F1" not in text


def test_each_command_and_argument_is_allowed_or_has_its_advice():
    for each in builtin.registry().commands:
        if each.name not in vetted.INSTEAD:
            keys = {argument.key for argument in each.arguments} - vetted.INSTEAD.keys()
            assert set(vetted.ALLOWED[each.name].split()) == keys, each.name


def test_what_nobody_has_vetted_is_refused(page):
    called = []

    def handler(cursor, **values):
        called.append(values)
        return View({})

    added = [Argument("--save", help=""), Argument("--to", value="F", parse=called.append, help="")]
    made = [
        command("export", group="")(handler),
        command("steps", group="", arguments=added)(handler),
    ]
    shell = Shell(Cursor(page.cursor.job.path, Registry(made, {})))
    shell.cursor.is_confined = True
    shell.cursor.registry.add(command("report", group="")(handler))
    for line in ("export", "steps --save", "steps --to made", "report"):
        assert "is not for the web page" in refusal(shell, line)
    assert not called
    shell.execute("steps")
    assert called == [{"save": False, "to": None}]
