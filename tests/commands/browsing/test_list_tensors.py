"""`lt`."""

import math

import pytest

from tdbg.commands import cells
from tdbg.ui.layout import Document
from tdbg.ui.text import Page, plain, width


def names(run, line):
    return [tensor["name"] for tensor in run.data(line)["tensors"]]


def finite(tensor):
    return tensor.summary.count - tensor.summary.nonfinite


def test_tensors_are_listed_in_the_order_they_were_made(demo):
    listed = demo.data("lt")["tensors"]
    order = [tensor["name"] for tensor in listed]
    chain = ["standardize/std_1:0", "standardize/div_1:0", "head/addmm_1:0", "head.weight.grad"]
    assert [name for name in order if name in chain] == chain
    assert len(set(order)) == len(order)
    divided = listed[order.index("standardize/div_1:0")]
    assert (divided["op"], divided["dtype"], divided["shape"]) == ("div", "float32", [16, 3, 32])
    assert divided["summary"] == demo.data("pt standardize/div_1")["summary"]
    assert demo.data("list_tensors") == demo.data("lt")


def test_filters_by_name_op_and_content_add_up(demo):
    assert names(demo, "lt -n ^head/ -t mm") == ["head/addmm_1:0"]
    assert names(demo, "lt --node_name_filter=div_1$ --op_type_filter ^div$ -fenn gradients") == [
        "standardize/div_1:0"
    ]
    assert names(demo, r"lt -n ^head\.bias$") == ["head.bias"]
    assert names(demo, "lt -f has_inf_or_nan")[0] == "standardize/div_1:0"
    assert names(demo, "lt -f has_inf_or_nan -fenn standardize")[0] == "filters/convolution_1:0"
    assert "0 of" in demo.output("lt -n nothing")


@pytest.mark.parametrize(
    ("expression", "predicate"),
    [
        ("nan>0", lambda t: t.summary.nan),
        ("'nan / count > 0.9'", lambda t: t.summary.nan == t.summary.count),
        ("'zero and not nonfinite'", lambda t: t.summary.zero and not t.summary.nonfinite),
        ("\"dtype == 'int64'\"", lambda t: t.dtype == "int64"),
        ("\"'head' in name and ndim == 1\"", lambda t: "head" in t.name and len(t.shape) == 1),
        ("'shape[2] == 32'", lambda t: t.shape[2:] == (32,)),
        ("'0.5 < std < 2 ** 0.5'", lambda t: 0.5 < t.summary.std < 2**0.5),
        ("'1 / zero < 0.1'", lambda t: t.summary.zero > 10),
        ("'norm > 9'", lambda t: math.hypot(t.summary.mean, t.summary.std) ** 2 * finite(t) > 81),
        ("'abs(min) > 3'", lambda t: abs(t.summary.min) > 3),
    ],
)
def test_an_expression_selects_what_the_same_predicate_does(demo, expression, predicate):
    expected = [tensor.name for tensor in demo.recording.find(predicate)]
    assert expected
    assert names(demo, f"lt -f {expression}") == expected


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("lt -n (", "no regular expression: missing )"),
        ("lt -n *mm", "write .* and not *"),
        ("lt -f has_nan", "Did you mean has_inf_or_nan"),
        ("lt -f 'max >'", "no expression"),
        ("lt -f 'dtype == float32'", "Put text in quotes"),
        ('lt -f "name > 3"', "failed: '>' not supported"),
        ("lt -f \"__import__('os')\"", "can call only"),
        ("lt -f name.upper", "cannot use name.upper"),
        ("lt -f 'nan & inf'", "write and, or, not"),
        ('lt -f "name * 10 ** 9"', "failed"),
        ("lt -f max > 3", "Put an expression in quotes"),
        ("lt -f negative > positive", "Put an expression in quotes"),
        ("lt -f 'min == -inf'", "inf counts elements"),
        ("lt -s sise", "Did you mean size"),
        ("lt -n", "-n needs REGEX"),
        ("lt --revers", "Did you mean --reverse"),
        ("lt head", "one argument too many"),
        ("lt --step 99", "there is no step 99"),
    ],
)
def test_bad_input_gets_its_cause_on_one_line(demo, error_of, line, cause):
    message = error_of(demo, line)
    assert cause in message
    assert "\n" not in message


