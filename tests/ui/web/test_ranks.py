"""The page switches rank, and shows the ranks by steps."""

import json
import os
import re
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect

from tdbg.analysis.job import Job
from tdbg.cli.main import main
from tdbg.control import writers
from tdbg.recording import folder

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


@pytest.fixture
def start_rank(tmp_path):
    """Starts one of the two ranks of `tmp_path/job`, and waits until it has stored a few steps."""
    (tmp_path / "train.py").write_text(_RUNNING)
    command = [sys.executable, "-m", "tdbg", "run", "--out", "job", "train.py"]
    started = []

    def start(rank):
        variables = {"RANK": str(rank), "WORLD_SIZE": "2"}
        started.append(subprocess.Popen(command, cwd=tmp_path, env=os.environ | variables))
        deadline = time.monotonic() + 120
        while not _has_steps(tmp_path / "job", rank):
            assert time.monotonic() < deadline and started[-1].poll() is None
            time.sleep(0.1)
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def _has_steps(job, rank):
    if rank not in writers.look(job).ranks_here:
        return False
    part = Job(job).roster.find(str(rank))
    return part.status.steps > 1 and len(part.kept_steps) > 1


@pytest.fixture(scope="module")
def server(serve_for_module, harmed_job):
    return serve_for_module(harmed_job)


def chooser(page, name):
    return page.locator("header.top").get_by_label(name, exact=True)


def run(page, line):
    page.get_by_label("Command", exact=True).fill(line)
    page.keyboard.press("Enter")
    expect(page.locator(".output > header h2")).to_have_text(line)


def go_on(page):
    page.get_by_role("button", name="Continue").click()
    expect(page.locator("header.top")).to_contain_text("Running")
    expect(page.get_by_role("region", name="Program")).to_have_attribute("aria-busy", "false")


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


def test_a_command_just_after_a_switch_runs_at_a_step_of_the_new_rank(visit, server):
    page = visit(server, "#/tensors")
    page.get_by_label("Command", exact=True).fill("lt")
    page.get_by_label("Command", exact=True).evaluate("""box => {
        location.hash = "#/tensors?rank=4";
        box.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter"}));
    }""")
    expect(page.locator(".output")).to_contain_text("in step 2")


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


def test_a_downloaded_trace_tells_which_ranks_it_lacks(visit, server):
    page = visit(server, "#/profile")
    with page.expect_download() as download:
        page.get_by_role("link", name="Trace for Perfetto").click()
    assert download.value.suggested_filename == "step6.without-2-of-the-ranks.trace.json"
    why = json.loads(download.value.path().read_text())["otherData"]["left_out"]
    assert [each.partition(" is left out")[0] for each in why] == ["Rank 5", "Rank 4"]


def test_the_report_in_one_file_has_the_ranks(visit, harmed_job, tmp_path):
    assert main(["report", str(harmed_job), "--html", str(tmp_path / "job.html")]) == 0
    card = visit((tmp_path / "job.html").as_uri()).get_by_role("region", name="Ranks by step")
    expect(card).to_contain_text("stopped after step 2")


def test_a_running_job_is_followed_and_the_rank_that_is_shown_is_paused(
    visit, tdbg_web, start_rank, tmp_path
):
    start_rank(1)
    server = tdbg_web(tmp_path / "job", "--rank", "1")  # It would have chosen that one by itself.
    first = start_rank(0)
    page = visit(server, "#/ranks")
    expect(chooser(page, "Rank").get_by_role("option")).to_have_count(2)
    axis = page.locator(".ranks-axis")
    expect(axis).not_to_have_text(axis.text_content())
    expect(chooser(page, "Rank")).to_have_value("1")
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("header.top")).to_contain_text("Paused")
    chooser(page, "Rank").select_option("0")
    expect(page.locator(".ranks-label[aria-current]")).to_have_text("0")
    expect(page.locator("main")).not_to_contain_text("silent")
    run(page, "ri")
    expect(page.locator(".output")).to_contain_text(f"rank 0, pid {first.pid}")
    run(page, "where")
    expect(chooser(page, "Rank")).to_have_value("1")
    go_on(page)
    chooser(page, "Rank").select_option("0")
    expect(page).to_have_url(re.compile("rank=0"))
    run(page, "pause")
    expect(page.locator("header.top")).to_contain_text("Paused")
    sockets = [folder.control_socket(tmp_path / "job", rank) for rank in (0, 1)]
    assert list(map(os.path.exists, sockets)) == [True, False]
    trace = page.request.get(server.url.replace("?", "api/profile/trace?")).json()
    held = sum(event["name"] == "process_name" for event in trace["traceEvents"])
    assert held + len(trace["otherData"]["left_out"]) == 2
    go_on(page)
    expect(chooser(page, "Rank")).to_have_value("0")
    (tmp_path / "finish").touch()
    expect(page.locator("header.top")).to_contain_text("Finished")


def test_a_running_job_is_not_shown_at_whichever_rank_is_ahead(visit, serve, start_rank, tmp_path):
    ahead, behind = start_rank(1), start_rank(0)
    page = visit(serve(tmp_path / "job"), "#/ranks")
    expect(chooser(page, "Rank")).to_have_value("0")
    page.close()
    for process in (behind, ahead):
        process.kill()
        process.wait()
        assert Job(tmp_path / "job").part.status.rank == 1  # It still runs, and then it is longer.
