"""The pages that list things: tensors with the node tree, source, and ops."""

import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tdbg.ui.shell import Shell

PROGRAM = """\
import torch
torch.manual_seed(0)

class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm = torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4)

    def forward(self, x):
        scores = self.norm(self.linear(x))  # <img src=x onerror=alert(1)>
        return scores.masked_fill(torch.eye(4, dtype=torch.bool), float("-inf")).softmax(-1)

model = torch.nn.Sequential()
model.add_module("<b>first", Block())
model.add_module("second", Block())
model[0].add_module("spare", torch.nn.Linear(1, 1))
optimizer, x = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9), torch.randn(4, 4)
for step in range(6):
    out = model(x)
    for _ in range(400):
        out = out * 1.0
    optimizer.zero_grad()
    (out[:, :1] - x[:, 0]).square().mean().backward()
    optimizer.step()
"""
SCORES, REPEATED = 10, 21  # lines


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    folder = tmp_path_factory.mktemp("browse")
    (folder / "<i>train.py").write_text(PROGRAM)
    watch = ["--watch", "weight_too_large max_gt=0.9 scope=second"]
    command = [sys.executable, "-m", "tdbg", "run", "--out", "rec", *watch, "<i>train.py"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    (folder / "<i>train.py").write_text("It was edited after the run.")
    return folder / "rec"


@pytest.fixture(scope="module")
def server(serve_for_module, recording):
    return serve_for_module(recording)


def listed(page):
    return page.get_by_role("group", name="Tensors").locator("[data-main]")


def tree(page):
    return page.get_by_role("group", name="Node tree")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def names_at_the_prompt(recording, line):
    return [tensor["name"] for tensor in Shell(recording).run(line).data["tensors"]]


def test_the_tree_and_the_list_mark_the_origin(visit, demo_server):
    page = visit(demo_server, "#/tensors")
    expect(tree(page).locator(".row", has_text="standardize")).to_contain_text("NaN born here")
    expect(tree(page).locator(".row", has_text="div_1:0")).to_contain_text("origin")
    button(page, "NaN or Inf").click()
    first = page.locator(".row.tensors-row").first
    expect(first).to_contain_text(
        re.compile(r"standardize/div_1:0.*origin.*416 NaN.*\[16, 3, 32\]")
    )
    page.keyboard.press("[")
    expect(page.get_by_text("No tensor here passes these filters.")).to_be_visible()


def test_kinds_are_those_of_watchpoints(visit, server):
    page = visit(server, "#/tensors?scope=second")
    weights = [f"second.{part}.{own}" for part in ("linear", "norm") for own in ("weight", "bias")]
    button(page, "Weights").click()
    expect(listed(page)).to_have_text(weights)
    button(page, "Gradients").click()
    expect(listed(page)).to_have_text([re.compile(r"^second\..*\.grad$")] * 4)
    button(page, "Activations").click()
    expect(listed(page)).to_have_text(["second/softmax_1:0"])
    button(page, "NaN or Inf").click()
    expect(page.locator(".row.tensors-row")).to_contain_text(["4 -Inf mask"])
    button(page, "Hits").click()
    expect(listed(page)).to_have_text(["second.norm.weight"])
    expect(page.locator(".row.tensors-row .named .badge")).to_have_text("WL")
    page.go_back()
    expect(button(page, "NaN or Inf")).to_have_attribute("aria-pressed", "true")
    expect(listed(page)).to_have_text(["second/masked_fill_1:0"])


def test_search_phase_filter_and_order_agree_with_the_prompt(visit, server, recording):
    page = visit(server, "#/tensors")
    page.keyboard.press("/")
    page.keyboard.type("<B>FIRST.linear")
    page.get_by_label("Phase").select_option("backward")
    page.get_by_label("Filter expression").fill("ndim == 2")
    page.keyboard.press("Enter")
    line = """lt -n '<b>first.linear' -f "ndim == 2 and phase == 'backward'" """
    expect(listed(page)).to_have_text(names_at_the_prompt(recording, line))
    button(page, "Sort by Max").click()
    expect(listed(page)).to_have_text(names_at_the_prompt(recording, f"{line} -s max -r"))
    expect(button(page, "Sort by Max")).to_be_focused()
    page.keyboard.press("Enter")
    rising = names_at_the_prompt(recording, f"{line} -s max")
    expect(listed(page)).to_have_text(rising)
    page.reload()
    expect(listed(page)).to_have_text(rising)
    expect(button(tree(page), "second")).to_have_count(0)
    expect(page.locator("main b")).to_have_count(0)


def test_the_tree_is_walked_by_keyboard(visit, server):
    page = visit(server, "#/tensors?kind=weight&open=second")
    expect(tree(page).locator("[data-main]")).to_have_text(
        ["Whole step", "<b>first", "linear", "norm", "spare", "second"]
    )
    tree(page).focus()
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "Enter", "ArrowRight"):
        page.keyboard.press(key)
    expect(listed(page)).to_have_text(["<b>first.linear.weight", "<b>first.linear.bias"])
    expect(tree(page).get_by_role("link")).to_have_text(["weight", "bias"])
    page.keyboard.press("ArrowLeft")
    expect(tree(page).get_by_role("link")).to_have_count(0)
    button(page, "Open <b>first.linear").click()
    expect(tree(page).get_by_role("link")).to_have_count(2)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(r"#/tensor\?name=%3Cb%3Efirst.linear.weight$"))


