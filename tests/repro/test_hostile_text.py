"""Text from a recording never becomes code."""

import ast
import io
import json
import tokenize

import pytest

from tdbg.errors import UsageError
from tdbg.recording import segment

_FAULT = """
    scaled = F.gelu(x, approximate="tanh") * 7.25
    y = scaled.log()
"""
_TEXTS = [
    "\nINJECTED()\n",
    "\rINJECTED()\r",
    "\f\x0b\x85\u2028INJECTED()",
    "\"\"\"'''; INJECTED() \\",
    '"]; INJECTED(); data["',
    "coding: utf-7 +AAo-INJECTED()",
    "\0\ud800{INJECTED()}",
]


def inside_json(text):
    return json.dumps(text)[1:-1]


def assert_harmless(shown):
    """At most, the text has become a part of a variable's name."""
    source = shown.text.encode()
    assert tokenize.detect_encoding(io.BytesIO(source).readline)[0] == "utf-8"
    calls = [ast.unparse(n.func) for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Call)]
    assert not [call for call in calls if call.endswith("INJECTED")]
    assert all(line.isprintable() for line in shown.text.split("\n"))


@pytest.mark.parametrize("text", _TEXTS, ids=ascii)
def test_names_paths_and_source_lines_stay_in_comments(text, train, forge, reproduce):
    setup = "data[19] = 0\nmodel.register_buffer('gain_of_x', torch.rand(8, 4))"
    run = train("y = (x * model.gain_of_x).log()  # a remark", setup)
    for old in ("gain_of_x", "program0.py", "a remark"):
        forge(run, old, inside_json(text))
    forge(run, '"value":"-Inf"', f'"value":"{inside_json(text)}"')
    shown = reproduce(run)
    assert not shown.shortfall
    assert "INJECTED" in shown.header
    assert_harmless(shown)


def test_the_programs_names_do_not_hide_the_scripts_own(train, reproduce):
    body = """
        print = x * 2
        Path = print + x
        device = Path * print
        y = device.log()
    """
    shown = reproduce(train(body, "data[19] = 0"))
    assert "device_[3, 0] = 0.0" in shown.output


def test_the_op_that_is_forged_below_is_in_an_honest_script(train, reproduce):
    assert 'F.gelu(x, approximate="tanh")' in reproduce(train(_FAULT, "data[19] = 0")).code


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("aten::gelu.default", "aten::gelu.default(INJECTED())"),
        ("aten::gelu.default", "aten::from_file.default"),
        ("aten::gelu.default", "aten::__class__.mro"),
        ("aten::gelu.default", "prims::abs.default"),
        ('"approximate"', '"approximate=INJECTED(), other"'),
        ('"tanh"', '"tanh\\", INJECTED(), \\""'),
        ('"tanh"', '"$dtype:load"'),
        ('"tanh"', '{"INJECTED()":1}'),
    ],
)
def test_a_forged_op_is_left_out(old, new, train, forge, reproduce):
    run = train(_FAULT, "data[19] = 0")
    forge(run, old, new)
    shown = reproduce(run)
    assert not shown.shortfall
    assert "gelu(" not in shown.code and "aten" not in shown.code
    assert_harmless(shown)


def test_a_forged_origin_is_not_run(train, forge, reproduce):
    run = train(_FAULT, "data[19] = 0")
    forge(run, "aten::log.default", "aten::_print.default")
    shown = reproduce(run)
    assert "log is not a pure tensor op, and is not inside" in shown.header
    assert "_print" not in shown.text


def test_a_forged_framework_is_not_imported(train, reproduce):
    run = train(_FAULT, "data[19] = 0")
    (path,) = run.folder.glob("parts/*/status.seg")
    segment.write(path, segment.read(path).header | {"framework": "torch.repro"})
    with pytest.raises(UsageError, match="cannot write a reproduction for"):
        reproduce(run)
