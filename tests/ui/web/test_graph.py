"""The graph of a step, control by control."""

import re
from urllib.parse import parse_qs, quote, urlsplit

import pytest
from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)>"
PROGRAM = f"""
import torch
from torch import nn

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        return x + self.fc(x).sin()

torch.manual_seed(0)
model = nn.Sequential()
model.add_module("blocks", nn.Sequential(Block(), Block()))
model.add_module({MARKUP!r}, Block())
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
for step in range(2):
    left, right = model(torch.rand(2, 4)).chunk(2, dim=1)
    x = left * right
    large = x + 1000
    for _ in range(400):
        x = x.cos()
    wide = torch.stack([large.neg() for _ in range(110)])
    optimizer.zero_grad()
    (x.sum() + wide.detach().mean().sign()).backward()
    optimizer.step()
"""
ORIGIN = "standardize/div_1"


@pytest.fixture(scope="module")
def server(serve_for_module, record_for_module):
    """A healthy run, in which a watchpoint hits add_1:0 alone."""
    return serve_for_module(record_for_module(PROGRAM, watch=["tensor_too_large max_gt=900"]))


def box(page, name):
    return page.locator(f'.graph .shape[data-name="{name}"]')


def head(page, name):
    """Where to press a box: an open one has others in its middle."""
    return {"selector": f'.graph .shape[data-name="{name}"]', "position": {"x": 16, "y": 12}}


def canvas(page):
    return page.locator(".graph .viewport > svg")


def details(page):
    return page.locator(".graph-panel")


def selected(page):
    return page.locator('.graph .shape[aria-selected="true"]')


def button(page, name):
    return page.locator(".graph").get_by_role("button", name=name, exact=True)


def parameters(page):
    place = urlsplit(page.evaluate("location.hash")[1:])
    return {key: value for key, (value,) in parse_qs(place.query).items()}


def expect_selection(page, name, title=None):
    expect(selected(page)).to_have_attribute("data-name", name)
    expect(details(page).get_by_role("heading", level=2)).to_have_text(title or name)
    expect(selected(page)).to_be_in_viewport()


def view(page):
    """The drawing's x, y and scale."""
    transform = page.locator(".graph .scene").get_attribute("transform")
    return [float(number) for number in re.findall(r"-?[\d.]+(?:e-?\d+)?", transform)]


def moved(page, action):
    scene = page.locator(".graph .scene")
    before = scene.get_attribute("transform")
    action()
    expect(scene).not_to_have_attribute("transform", before)
    return view(page)


def drag(page, right, down):
    frame = canvas(page).bounding_box()
    page.mouse.move(x := frame["x"] + 40, y := frame["y"] + 40)
    page.mouse.down()
    page.mouse.move(x + right, y + down, steps=3)
    page.mouse.up()


def test_a_faulty_step_opens_with_its_harm_path_marked_and_listed(visit, demo_server, demo):
    page = visit(demo_server, "#/graph")
    expect(box(page, ORIGIN)).to_have_attribute("aria-label", f"{ORIGIN}, origin, NaN")
    expect(box(page, ORIGIN)).to_be_in_viewport(ratio=1)
    listed = details(page).locator(".graph-path a").all_text_contents()
    marked = page.locator(".shape.harm").evaluate_all("all => all.map((s) => s.dataset.name)")
    assert marked == listed
    assert (listed[0], listed[-1]) == (demo.origin.node, "nll_loss_forward_1")
    expect(page.locator(".edge.harm")).to_have_count(len(listed) - 1)
    expect(box(page, "backward")).to_have_attribute("aria-label", "backward, folded, NaN")
    expect(box(page, "standardize/std_1")).not_to_have_class(re.compile("harm|nonfinite"))
    expect(page.get_by_role("list", name="Legend")).to_contain_text("harm path")


