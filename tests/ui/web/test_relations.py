"""The relation graph of a tensor: its producers and its consumers."""

import re

import pytest
from playwright.sync_api import expect

PROGRAM = """
import torch
left, right = torch.rand(2, 4).chunk(2, dim=1)
x = left * right
large = x + 1000
for _ in range(10):
    x = x.cos()
wide = [large.neg() for _ in range(110)]
"""
ORIGIN = "standardize/div_1"


@pytest.fixture(scope="module")
def server(serve_for_module, record_for_module):
    """A watchpoint hits add_1:0 alone."""
    return serve_for_module(record_for_module(PROGRAM, watch=["tensor_too_large max_gt=900"]))


def canvas(page):
    return page.get_by_label("Relation graph")


def details(page):
    return page.locator(".graph-panel")


def selected(page):
    return page.locator('.graph .shape[aria-selected="true"]')


def related(page, label):
    return canvas(page).get_by_role("option", name=label, exact=True)


def test_the_relation_graph_has_producers_above_and_consumers_below(visit, demo_server):
    page = visit(demo_server, f"#/tensor?name={ORIGIN}:0")
    rows = ["standardize/sub_1", "standardize/std_1", ORIGIN, "filters/convolution_1"]
    tops = [related(page, f"op {name}").bounding_box()["y"] for name in rows]
    assert tops[0] == pytest.approx(tops[1]) and tops[1] < tops[2] < tops[3]
    expect(selected(page)).to_have_attribute("aria-label", f"tensor {ORIGIN}:0, NaN")
    expect(related(page, f"op {ORIGIN}").locator(".pill")).to_have_text("origin")
    expect(page.locator(".edge.harm")).to_have_count(1)
    expect(details(page)).to_contain_text("NaN in 416 of 1,536")
    expect(page.locator(".graph-legend")).to_contain_text("this tensor")


def test_a_click_shows_details_and_a_double_click_moves_there(visit, demo_server):
    page = visit(demo_server, f"#/tensor?name={ORIGIN}:0&tab=previous")
    related(page, f"op {ORIGIN}").click()
    expect(details(page)).to_contain_text("return centered / spread")
    expect(page.locator(".edge.lit")).to_have_count(4)
    spread = related(page, "tensor standardize/std_1:0")
    spread.click()
    expect(details(page)).to_contain_text("zero13")
    expect(page.locator(".edge.lit")).to_have_count(1)
    expect(page.locator("main h1")).to_have_text(f"{ORIGIN}:0")
    page.reload()
    expect(spread).to_have_attribute("aria-selected", "true")

    spread.dblclick()
    expect(page.locator(".shape.viewed")).to_have_attribute("aria-label", re.compile("std_1:0"))
    expect(page.locator("main h1")).to_have_text("standardize/std_1:0")
    expect(page.get_by_role("tab", name="Current")).to_have_attribute("aria-selected", "true")
    page.go_back()
    expect(page.locator(".shape.viewed")).to_have_attribute("aria-label", re.compile("div_1:0"))
    details(page).get_by_role("link", name="Show in the graph").click()
    expect(selected(page)).to_have_attribute("data-name", "standardize/std_1")


def test_the_keyboard_walks_upstream_hop_by_hop(visit, server):
    page = visit(server, "#/tensor?name=cos_9:0")
    canvas(page).focus()
    for number in (8, 7):
        for key in ("ArrowUp", "ArrowUp", "Enter"):
            page.keyboard.press(key)
        viewed = page.locator(".shape.viewed")
        expect(viewed).to_have_attribute("aria-label", f"tensor cos_{number}:0")
        expect(canvas(page)).to_be_focused()
        expect(viewed).to_be_in_viewport()


def test_slots_have_numbers_and_badges_and_an_edge_counts_its_tensors(visit, server):
    page = visit(server, "#/tensor?name=mul_1:0")
    expect(related(page, "tensor split_1:1").locator("text")).to_have_text("slot 1")
    expect(page.locator(".edge text")).to_have_text([re.compile("^2")])
    related(page, "tensor add_1:0, TL").click()
    expect(details(page)).to_contain_text("Watch 1: tensor_too_large max_gt=900")
    details(page).get_by_role("link", name="add_1:0").click()
    expect(canvas(page)).to_contain_text("and 98 more")
    expect(page.locator(".graph .shape.op")).to_have_count(1 + 1 + 12)
