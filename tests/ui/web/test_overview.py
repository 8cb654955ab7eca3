"""The first page, and the report in one file."""

import os
import re
import textwrap
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tdbg.cli.main import main

SILENT = Path(__file__).parents[2] / "programs" / "silent"
MARKUP = """
    import torch
    from torch import nn

    name = "<img src=x onerror=alert(1)>" + chr(27) + chr(0x202E)
    model = nn.ModuleDict({name: nn.Linear(2, 2)})
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(3):
        h = model[name](torch.ones(1, 2))
        loss = (h * 0 / (2 - step)).sum()  # </script><img src=x onerror=alert(2)>
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
"""
ROOT_OF_ZERO = """
    import torch

    model = torch.nn.Linear(2, 2, bias=False)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    model(torch.zeros(1, 2)).sqrt().sum().backward()
    optimizer.step()
"""
WRONG_SHAPE = """
    import torch

    torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.Linear(4, 1))(torch.ones(1, 2))
"""


def card(page, name):
    return page.get_by_role("region", name=name, exact=True)


def write_report(folder, path):
    return main(["report", str(folder), "--html", str(path)])


def test_it_starts_from_the_verdict(visit, demo_server):
    page = visit(demo_server)
    verdict = card(page, "Verdict")
    expect(verdict.get_by_role("heading", level=1)).to_have_text(
        "NaN born in the forward pass of step 10"
    )
    expect(verdict.locator("mark").first).to_have_text("centered / spread")
    expect(verdict).to_contain_text("0 / 0 is NaN")
    expect(verdict.locator(".verdict-top p")).to_contain_text(
        re.compile("^demo_model.py · 11 steps")
    )
    clipped = verdict.locator(".scrolls:has(table)")
    assert clipped.evaluate_all("all => all.map(e => e.scrollWidth - e.clientWidth)") == [0]
    # One process, which has ended.
    for absent in (card(page, "Program"), card(page, "Ranks by step"), page.get_by_label("Rank")):
        expect(absent).to_be_hidden()


def test_the_path_leads_to_tensors_the_source_and_the_graph(visit, demo_server):
    page = visit(demo_server)
    for name, url in [
        ("standardize/div_1:0", r"#/tensor\?name=standardize/div_1:0"),
        ("demo_model.py:19", r"#/source\?file=.*demo_model.py&line=19"),
        ("Show in the graph", r"#/graph\?.*step=10"),
    ]:
        card(page, "From origin to harm").get_by_role("link", name=name).first.click()
        expect(page).to_have_url(re.compile(url))
        page.go_back()


def test_a_chart_leads_to_a_step_by_mouse_and_by_keys(visit, demo_server):
    page = visit(demo_server)
    loss = page.locator(".chart", has=page.get_by_role("heading", name="Loss"))
    expect(loss.locator(".readout")).to_have_text("NaN in step 10")
    expect(loss.locator(".chart-bad")).to_have_count(1)
    loss.locator("svg").click(position={"x": 45, "y": 50})
    expect(page).to_have_url(re.compile(r"#/tensors\?step=0"))
    page.go_back()
    norm = page.get_by_role("group", name="Gradient norm over the steps")
    for key in ("Home", "ArrowRight", "ArrowRight", "Enter"):
        norm.press(key)
    expect(page).to_have_url(re.compile(r"#/tensors\?step=2"))


def test_the_heat_map_shows_the_chosen_statistic_and_leads_to_a_tensor(visit, demo_server, demo):
    page = visit(demo_server)
    layers = card(page, "Layers by step")
    layers.get_by_label("Of", exact=True).select_option("weight")
    layers.get_by_label("Statistic").select_option("max_abs")
    expect(page).to_have_url(re.compile("subject=weight&statistic=max_abs"))
    page.reload()
    layers.locator("canvas").hover(position={"x": 2, "y": 2})
    expect(layers.locator(".readout")).to_contain_text("in step 0")
    name, shown = re.match(r"(.*): (\S+) in", layers.locator(".readout").inner_text()).groups()
    (tensor,) = demo.recording.find(lambda each: each.name == name, step=0)
    largest = max(-tensor.summary.min, tensor.summary.max)
    assert float(shown) == pytest.approx(largest, rel=0.01)
    for key in ("ArrowRight", "Enter"):
        layers.locator("canvas").press(key)
    expect(page).to_have_url(re.compile(rf"#/tensor\?name={re.escape(name)}&step=1"))


def test_the_heat_map_of_outputs_marks_the_nan(visit, demo_server):
    layers = card(visit(demo_server, "#/overview?subject=output"), "Layers by step")
    expect(layers.locator(".readout")).to_contain_text("NaN or Inf in step 10")
    expect(layers.locator(".layers-broken")).to_be_visible()


