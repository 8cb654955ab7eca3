"""`ni`, `li`, `lo`, `ir` and `tree`."""

import math

import pytest


def test_a_node_shows_its_op_tensors_and_line(demo):
    data = demo.data("ni standardize/div_1")
    assert data["op"] == "div"
    assert data["inputs"] == ["standardize/sub_1:0", "standardize/std_1:0"]
    assert data["outputs"] == ["standardize/div_1:0"]
    assert data["recipients"][0] == "filters/convolution_1"
    assert (data["file"], data["line"]) == (demo.origin.file, demo.origin.line)
    assert demo.data("node_info standardize/div_1:0") == data


def test_flags_add_attributes_dumps_and_the_stack(demo, links_of):
    bare, full = demo.output("ni standardize/std_1"), demo.output("ni -adt standardize/std_1")
    for text in ("correction  = 1", "13 zero", "stored", "in train"):
        assert text in full
        assert text not in bare
    frame = links_of(demo, "ni -t standardize/std_1")["demo_model.py:53"]
    assert ">  53" not in demo.output("ps")
    assert "> 53 |" in demo.output(frame)


def test_dumps_say_where_values_come_from(demo):
    def source(line):
        return demo.data(line)["dumps"][0]["availability"]

    assert source("ni head.weight") == "stored"
    assert source("ni gradients/head/mm_1") == "by replay"
    assert source("ni head/addmm_1 --step 4") == "not kept"


def test_forward_and_backward_nodes_lead_to_each_other(demo, links_of):
    assert demo.data("ni gradients/head/mm_1")["forward"] == "head/addmm_1"
    assert "gradients/head/mm_1" in links_of(demo, "ni head/addmm_1")
    (control,) = [i for i in demo.data("li -c gradients/head/mm_1")["inputs"] if i["control"]]
    assert control["name"] == "head/addmm_1"
    assert not any(i["control"] for i in demo.data("li gradients/head/mm_1")["inputs"])
    assert "gradients/head/mm_1 (control)" in demo.output("lo -c head/addmm_1")


def reachable(node, edges, depth):
    found, level = set(), {node}
    for _ in range(depth):
        level = {other for each in level for other in edges(each)}
        found |= level
    return {each.name for each in found}


@pytest.mark.parametrize("depth", [1, 2, 3, 5, 8, 50])
def test_a_walk_reaches_exactly_what_lies_within_its_depth(healthy, depth):
    step = healthy.recording.step()
    inputs = healthy.data(f"li -r -d {depth} mean_1")["inputs"]
    expected = reachable(step.node("mean_1"), lambda n: [t.node for t in n.inputs], depth)
    assert {row["node"] for row in inputs} == expected
    recipients = healthy.data(f"lo -r -d {depth} slice_1")["recipients"]
    expected = reachable(step.node("slice_1"), lambda node: node.consumers, depth)
    assert {row["node"] for row in recipients} == expected
    assert max(row["depth"] for row in recipients) <= depth


def test_a_node_on_many_paths_is_opened_once(record_script):
    run = record_script("import torch\nx = torch.ones(2)\nfor _ in range(60): x = x * x")
    assert len(run.data("li -r -d 100 mul_60")["inputs"]) == 2 * 60
    assert run.output("li -r -d 100 mul_60").count("(repeated)") == 59


def test_the_depth_comes_from_the_setting_and_a_cut_branch_links_on(healthy, links_of):
    assert {row["depth"] for row in healthy.data("li mean_1")["inputs"]} == {1}
    healthy.shell.run("config set graph_recursion_depth 2")
    assert [row["name"] for row in healthy.data("li -r mean_1")["inputs"]] == ["pow_1:0", "max_1:0"]
    assert links_of(healthy, "li -r -t mean_1")[" ..."] == "li -r -t max_1"


def test_the_recipients_of_one_output_are_not_those_of_the_other(healthy):
    def first(name):
        return {row["name"] for row in healthy.data(f"lo {name}")["recipients"]}

    assert "pow_1" in first("max_1:0") - first("max_1:1")
    assert first("max_1") == first("max_1:0") | first("max_1:1")