def test_the_harm_path_can_be_walked_with_enter(visit, demo_server):
    page = visit(demo_server, "#/graph")
    details(page).get_by_role("link", name=ORIGIN).click()
    expect_selection(page, ORIGIN)
    expect(details(page)).to_contain_text("0 / 0 is NaN")
    expect(details(page)).to_contain_text("return centered / spread")
    expect(button(page, "Previous")).to_be_disabled()
    button(page, "Next").press("Enter")
    expect_selection(page, "filters/convolution_1")
    page.keyboard.press("Enter")
    expect_selection(page, "relu_1")
    expect(details(page)).to_contain_text("Harm path, 3 of")
    button(page, "Previous").click()
    expect_selection(page, "filters/convolution_1")


def test_folding_all_keeps_the_origin_marked_and_the_path_comes_back(visit, demo_server):
    page = visit(demo_server, "#/graph")
    button(page, "Fold all").click()
    expect(page.locator(".graph .shape")).to_have_count(3)
    page.click(**head(page, "forward"))
    expect(selected(page)).to_have_attribute("aria-label", "forward, folded, origin, NaN")
    expect(details(page)).to_contain_text(f"first in {ORIGIN}")
    button(page, "Show the harm path").click()
    expect(box(page, ORIGIN)).to_be_in_viewport()
    expect(selected(page)).to_have_count(0)


def test_an_earlier_step_keeps_the_selection_and_leads_to_the_origin(visit, demo_server):
    page = visit(demo_server, "#/graph?node=relu_1")
    page.keyboard.press("[")
    expect(selected(page)).to_have_attribute("aria-label", "relu_1")
    expect(page.locator(".shape.nonfinite, .shape.harm")).to_have_count(0)
    expect_selection(page, "relu_1")
    canvas(page).press("Escape")
    expect(details(page)).to_contain_text("NaN was born in step 10")
    details(page).get_by_role("link", name=ORIGIN).click()
    expect(selected(page)).to_have_attribute("aria-label", f"{ORIGIN}, origin, NaN")


def test_a_module_unfolds_and_folds_and_back_undoes_that(visit, server):
    page = visit(server, "#/graph?group=forward/blocks")
    inner = box(page, "forward/blocks.0")
    expect(inner).to_have_count(0)
    page.dblclick(**head(page, "forward/blocks"))
    expect(inner).to_be_in_viewport()
    page.dblclick(**head(page, "forward/blocks.0"))
    expect(box(page, "blocks.0/sin_1")).to_be_in_viewport()
    button(page, "Fold").click()
    expect(box(page, "blocks.0/sin_1")).to_have_count(0)
    page.go_back()
    expect(box(page, "blocks.0/sin_1")).to_be_in_viewport()
    page.go_forward()
    expect(box(page, "blocks.0/sin_1")).to_have_count(0)
    button(page, "Unfold").click()
    expect(box(page, "blocks.0/sin_1")).to_be_in_viewport()
    page.dblclick(**head(page, "forward/blocks"))
    expect(inner).to_have_count(0)
    button(page, "Fold all").click()
    expect(box(page, "forward/blocks")).to_have_count(0)
    button(page, "Show the model").click()
    expect(box(page, "forward/blocks")).to_be_visible()


def test_the_backward_pass_has_the_modules_of_the_forward_pass(visit, server):
    page = visit(server, "#/graph?node=blocks.1.fc/addmm_1")
    details(page).get_by_role("link", name="gradients/blocks.1.fc/mm_1").first.click()
    expect_selection(page, "gradients/blocks.1.fc/mm_1")
    expect(box(page, "backward/blocks.0")).to_have_class(re.compile("folded"))
    expect(page.locator('.shape[data-name^="backward/"][data-name*="@"]')).to_have_count(0)
    details(page).locator("section", has_text="Differentiates").get_by_role("link").click()
    expect_selection(page, "blocks.1.fc/addmm_1")