def test_each_column_sorts_by_a_click_and_turns_round_by_another(demo):
    def header(line):
        return [p for p in Document(demo.shell.run(line).parts, Page(400))[2] if p.command]

    keys = {
        "tensor": lambda t: t["name"],
        "op": lambda t: t["op"],
        "dtype": lambda t: t["dtype"],
        "shape": lambda t: t["shape"],
        "NaN/Inf": lambda t: t["summary"]["nan"],
        **{k: lambda t, k=k: t["summary"][k] for k in ("min", "max", "mean")},
    }
    titles = header("lt -f 'nan < count'")
    assert {title.text for title in titles} == {*keys, "#", "size"}
    for at, title in enumerate(titles):
        once, twice = (demo.data(t.command)["tensors"] for t in (title, header(title.command)[at]))
        assert once != twice
        assert all(t["summary"]["max"] != "nan" for t in once)  # The filter stays.
        if key := keys.get(title.text):
            assert sorted([[*map(key, once)], [*map(key, twice)]]) == [
                sorted(map(key, once)),
                sorted(map(key, once), reverse=True),
            ]
    assert names(demo, "lt -s dump_size -r")[0] == "input/tensor_1:0"
    assert names(demo, "lt -s timestamp -r") == names(demo, "lt")[::-1]


@pytest.mark.parametrize("columns", [60, 80, 120, 200])
def test_a_screen_drops_columns_but_not_the_faults_or_the_sorted_one(demo, columns):
    lines = list(Document(demo.shell.run("lt -s size").parts, Page(columns)))
    assert max(map(width, lines)) <= columns
    assert "size ^" in plain(lines[2])
    assert any("416 NaN" in plain(line) for line in lines)


def test_names_that_are_cut_still_differ_by_their_layer(record_script):
    run = record_script("""
        import torch
        layers = torch.nn.Sequential(*[torch.nn.LayerNorm(2) for _ in range(3)])
        inner = torch.nn.Sequential()
        inner.add_module("a_rather_long_name_for_the_layers_of_this_encoder", layers)
        inner(torch.ones(2, 2))
    """)
    rows = [plain(line) for line in Document(run.shell.run("lt -t norm").parts, Page(80))][3:]
    names = [next(word for word in row.split() if "…" in word) for row in rows]
    assert len(set(names)) == len(names) == 9


def test_a_mask_is_not_shown_as_a_fault(healthy):
    lines = Document(healthy.shell.run("lt -f has_inf_or_nan").parts, Page(200))
    styles = {phrase.style for line in lines for phrase in line}
    assert "warn" in styles
    assert "bad" not in styles


def test_only_the_rows_in_sight_are_made(record_script, monkeypatch):
    run = record_script("import torch\nx = torch.ones(2)\nfor _ in range(3000): x = x * 1")
    made, link = [], cells.tensor_link
    monkeypatch.setattr(cells, "tensor_link", lambda *given: (made.append(1), link(*given))[1])
    document = Document(run.shell.run("lt").parts, Page(80))
    assert len(document) > 3000
    assert "mul_2000:0" in plain(document[2003])
    assert len(made) == 1


def test_what_light_mode_has_not_read_does_not_pass_for_finite(record_script):
    source = """
        import torch
        model = torch.nn.Linear(2, 30)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for step in range(8):
            model(torch.randn(30, 2)).tanh().mean().backward()
            optimizer.step()
    """
    run = record_script(source, light=True, silence="all")
    for line in ("lt -f has_inf_or_nan", "tree", "ri"):
        assert "had no summary made" in run.output(f"{line} --step 5")
        assert "had no summary made" not in run.output(f"{line} --step 0")