def test_ir_has_slots_then_sorted_attributes(record_script):
    run = record_script("""
        import torch
        x, rows = torch.ones(2, 3), torch.tensor([1])
        y = torch.cat([x, x], dim=1).sum(1, keepdim=True, dtype=torch.float64)
        z = torch.div(x[:, rows], 2, rounding_mode="floor")
        y.sum().item()
    """)
    lines = run.data("ir")["lines"]
    assert "{Out=['cat_1:0']} = cat(inputs={tensors=['ones_1:0', 'ones_1:0']}, dim = 1)" in lines
    assert run.data("ir sum_1")["lines"] == [
        "{Out=['sum_1:0']} = sum(inputs={self=['cat_1:0']}, dim = [1], dtype = float64, "
        "keepdim = True)"
    ]
    assert "indices=[None, '" in run.data("ir index_1")["lines"][0]
    assert run.data("ir div_1")["lines"][0].endswith("other = 2, rounding_mode = floor)")
    assert lines[-1] == "local_scalar_dense(inputs={self=['sum_2:0']}, )"
    assert run.data("ir sum_1")["lines"][0] in run.output("ni sum_1")
    assert "op_callstack" not in "".join(lines)
    assert "keepdim = True, op_callstack = ['" in run.output("ir -t sum_1")
    assert f"{run.script}:4 in <module>" in run.output("ir -t sum_1")


def test_ir_of_a_scope_has_its_inner_modules_and_backward(healthy, error_of):
    text = healthy.output("ir 1")
    assert "Out=['1.linear/addmm_1:0']" in text
    assert "Out=['gradients/1.linear/mm_1:0']" in text
    assert "Out=['0" not in text
    assert "gradients" not in healthy.output("ir 1 -p forward")
    assert "Did you mean 1.linear" in error_of(healthy, "ir 1.linea")


def test_the_tree_has_each_modules_weights_and_gradient_norm(healthy):
    modules = {module["scope"]: module for module in healthy.data("tree")["modules"]}
    assert list(modules) == ["", "0", "0.linear", "1", "1.linear"]
    assert [modules[scope]["weights"] for scope in ("", "0", "0.linear")] == [40, 20, 20]
    assert modules[""]["gradient_norm"] == pytest.approx(math.sqrt(healthy.variables["norms"][-1]))
    assert modules["0"]["output"] == "0/add_1:0"
    assert healthy.output("tree").count("ok") == 5  # Masks are no fault.
    assert [m["scope"] for m in healthy.data("tree -d 1")["modules"]] == ["", "0", "1"]
    assert [m["scope"] for m in healthy.data("tree 1")["modules"]] == ["1", "1.linear"]


def test_the_tree_tells_where_a_nan_is_born_from_where_it_passes(demo, links_of):
    rows = {line.split()[1]: line for line in demo.output("tree").splitlines()[2:]}
    assert rows["standardize"].endswith("NaN born here")
    assert rows["head"].endswith("NaN in forward, backward")
    assert "NaN" not in demo.output("tree --step 9")
    listed = demo.data(links_of(demo, "tree")["head"])["tensors"]
    assert {"head.weight", "head/addmm_1:0", "gradients/head/mm_1:0"} <= {t["name"] for t in listed}
    assert all("head" in tensor["name"] for tensor in listed)


def test_a_tied_weight_has_each_name_and_counts_once(record_script):
    run = record_script("""
        import torch
        def main():
            model = torch.nn.Sequential(*[torch.nn.Linear(2, 2, bias=False) for _ in range(2)])
            model[1].weight = model[0].weight
            model(torch.ones(1, 2)).sum().backward()
        main()
    """)
    assert run.data("pt 1.weight.grad")["name"] == "0.weight.grad"
    weights = {module["scope"]: module["weights"] for module in run.data("tree")["modules"]}
    assert weights == {"": 4, "0": 4, "1": 4}


def test_buffers_are_no_weights_but_their_nan_shows_in_the_tree(record_script):
    run = record_script(
        """
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
        optimizer = torch.optim.Adam(model.parameters())
        for step in range(3):
            model[1].running_mean.div_(0 if step == 1 else 1)
            model(torch.randn(4, 2)).sum().backward()
            optimizer.step()
    """,
        keep_going=True,
    )
    modules = {module["scope"]: module for module in run.data("tree")["modules"]}
    assert {scope: each["weights"] for scope, each in modules.items()} == {"": 10, "0": 6, "1": 4}
    assert modules["1"]["first_nonfinite"]["state"] == "1.running_mean"
    assert "state" not in modules["0"]["first_nonfinite"]


def test_a_mistyped_name_gets_the_nearest(demo, error_of):
    assert "Did you mean standardize/div_1" in error_of(demo, "ni standardise/div_1")
    assert "standardize/div_1" in error_of(demo, "li div_1")
    assert "The outputs of relu_1: relu_1:0." in error_of(demo, "why relu_1:3")
    assert "NODE is missing" in error_of(demo, "lo -r")
    assert "-d: 0 is below 1" in error_of(demo, "lo -d 0 relu_1")
