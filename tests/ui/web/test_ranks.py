"""The page switches rank, and shows the ranks by steps."""

import os
import re
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect

from tdbg.cli.main import main
from tdbg.control import writers

_RUNNING = """
import os, time, torch
w = torch.ones(2, requires_grad=True)
optimizer = torch.optim.SGD([w], lr=0.01)
while not os.path.exists("finish"):
    optimizer.zero_grad()
    (w * torch.full((2,), int(os.environ["RANK"]) + 1.0)).sum().backward()
    optimizer.step()
    time.sleep(0.05)
"""


@pytest.fixture(scope="module")
def server(serve_for_module, harmed_job):
    return serve_for_module(harmed_job)


def chooser(page, name):
    return page.locator("header.top").get_by_label(name, exact=True)


def run(page, line):
    page.get_by_label("Command", exact=True).fill(line)
    page.keyboard.press("Enter")
    expect(page.locator(".output > header h2")).to_have_text(line)


def test_the_rank_is_in_the_url_and_every_page_follows_it(visit, server):
    page = visit(server, "#/command?line=eval float(`full_1:0`.max()) * 111")
    expect(chooser(page, "Rank")).to_have_value("2")
    expect(page.locator("main")).to_contain_text("333")
    chooser(page, "Rank").select_option("0")
    expect(page.locator("main")).not_to_contain_text("333")
    page.get_by_role("link", name="Tensors", exact=True).click()
    expect(page).to_have_url(re.compile(r"#/tensors\?rank=0$"))
    expect(page.locator("main")).to_contain_text("full_1:0")
    expect(page.locator("main")).not_to_contain_text("log_1:0")
    chooser(page, "Rank").select_option("4")
    expect(chooser(page, "Step")).to_have_value("2")
    page.go_back()
    page.reload()
    expect(chooser(page, "Rank")).to_have_value("0")
    expect(chooser(page, "Step")).to_have_value("6")
    page.keyboard.press("}")
    expect(chooser(page, "Rank")).to_have_value("1")
    run(page, "rank 3 1")
    expect(page).to_have_url(re.compile(r"rank=3&step=1$"))
    run(page, "rank origin")
    expect(chooser(page, "Rank")).to_have_value("2")


def test_the_overview_names_ranks_and_leads_to_the_origins(visit, server):
    page = visit(server, "#/overview?rank=0")
    card = page.get_by_role("region", name="Ranks by step")
    for note in ("usually 9 times", "origin in step 6", "stopped after step 2", "missing"):
        expect(card).to_contain_text(note)
    expect(page.get_by_role("region", name="Verdict")).to_contain_text("Rank 5 is missing")
    for region in ("Verdict", "From origin to harm"):
        link = page.get_by_role("region", name=region).get_by_role("link", name="log_1:0").first
        expect(link).to_have_attribute("href", re.compile("rank=2"))
    card.locator("[data-rank='3'] i").nth(4).click()
    expect(page).to_have_url(re.compile(r"#/tensors\?rank=3&step=4$"))
    page.get_by_role("link", name="Ranks", exact=True).click()
    card.get_by_label("Of", exact=True).select_option("nonfinite")
    expect(card.locator(".readout")).to_contain_text(re.compile(r"step 6: \d+ NaN or Inf"))
    page.goto(f"{server.url}#/tensors?rank=5")
    expect(page.locator("main")).to_contain_text("ank 5 is missing")


def test_the_report_in_one_file_has_the_ranks(visit, harmed_job, tmp_path):
    assert main(["report", str(harmed_job), "--html", str(tmp_path / "job.html")]) == 0
    card = visit((tmp_path / "job.html").as_uri()).get_by_role("region", name="Ranks by step")
    expect(card).to_contain_text("stopped after step 2")


def test_a_running_job_is_followed_and_the_rank_that_is_shown_is_paused(visit, tdbg_web, tmp_path):
    (tmp_path / "train.py").write_text(_RUNNING)
    command = [sys.executable, "-m", "tdbg", "run", "--out", "job", "train.py"]
    ranks = [
        subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"RANK": n, "WORLD_SIZE": "2"})
        for n in "01"
    ]
    try:
        deadline = time.monotonic() + 120
        while len(list(tmp_path.glob("job/parts/*/history-*"))) < 4 or (
            writers.look(tmp_path / "job").ranks_here != (0, 1)
        ):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        page = visit(tdbg_web(tmp_path / "job", "--rank", "1"), "#/ranks")
        expect(chooser(page, "Rank")).to_have_value("1")
        axis = page.locator(".ranks-axis")
        expect(axis).not_to_have_text(axis.text_content())
        page.get_by_role("button", name="Pause").click()
        expect(page.locator("header.top")).to_contain_text("Paused")
        chooser(page, "Rank").select_option("0")
        expect(page.locator(".ranks-label[aria-current]")).to_have_text("0")
        expect(page.locator("main")).not_to_contain_text("silent")
        run(page, "ri")
        expect(page.locator(".output")).to_contain_text(f"rank 0, pid {ranks[0].pid}")
        run(page, "where")
        expect(chooser(page, "Rank")).to_have_value("1")
        page.get_by_role("button", name="Continue").click()
        expect(page.locator("header.top")).to_contain_text("Running")
        (tmp_path / "finish").touch()
        expect(page.locator("header.top")).to_contain_text("Finished")
    finally:
        for process in ranks:
            process.kill()
            process.wait()