def test_a_node_shows_its_tensors_and_lights_its_edges(visit, server):
    page = visit(server, "#/graph?node=blocks.0/sin_1")
    box(page, "blocks.0/add_1").click()
    expect_selection(page, "blocks.0/add_1")
    assert parameters(page)["node"] == "blocks.0/add_1"
    expect(page.locator(".edge.lit")).to_have_count(4)  # two in; to blocks.1 and to backward
    inputs = details(page).get_by_role("table", name="Inputs").get_by_role("row")
    expect(inputs).to_have_text([re.compile("^rand_1:0"), re.compile(r"sin_1:0.*float32\[2, 4\]")])
    page.get_by_label("Select the node of blocks.0/sin_1:0").click()
    expect_selection(page, "blocks.0/sin_1")


def test_the_details_lead_to_other_pages(visit, server):
    page = visit(server, "#/diff")
    for place, link, target, text in [
        ("node=blocks.0/sin_1", "blocks.0/sin_1:0", "tensor", "float32"),
        ("node=blocks.0/sin_1", "Compare blocks.0/sin_1:0", "tensor", "Difference"),
        ("node=blocks.0/sin_1", "train.py:11", "source", "self.fc(x).sin()"),
        ("group=forward/blocks.1", "Its ops as text", "ops", "blocks.1/sin_1"),
    ]:
        page.goto(f"{server.url}#/graph?{place}")
        details(page).get_by_role("link", name=link, exact=True).click()
        expect(page.locator(f'.page[data-page="{target}"]')).to_contain_text(text)


def test_a_hit_shows_on_its_node_and_on_what_folds_it(visit, server):
    page = visit(server, "#/graph?node=add_1")
    expect(box(page, "add_1").locator(".pill.hit")).to_have_text("TL")
    expect(details(page)).to_contain_text(re.compile(r"Watch 1: .*max = [\d,.]+ > 900"))
    button(page, "Fold all").click()
    expect(box(page, "forward")).to_have_attribute("aria-label", "forward, folded, TL")
    expect(box(page, "backward")).to_have_attribute("aria-label", "backward, folded")


def test_search_reveals_a_node_deep_in_a_loop_and_a_weight_and_a_module(visit, server):
    page = visit(server, "#/graph")
    search, matches = page.get_by_label("Search the graph"), page.get_by_label("Matches")
    page.keyboard.press("/")
    page.keyboard.type("COS")
    expect(page.locator(".graph-matches")).to_contain_text("The first 50 of 403.")
    search.fill("cos_317")
    search.press("Enter")
    expect_selection(page, "cos_317")
    expect(canvas(page)).to_be_focused()

    search.fill("weight blocks.1")
    matches.get_by_role("option", name="blocks.1.fc.weight", exact=True).click()
    expect_selection(page, "blocks.1.fc.weight")

    search.fill("blocks.0")
    expect(matches.get_by_role("option").first).to_have_text("blocks.0forward module")
    search.press("ArrowDown")
    search.press("Enter")
    expect_selection(page, "forward/blocks.0.fc", "blocks.0.fc")

    search.fill("no such")
    expect(page.get_by_text("No name in this step holds that.")).to_be_visible()
    search.press("Escape")
    expect(page.locator(".graph-matches")).to_be_hidden()
    page.reload()
    expect(search).to_have_value("no such")


def test_arrow_keys_select_and_enter_unfolds(visit, server):
    page = visit(server, "#/graph?open=none")
    for key, phase in [("Down", "forward"), ("Right", "backward"), ("Left", "forward")]:
        canvas(page).press(f"Arrow{key}")
        expect_selection(page, phase)
    canvas(page).press("Enter")
    expect(selected(page)).to_have_attribute("aria-label", "forward, unfolded")
    page.goto(server.url + "#/graph?node=cos_100")
    expect_selection(page, "cos_100")
    canvas(page).press("ArrowDown")
    expect_selection(page, "cos_101")