def test_a_long_list_draws_what_is_in_sight_and_back_returns_to_the_row(visit, server, recording):
    page, names = visit(server, "#/tensors"), names_at_the_prompt(recording, "lt")
    assert len(names) > 800 and listed(page).count() < 60
    page.get_by_role("group", name="Tensors").press("End")
    last = listed(page).filter(has_text=names[-1])
    last.click()
    expect(page).to_have_url(re.compile(r"#/tensor\?name="))
    page.go_back()
    expect(last).to_be_in_viewport()


def test_bad_input_gets_a_message_in_place(visit, server):
    page = visit(server, "#/diff")
    for place, message in [
        ("tensors?filter=maxx>1", "no tensor filter or field maxx"),
        ("tensors?filter=open('f')", "filter can call only"),
        ("tensors?scope=secnd", "no module 'secnd'. Did you mean second"),
        ("tensors?kind=<u>", "no kind '<u>'"),
        ("tensors?sort=colour", "no column 'colour'"),
        ("tensors?step=99", "no step 99"),
        ("watchpoints?watchpoint=9", "no watchpoint 9"),
        ("watchpoints?outcome=<u>", "not '<u>'"),
        ("ops?scope=secnd", "no module or node 'secnd'"),
        ("ops?phase=late", "not 'late'"),
        ("source?file=/etc/passwd", "no source file '/etc/passwd'"),
        ("source?file=<i>train.py&line=99", "no line 99: it has 24"),
        ("source?file=<i>train.py&line=10&node=none", "no node 'none'"),
    ]:
        page.goto(f"{server.url}#/{place}")
        expect(page.get_by_role("alert").last).to_contain_text(message)


def test_source_opens_at_the_origin_with_its_stack(visit, demo_server):
    page = visit(demo_server, "#/source")
    expect(page.locator(".source-line[aria-current]")).to_contain_text("return centered / spread")
    expect(page.locator(".source-line[aria-current] .is-keyword")).to_have_text("return")
    expect(page.locator(".source-remark")).to_contain_text(
        ["The 0 comes from here", "NaN born here in step 10: 0 / 0"]
    )
    stack = page.locator(".source-stack")
    expect(stack.get_by_role("link", name="module.py")).to_have_count(0)
    stack.get_by_text("library frames").first.click()
    stack.get_by_role("link", name="module.py").first.click()
    expect(page.locator(".source-file h2")).to_have_text("torch/nn/modules/module.py")
    expect(page.locator(".source-line[aria-current]")).to_be_in_viewport()
    expect(stack.locator("h2")).to_have_text("standardize/div_1")
    page.go_back()
    expect(page.locator(".source-file h2")).to_have_text("demo_model.py")


def test_a_line_has_the_ops_that_the_prompt_gives_it(visit, server, recording):
    page = visit(server, "#/source")
    expect(page.locator(".source-file header")).to_contain_text("it has changed since")
    expect(page.locator(".source-remark")).to_contain_text(["broadcast_in_loss"])
    page.locator(".source-code").get_by_text("out = out *").click()
    expect(page.locator(".source-made header")).to_contain_text(f"Line {REPEATED}800 ops")
    page.locator(".source-code").get_by_text("<img src=x").click()
    nodes = Shell(recording).run("ps").data["lines"][SCORES - 1]["nodes"]
    expect(page.locator(".source-made header")).to_have_text(f"Line {SCORES}{len(nodes)} ops")
    ops = page.get_by_role("group", name="Ops of the line")
    expect(ops.get_by_role("button").first).to_have_text(nodes[0])
    ops.press("End")
    button(ops, nodes[-1]).click()
    expect(page.locator(".source-stack h3").last).to_contain_text("Stack of its forward op")
    page.reload()
    expect(page.locator(".source-stack h2")).to_have_text(nodes[-1])
    page.locator(".source-code").press("ArrowDown")
    expect(page.locator(".source-made h2")).to_have_text(f"Line {SCORES + 1}")
    page.keyboard.press("ArrowDown")
    expect(page.locator(".source-made h2")).to_have_text("Within the calls of line 19")
    expect(page.locator("main img, main i")).to_have_count(0)


