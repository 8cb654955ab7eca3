"""Steps, nodes, tensors, commands and views, from Python."""

import html.parser
import io
import math

import numpy as np
import pytest

import tdbg


@pytest.fixture
def rec(demo):
    return demo.recording


def test_the_graph_can_be_walked_both_ways(rec):
    step = rec.step()
    node = step.node(rec.origin.node)
    assert (step.number, node.op, node.scope, node.phase) == (10, "div", "standardize", "forward")
    _, spread = node.inputs
    assert (spread.name, spread.dtype, spread.shape) == (
        "standardize/std_1:0",
        "float32",
        (16, 3, 1),
    )
    assert spread.summary.zero == np.count_nonzero(np.asarray(spread) == 0) == 13
    assert spread.consumers == [node]
    assert spread.node.attributes == {"dim": [-1], "keepdim": True, "correction": 1}
    assert node.consumers[0].inputs[0] == node.outputs[0] == step.tensor("standardize/div_1:0")
    assert step.node("gradients/head/mm_1").forward == step.node("head/addmm_1")
    assert str(node) == rec.run(f"ir {node.name}").data["lines"][0]
    assert [t.name for t in step.tensors] == [t["name"] for t in rec.run("lt").data["tensors"]]
    assert (rec.kept_steps, rec.step(-2).number) == (list(range(11)), 9)


def test_source_leads_to_nodes_and_back(rec):
    (node,) = rec.step().nodes_at("demo_model.py", rec.origin.line)
    assert node.name == rec.origin.node
    assert node.source == node.stack[-1]
    assert node.source.code == rec.source("demo_model.py")[node.source.line - 1].strip()
    assert node.source.code == "return centered / spread"
    assert node.source.file in rec.source_files


def test_find_takes_a_predicate_a_name_or_an_expression(rec):
    by_values = rec.find(lambda tensor: not np.isfinite(tensor.values()).all())
    assert by_values == rec.find("has_inf_or_nan") == rec.find("nan + inf > 0")
    assert by_values[0].name == rec.origin.tensor
    assert rec.find("has_inf_or_nan", step=9) == []


def test_a_search_by_values_replays_each_op_about_once(record_script, monkeypatch):
    from tdbg.frameworks.torch import replay

    run = record_script("import torch\nx = torch.ones(2)\nfor _ in range(200): x = x + 1")
    calls, run_op = [], replay.run
    monkeypatch.setattr(replay, "run", lambda *a, **k: (calls.append(1), run_op(*a, **k))[1])
    (found,) = run.recording.find(lambda tensor: tensor.values()[0] == 150)
    assert found.name == "add_149:0"
    assert 200 <= len(calls) <= 210


def test_a_step_is_a_whole_number_and_a_test_is_a_function_or_a_string(rec):
    assert type(rec.step(np.int64(3)).number) is int
    for call, wrong in [(rec.step, 4.0), (rec.tensor_names, "4"), (rec.find, None)]:
        with pytest.raises(tdbg.UsageError, match=r"whole number|a function or a string"):
            call(wrong)


def test_changing_an_array_does_not_change_the_recording(rec):
    rec.tensor("head.bias")[:] = 7
    assert 7 not in rec.tensor("head.bias")


def test_run_gives_data_and_text_and_keeps_its_step(rec, tmp_path):
    view = rec.run("steps")
    assert math.isnan(view.data["steps"][-1]["loss"])
    assert "origin, harm" in str(view)
    rec.run("goto 2")
    assert (rec.step().number, rec.run("lt").data["step"]) == (10, 2)
    assert (
        rec.tensor(rec.step(9).tensor("head.bias")).tolist() == rec.tensor("head.bias", 9).tolist()
    )
    assert "Wrote" in str(rec.run(f"lt > {tmp_path}/list"))
    for line, cause in [
        ("lz", "no command lz"),
        ("exit", "only at a prompt"),
        (" ", "no command"),
        (None, "a string"),
    ]:
        with pytest.raises(tdbg.UsageError, match=cause):
            rec.run(line)


