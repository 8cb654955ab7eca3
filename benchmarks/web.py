"""How quickly the web page shows, in Chromium, each time from a server that has just started.

Each figure is the median of several rounds. It stands beside its aim, and beside a reference from
the same run: Python importing NumPy.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from inspection import LONG_STEP, Row, print_rows, python, record, record_source, seconds
from playwright.sync_api import Browser, Page, sync_playwright

import tdbg

MANY_SCOPES = """
import torch
from torch import nn
block = lambda: nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4), nn.Tanh())
model = nn.Sequential(*(nn.Sequential(*(block() for _ in range(50))) for _ in range(56)))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model(torch.ones(2, 4)).sum().backward()
optimizer.step()
"""
LARGE_TENSOR = """
import torch
model = torch.nn.Linear(10_000, 10_000, bias=False)
with torch.no_grad():
    for _ in range(3):
        model(torch.ones(1, 10_000))
"""
UNTIL_PAINTED = """selector => new Promise(done => {
    const look = () =>
        document.querySelector(selector) ? requestAnimationFrame(done) : setTimeout(look, 5);
    look();
})"""
FETCH = """async ([token, row]) => {
    const started = performance.now();
    const address = `api/tensor/tile?name=weight&row=${row}&column=100`;
    const response = await fetch(address, { headers: { "x-tdbg-token": token } });
    const tile = await response.json();
    if (tile.error) throw new Error(tile.error);
    return (performance.now() - started) / 1000;
}"""


@contextlib.contextmanager
def served(browser: Browser, recording: Path) -> Iterator[tuple[Page, str]]:
    command = [sys.executable, "-m", "tdbg", "web", str(recording), "--no-browser", "--port", "0"]
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    with server, browser.new_page(viewport={"width": 1280, "height": 720}) as page:
        try:
            assert server.stdout is not None
            yield page, server.stdout.readline().strip()
        finally:
            server.terminate()


def until_shown(browser: Browser, recording: Path, place: str, selector: str) -> float:
    with served(browser, recording) as (page, url):
        started = time.perf_counter()
        page.goto(url + place, wait_until="commit")
        page.evaluate(UNTIL_PAINTED, selector)
        return time.perf_counter() - started


def tile_times(browser: Browser, recording: Path) -> list[float]:
    with served(browser, recording) as (page, url):
        page.goto(f"{url}#/command?line=version")
        page.evaluate(UNTIL_PAINTED, ".output")
        token = url.partition("token=")[2]
        return [page.evaluate(FETCH, [token, row]) for row in range(5, 312, 15)]


def measure(browser: Browser, folder: Path, rounds: int) -> Iterator[Row]:
    def median(recording: Path, place: str, selector: str) -> float:
        return statistics.median(
            until_shown(browser, recording, place, selector) for _ in range(rounds)
        )

    gpt = record(folder, "gpt", str(Path(__file__).with_name("workloads.py")), "gpt", "20")
    yield "gpt: the overview, with its heat map", median(gpt, "", ".layers canvas"), 1
    large = record_source(folder, "large", LARGE_TENSOR)
    times = [tile_times(browser, large) for _ in range(rounds)]
    yield "100 million elements: the first tile", statistics.median(t[0] for t in times), 0.1
    yield (
        "100 million elements: the slowest of 20 more",
        statistics.median(max(t[1:]) for t in times),
        0.1,
    )
    for name, source in (("one scope", LONG_STEP), ("14,000 scopes", MANY_SCOPES)):
        path = record_source(folder, name.replace(" ", "_"), source)
        ops = len(tdbg.open(path).step().nodes)
        yield f"{ops:,} ops in {name}: the graph", median(path, "#/graph", ".graph.whole .shape"), 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    finder = Path(__file__).resolve().parents[1] / "scripts" / "find-chromium"
    chromium = subprocess.check_output([finder], text=True).strip()
    reference = seconds(python("-c", "import numpy"), rounds)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        os.environ["TDBG_CONFIG_DIR"] = folder
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        print_rows(measure(browser, Path(folder), rounds), reference)


if __name__ == "__main__":
    main()