def test_a_finding_is_shown_with_its_line(visit, serve, record_script):
    run = record_script(SILENT / "classifier_ends_in_softmax_module.py")
    page = visit(serve(run.folder))
    expect(page.get_by_role("heading", level=1)).to_contain_text("but 1 warning")
    expect(card(page, "Findings")).to_contain_text("double_softmax")
    expect(card(page, "Findings").locator("mark").last).to_have_text("criterion(output, labels)")
    expect(page.locator(".chart-event")).to_have_count(2)


def test_a_run_with_no_ops_has_every_page(visit, serve, record_script):
    page = visit(serve(record_script("print(1)").folder))
    expect(page.get_by_role("heading", level=1)).to_contain_text("Nothing was captured")
    expect(page.get_by_role("region", name="Program")).to_be_hidden()
    for key in "23456":
        page.keyboard.press(key)
        expect(page.locator("main")).to_have_attribute("aria-busy", "false")
        expect(page.locator("main")).not_to_contain_text(re.compile("bug in tdbg|undefined|null"))


def test_names_and_source_stay_text(visit, serve, record_script, tmp_path):
    script = tmp_path / os.fsdecode(b"caf\xe9 \xc3\xa9.py")  # The first accent is not UTF-8.
    script.write_text(textwrap.dedent(MARKUP))
    run = record_script(script)
    assert write_report(run.folder, tmp_path / "report.html") == 0
    for place in ((tmp_path / "report.html").as_uri(), serve(run.folder)):
        page = visit(place)
        expect(card(page, "Verdict")).to_contain_text("</script><img src=x onerror=alert(2)>")
        expect(card(page, "Layers by step")).to_contain_text(r"onerror=alert(1)>\x1b\u202e")
        expect(page.locator("img")).to_have_count(0)
    card(page, "From origin to harm").get_by_role("link", name="é.py:").first.click()
    expect(page.locator(".source-line[aria-current]")).to_contain_text("</script><img")


def test_the_report_in_one_file_needs_nothing_else(visit, demo_recording, tmp_path):
    path = tmp_path / "report.html"
    assert write_report(demo_recording, path) == 0
    page, requests = visit(path.as_uri()), []
    page.on("request", lambda request: requests.append(request.url))
    page.reload()
    expect(page.get_by_role("heading", level=1)).to_contain_text("NaN born")
    card(page, "Layers by step").get_by_label("Statistic").select_option("std")
    card(page, "From origin to harm").get_by_role("link", name="standardize/div_1:0").click()
    origin = card(page, "standardize/div_1:0")
    expect(origin).to_be_in_viewport()
    expect(origin.locator(".file-bad").first).to_have_text("NaN")
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert all(
        link.startswith("#tensor-")
        for link in page.locator("a").evaluate_all("all => all.map(a => a.getAttribute('href'))")
    )


def test_a_report_that_cannot_be_written_says_why(demo_recording, tmp_path, capfd):
    assert write_report(demo_recording, tmp_path / "missing" / "report.html") == 2
    assert "missing" in capfd.readouterr().err


def test_code_and_names_are_shown_whole(visit, serve, record_script, tmp_path):
    (script := tmp_path / f"a_{'very_' * 8}long_name.py").write_text(textwrap.dedent(ROOT_OF_ZERO))
    page = visit(serve(record_script(script).folder))
    expect(card(page, "Verdict").locator("code").first).to_have_text("(x + 1e-12).sqrt()")
    expect(card(page, "Verdict")).not_to_contain_text("`")
    names = page.locator(".path li > :first-child")
    assert set(names.evaluate_all("all => all.map(e => e.scrollWidth - e.clientWidth)")) == {0}
    page.set_viewport_size({"width": 1100, "height": 720})
    advice = card(page, "Ask next").locator("table")
    assert advice.evaluate("table => table.offsetWidth - table.parentElement.clientWidth") <= 0


def test_every_page_opens_at_the_op_that_raised(visit, serve, record_script):
    page = visit(serve(record_script(WRONG_SHAPE).folder))
    expect(page.get_by_role("heading", level=1)).to_contain_text("addmm raised RuntimeError")
    page.keyboard.press("3")
    (failed := page.locator(".graph .shape", has=page.locator(".pill", has_text="raised"))).click()
    expect(failed).to_have_attribute("data-name", "1/addmm_1")
    expect(page.locator(".graph-cause")).to_contain_text("shapes cannot be multiplied")
    for name, text in (("Source", "1/addmm_1"), ("Ops", "addmm(inputs={self=['1.bias']")):
        page.get_by_role("navigation").get_by_role("link", name=name).click()
        chosen = page.locator(f".page[data-page={name.lower()}] .rows .marked", has_text="raised")
        expect(chosen).to_contain_text(text)


def test_the_step_box_names_a_step_that_is_not_there(visit, demo_server):
    page = visit(demo_server, "#/graph?step=700")
    expect(page.get_by_label("Step", exact=True)).to_have_value("700")
    page.keyboard.press("[")
    expect(page.get_by_label("Step", exact=True)).to_have_value("10")
    expect(page.get_by_role("option", name="Step 700")).to_have_count(0)