def test_a_users_command_is_like_any_other(rec):
    def widest(step, count="1"):
        """The tensors with the largest spread."""
        finite = step.find("nonfinite == 0 and count > 1")
        return sorted(finite, key=lambda tensor: -tensor.summary.std)[: int(count)]

    rec.add_command("widest", widest, aliases=["wd"])
    rec.add_completions("wd", ["1", "5"])
    rec.add_completions("lt", lambda word: [f"{word}!"])
    rec.set_help_intro("Pump models only.")
    assert str(rec.run("wd 2")).split() == ["slice_1:0", "standardize/mean_1:0"]
    assert str(rec.run("help")).startswith("Pump models only.")
    assert "largest spread" in str(rec.run("help")) and "largest spread" in str(rec.run("help wd"))
    assert rec._shell.complete("widest ").candidates == ["1", "5"]
    assert rec._shell.complete("lt x").candidates == ["x!"]
    assert 'title="pt slice_1:0"' in rec.run("wd")._repr_html_()
    with pytest.raises(tdbg.UsageError, match="widest raised ValueError: invalid literal"):
        rec.run("wd many")
    with pytest.raises(tdbg.UsageError, match="no command widest"):
        tdbg.open(rec.path).run("widest")


def test_a_users_command_may_wrap_replace_or_be_redefined(rec):
    rec.add_command("bad", lambda step: rec.run("lt -f has_inf_or_nan"), aliases="b")
    assert rec.run("b").data == rec.run("lt -f has_inf_or_nan").data
    rec.add_command("bad", lambda step: {"step": step.number})
    assert rec.run("bad").data == {"step": 10}
    assert "b" not in rec._shell.complete("b").candidates
    rec.add_command("ls", lambda step: "mine")
    assert str(rec.run("ls")) == "mine"
    assert rec.run("list_source").data["files"]
    with pytest.raises(tdbg.UsageError, match="cannot name a command"):
        rec.add_command("two words", print)
    with pytest.raises(tdbg.UsageError, match="must be a function"):
        rec.add_tensor_filter("big", "max > 3")


def test_a_users_filter_serves_lt_and_is_offered(rec):
    rec.add_tensor_filter("saturated", lambda tensor: (tensor.values() == 4).sum() > 1000)
    rec.add_tensor_filter("broken", lambda tensor: 1 / 0)
    assert [t["name"] for t in rec.run("lt -f saturated").data["tensors"]] == ["input/tensor_1:0"]
    assert "saturated" in rec.run("ri").data["filters"]
    assert rec._shell.complete("lt -f sat").candidates == ["saturated"]
    with pytest.raises(tdbg.UsageError, match="filter broken, given input/tensor_1:0, raised Zero"):
        rec.run("lt -f broken")


def test_the_ui_opens_with_a_title_and_a_command_and_calls_back(rec, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("version\nexit\n"))
    left = []
    rec.ui(title="Pump 7", command="tree", on_exit=lambda: left.append(True))
    text = capsys.readouterr().out
    assert text.index("Pump 7") < text.index("NaN born here") < text.index("Recorded with")
    assert left == [True]


class Page(html.parser.HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, data):
        self.text += data


def test_a_notebook_shows_names_as_text_and_long_views_cut(record_script):
    rec = record_script("""
        import torch
        name = '"><img src=x onerror=alert(1)>'
        torch.nn.Sequential(__import__("collections").OrderedDict({name: torch.nn.Linear(2, 2)}))(
            sum([torch.ones(2) * n for n in range(600)])
        )
    """).recording
    page = Page(rec.run("lt -n img")._repr_html_())
    assert (page.tags, page.attributes) == ({"pre", "span"}, {"style", "title"})
    assert page.text == str(rec.run("lt -n img"))
    assert '"><img src=x onerror=alert(1)>.weight' in page.text
    everything = rec.run("lt")
    assert len(Page(everything._repr_html_()).text.splitlines()) == 1001
    assert len(repr(everything).splitlines()) == 201
    assert len(str(everything).splitlines()) > 1800