def test_places_are_searched_and_files_are_chosen(visit, server):
    page = visit(server, "#/source")
    places = page.get_by_role("group", name="Lines with ops")
    page.keyboard.press("/")
    page.keyboard.type("RETURN F.linear(")
    expect(places.get_by_role("link")).to_contain_text(["linear.py"])
    expect(places.get_by_role("link")).to_have_count(1)
    for key in ("Tab", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".source-stack h2")).to_contain_text("<b>first.linear/")
    page.get_by_role("navigation", name="Files").get_by_role("link", name="<i>train.py").click()
    expect(page.locator(".source-file h2")).to_have_text("<i>train.py")
    page.get_by_label("Search lines with ops").fill("nowhere")
    expect(page.get_by_text("No line with ops matches that.")).to_be_visible()


def test_ops_are_those_of_ir_and_lead_to_their_source(visit, server, recording):
    page, code = visit(server, "#/ops?scope=<b>first.spare"), ".ops-row .ops-code"
    expect(page.get_by_text("There are no such ops.")).to_be_visible()
    button(tree(page), "<b>first").click()
    expect(tree(page).locator("[aria-current], .marked")).to_contain_text("<b>first")
    page.get_by_label("Phase").select_option("forward")
    lines = [*Shell(recording).run("ir -p forward '<b>first'").data["lines"]]
    expect(page.locator(code)).to_have_text(lines)
    page.get_by_label("Search by op or tensor").fill("addmm")
    expect(page.locator(code)).to_have_text([line for line in lines if "addmm" in line])
    weight = page.locator(code).get_by_role("link", name="<b>first.linear.bias")
    expect(weight).to_have_attribute("href", "#/tensor?name=%3Cb%3Efirst.linear.bias")
    page.get_by_role("link", name=f"<i>train.py:{SCORES}").first.click()
    expect(page.locator(".source-stack h2")).to_have_text("<b>first.linear/addmm_1")
    page.get_by_role("link", name="Op text").click()
    expect(page.locator(".ops-row.marked")).to_contain_text("= addmm(")


def test_the_chosen_op_is_shown_whole(visit, demo_server):
    page = visit(demo_server, "#/ops")
    chosen = page.get_by_role("region", name="Chosen op")
    expect(chosen).to_contain_text(re.compile(r"standardize/div_1.*origin.*= div\("))
    page.get_by_role("group", name="Ops").focus()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowDown")
    expect(chosen.locator("h3")).to_have_text("filters/convolution_1")
    expect(chosen.locator("p")).to_have_text(page.locator(".marked .ops-code").inner_text())
    expect(chosen.get_by_role("link", name="filters.bias")).to_be_in_viewport()
    chosen.get_by_role("link", name="Source and stack").click()
    expect(page.locator(".source-line[aria-current]")).to_contain_text("self.filters(")
    page.locator(".source-stack").get_by_role("link", name="Graph").click()
    expect(page).to_have_url(re.compile(r"#/graph\?node=filters/convolution_1"))


def test_every_column_sorts_as_the_prompt_does(visit, server, recording):
    page = visit(server, "#/tensors?search=second/")
    page.set_viewport_size({"width": 1920, "height": 1080})
    orders = {"Tensor": "tensor_name", "NaN, Inf": "nonfinite -r", "Op": "op_type"}
    orders |= {"Type": "dtype", "Shape": "shape", "Size": "dump_size -r", "Min": "min"}
    orders |= {"Mean": "mean -r", "order": "timestamp"}
    shell = Shell(recording)
    for title, order in orders.items():
        button(page, f"Sort by {title}").click()
        expect(button(page, f"Sort by {title}")).to_have_attribute("aria-pressed", "true")
        found = shell.run(f"lt -n second/ -s {order}").data["tensors"]
        expect(listed(page)).to_have_text([tensor["name"] for tensor in found])
    link = page.get_by_role("link", name="softmax", exact=True)
    expect(link).to_have_attribute("href", "#/graph?node=second/softmax_1")
    button(tree(page), "second").click()
    page.get_by_role("link", name="Its ops").click()
    expect(page.locator(".ops-list h2")).to_have_text("second")


def test_lists_stay_where_they_are_when_the_page_is_shown_anew(visit, serve, recording):
    server = serve(recording)
    page, other = visit(server, "#/tensors?open=second.norm"), visit(server, "#/watchpoints")
    last = listed(page).filter(has_text=names_at_the_prompt(recording, "lt")[-1])
    page.get_by_role("group", name="Tensors").press("End")
    expect(last).to_be_in_viewport()
    other.get_by_label("Command", exact=True).fill("watch count > 0")
    other.keyboard.press("Enter")
    expect(tree(page).locator(".badge", has_text="#2").first).to_be_visible()
    expect(page.locator(".page")).to_have_count(1)
    expect(last).to_be_in_viewport()
    button(page, "Hits").click()
    expect(page.get_by_text("More hit than a watchpoint lists")).to_be_visible()