@pytest.mark.parametrize("place", ["#/graph", f"#/tensor?name={ORIGIN}:0"])
def test_both_graphs_pan_and_zoom(visit, demo_server, place):
    page = visit(demo_server, place)
    canvas(page).hover()
    x, y, scale = view(page)
    assert moved(page, lambda: drag(page, 50, 30)) == pytest.approx([x + 50, y + 30, scale], 0.01)
    assert moved(page, lambda: canvas(page).press("Shift+ArrowRight"))[0] < x
    for action, notches in [
        (lambda: page.mouse.wheel(0, -100), 1),
        (lambda: canvas(page).press("+"), 2),
        (lambda: canvas(page).press("-"), 1),
        (button(page, "Zoom out").click, 0),
        (button(page, "Zoom in").click, 1),
    ]:
        assert moved(page, action)[2] == pytest.approx(scale * 1.2**notches)
    for _ in range(3):
        drag(page, 700, 0)
    expect(page.locator(".graph .scene")).to_be_in_viewport()
    fitted = moved(page, button(page, "Fit the whole graph").click)
    expect(page.locator(".graph .scene")).to_be_in_viewport(ratio=0.99)
    canvas(page).press("+")
    assert moved(page, lambda: canvas(page).press("0")) == fitted


def test_the_url_brings_back_what_was_open_selected_and_in_sight(visit, server):
    page = visit(server, "#/graph?group=forward/blocks")
    button(page, "Unfold").click()
    expect(button(page, "Fold")).to_be_visible()
    with page.expect_event("framenavigated"):
        left = moved(page, lambda: canvas(page).press("+"))
    page.reload()
    expect(box(page, "forward/blocks.0")).to_be_visible()
    expect_selection(page, "forward/blocks", "blocks")
    assert view(page) == pytest.approx(left, rel=0.001, abs=2)


def test_too_many_boxes_or_edges_are_left_out_with_a_note(visit, server):
    page = visit(server, "#/graph?node=cos_200")
    runs = page.locator(".shape.run")
    keys = runs.evaluate_all("all => all.map((shape) => shape.dataset.name)")
    page.goto(f"{server.url}#/graph?open={quote(','.join(reversed(keys)))}")
    expect(page.get_by_text("Other groups were folded, to keep to 300 boxes.")).to_be_visible()
    assert 250 < page.locator(".graph .shape").count() <= 300
    expect(page.get_by_text(re.compile(r"all its edges: \d+ long ones left out"))).to_be_visible()
    box(page, "stack_1").dispatch_event("click")
    expect(page.locator(".edge.lit")).to_have_count(110 + 1)


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("node=blocks.0/sin_7", "has no node 'blocks.0/sin_7'. Did you mean"),
        ("group=forward/x&open=,,%25,y&view=1_NaN_0", "has no group 'forward/x'"),
    ],
)
def test_a_wrong_name_is_told_beside_the_graph(visit, server, place, message):
    page = visit(server, f"#/graph?{place}")
    expect(details(page)).to_contain_text(message)
    expect(box(page, "forward")).to_be_in_viewport()


def test_a_name_stays_text(visit, server):
    page = visit(server, "#/graph")
    page.get_by_label("Search the graph").fill("<img sin_1")
    page.get_by_role("option", name=f"{MARKUP}/sin_1", exact=True).first.click()
    expect_selection(page, f"{MARKUP}/sin_1")
    expect(page.locator(".graph .scene")).to_contain_text(MARKUP)
    details(page).get_by_role("link", name=f"{MARKUP}/sin_1:0", exact=True).click()
    expect(page.get_by_role("option", name=f"op {MARKUP}/sin_1", exact=True)).to_be_attached()
    expect(page.locator("main img")).to_have_count(0)


def test_without_the_layout_library_the_boxes_are_stacked(
    visit, tdbg_web, demo_recording, tmp_path, monkeypatch
):
    (tmp_path / "graphlay.py").write_text("raise ModuleNotFoundError('graphlay')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    page = visit(tdbg_web(demo_recording), "#/graph")
    expect(page.get_by_text("the layout library graphlay is not installed")).to_be_visible()
    box(page, ORIGIN).click()
    expect_selection(page, ORIGIN)
