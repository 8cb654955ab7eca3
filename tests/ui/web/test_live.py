"""The page follows and steers a real program."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from tdbg.cli.main import main
from tdbg.control import writers
from tdbg.control.attached import Attached
from tdbg.errors import UsageError
from tdbg.recording import status
from tdbg.recording.folder import STATUS

# It trains until a file tells it to do something else.
PROGRAM = """
import atexit, os, time, torch
atexit.register(os.mkdir, "exited")
torch.manual_seed(0)
model = torch.nn.Sequential()
model.add_module("<b>body", torch.nn.Linear(3, 4))
model.add_module("act", torch.nn.Tanh())
model.add_module("head", torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while not os.path.exists("finish"):
    x = torch.randn(4, 3)
    out = model(x)
    loss = (out / (0 if os.path.exists("harm") else 1)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    with open("outputs", "a") as file:
        print(out.tolist(), file=file)
    time.sleep(0.05)
"""
PATIENCE = 120  # seconds; only a failing test waits that long


@pytest.fixture
def start(tmp_path):
    (tmp_path / "<i>train.py").write_text(PROGRAM)
    (tmp_path / "outputs").touch()
    started = []

    def start_tdbg(*arguments):
        command = [sys.executable, "-m", "tdbg", *arguments, "--out", "rec", "<i>train.py"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, cwd=tmp_path, **pipes))
        return started[-1]

    yield start_tdbg
    (tmp_path / "finish").touch()
    for process in started:
        if process.returncode is None:
            process.terminate()
            assert "Traceback" not in process.communicate(timeout=PATIENCE)[1]


@pytest.fixture
def debug(start, visit):
    def open_page():
        process = start("debug", "--web", "--no-browser", "--port", "0")
        bar = Bar(visit(process.stdout.readline().strip()))
        expect(bar.state).to_have_text("Paused", timeout=PATIENCE * 1000)
        return process, bar

    return open_page


@pytest.fixture
def follow(start, tdbg_web, visit, tmp_path):
    def open_page():
        process = start("run")
        until((tmp_path / "rec" / "recording.json").exists)
        server = tdbg_web(tmp_path / "rec")
        bar = Bar(visit(server))
        expect(bar.state).to_have_text("Running", timeout=PATIENCE * 1000)
        return process, server, bar

    return open_page


class Bar:
    def __init__(self, page):
        self.page, self.root = page, page.get_by_role("region", name="Program")
        self.state, self.text = page.locator(".live-state"), page.locator(".live-text")
        self.alert = self.root.get_by_role("alert")
        self.step = page.get_by_label("Step", exact=True)

    def button(self, name):
        return self.root.get_by_role("button", name=name, exact=True)

    def click(self, name):
        self.settle()
        self.button(name).click()

    def press(self, key):
        self.settle()
        self.page.keyboard.press(key)

    def enter(self, label, text):
        self.settle()
        (box := self.root.get_by_label(label, exact=True)).fill(text)
        box.press("Enter")

    def command(self, line):
        self.settle()
        (box := self.page.get_by_label("Command", exact=True)).fill(line)
        box.press("Enter")
        expect(self.page.locator("footer.prompt")).to_have_attribute("aria-busy", "false")

    def settle(self):
        expect(self.root).to_have_attribute("aria-busy", "false")


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def outputs(folder):
    return (folder / "outputs").read_text().splitlines()


def test_a_program_is_steered_from_its_start(debug, tmp_path):
    process, bar = debug()
    expect(bar.text).to_have_text("before step 0")

    for steps, message in [("many", "must be a whole number"), ("0", "1 or more")]:
        bar.enter("Steps to run", steps)
        expect(bar.alert).to_contain_text(message)
    bar.enter("Steps to run", "3")
    expect(bar.text).to_have_text("before step 3")
    expect(bar.step).to_have_value("2")
    assert len(outputs(tmp_path)) == 3

    bar.press("F10")
    expect(bar.text).to_have_text("in step 3, after randn_1")
    bar.click("Run to…")
    bar.enter("Node", "haed/addmm_1")
    expect(bar.alert).to_contain_text("Did you mean head/addmm_1")
    bar.root.get_by_label("Node", exact=True).fill("body/a")
    expect(bar.root.locator("option").first).to_have_attribute("value", "<b>body/addmm_1")
    bar.enter("Node", "<b>body/addmm_1")
    expect(bar.text).to_have_text("in step 3, after <b>body/addmm_1")
    expect(bar.button("Run to…")).to_be_focused()
    source = bar.root.get_by_role("link", name="<i>train.py:12")
    expect(source).to_have_attribute("href", re.compile(r"#/source\?file=.*&line=12&step=3"))
    tensor = bar.root.get_by_role("link", name="Output 0")
    expect(tensor).to_have_attribute("href", "#/tensor?name=%3Cb%3Ebody/addmm_1:0&step=3")
    assert bar.root.locator("b, i").count() == 0

    bar.click("Inject…")
    expect(bar.root.get_by_label("Tensor", exact=True)).to_have_value("<b>body/addmm_1:0")
    for value, message in [("open('made', 'w')", "cannot use open"), ("np.ones(7)", "has shape")]:
        bar.enter("Value", value)
        expect(bar.alert).to_contain_text(message)
    bar.root.get_by_label("Tensor", exact=True).fill("head/addmm_1:0")
    bar.enter("Value", "np.full((4, 1), 2.5)")
    expect(bar.root).to_contain_text("1 injection to come")
    bar.enter("Steps to run", "1")
    expect(bar.text).to_have_text("before step 4")
    assert outputs(tmp_path)[3] == str([[2.5]] * 4)

    bar.click("Terminate…")
    expect(bar.button("Cancel")).to_be_focused()
    bar.press("Escape")
    expect(bar.button("End it")).to_be_hidden()
    expect(bar.state).to_have_text("Paused")
    bar.press("Enter")
    bar.click("End it")
    expect(bar.text).to_have_text("the program was terminated")
    expect(bar.button("Pause")).to_be_hidden()
    bar.page.close()
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=PATIENCE)
    assert process.returncode == 143


def test_the_page_works_during_a_continue_and_the_program_outlives_it(debug, tmp_path):
    process, bar = debug()
    bar.click("Continue")
    expect(bar.state).to_have_text("Running")
    expect(bar.button("Next op")).to_be_disabled()
    expect(bar.step).to_have_value(re.compile("^[1-9]"))  # Only then is all of step 0 stored.
    bar.command("lt --step 0")
    expect(bar.page.locator("main")).to_contain_text("head/addmm_1:0")
    bar.command("pt head.weight")
    expect(bar.page.locator("footer.prompt")).to_contain_text("Pause it to see")
    bar.command("step")
    expect(bar.page.locator("footer.prompt")).to_contain_text("Pause it first")
    bar.click("Pause")
    expect(bar.text).to_contain_text("as you asked")

    bar.command("watch max_abs > 0 name=head.weight stop")
    bar.command("continue")
    expect(bar.text).to_contain_text("by watchpoint 1")
    expect(bar.root.get_by_role("link", name="head.weight")).to_be_visible()
    bar.command("unwatch")
    expect(bar.page).to_have_url(re.compile(r"#/command.*step="))
    bar.command("continue")
    expect(bar.state).to_have_text("Running")
    expect(bar.page).to_have_url(re.compile("#/overview$"))
    expect(bar.page.locator("main")).to_contain_text("steps so far")
    bar.command("pause")
    expect(bar.state).to_have_text("Paused")

    bar.page.close()
    done = len(outputs(tmp_path))
    process.send_signal(signal.SIGINT)
    until(lambda: len(outputs(tmp_path)) > done + 1)
    (tmp_path / "finish").touch()
    assert "the program runs on" in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 0


def test_a_recording_is_followed_until_harm_ends_it(follow, tmp_path):
    process, _, bar = follow()
    expect(bar.step).not_to_have_value(bar.step.input_value())
    following = bar.root.get_by_label("Follow")
    following.uncheck()
    expect(bar.page).to_have_url(re.compile(r"step=\d+"))
    following.check()
    expect(bar.page).not_to_have_url(re.compile("step="))
    expect(bar.button("Detach")).to_be_disabled()

    bar.page.get_by_role("navigation", name="Pages").get_by_role("link", name="Tensors").click()
    rows = bar.page.locator("main .page:not(.coming) .tensors-list .rows")
    expect(rows).to_contain_text("randn_1:0")
    # `evaluate` finds its element in a call of its own, after which the page may be made anew.
    rows.evaluate_all("([rows]) => { rows.scrollTop = 100; rows.dataset.old = true }")
    expect(rows).not_to_have_attribute("data-old", "true")
    expect(rows).to_have_js_property("scrollTop", 100)

    for _ in range(2):
        bar.press("F8")
        expect(bar.text).to_contain_text("as you asked")
        bar.click("Detach")
        expect(bar.state).to_have_text("Running")
        done = len(outputs(tmp_path))
        until(lambda: len(outputs(tmp_path)) > done)  # noqa: B023

    (tmp_path / "harm").touch()
    expect(bar.text).to_have_text("the program was stopped by harm")
    expect(bar.page.locator("header.top")).to_contain_text("NaN or Inf")
    expect(bar.step).to_have_value(str(len(outputs(tmp_path))))
    bar.command("cont div_1:0")  # the stepper of a recording
    expect(bar.page.locator("main")).to_contain_text("div_1:0")
    process.communicate(timeout=PATIENCE)
    assert process.returncode == 3


def test_one_server_steers_at_a_time_and_its_death_frees_the_program(
    follow, serve, visit, tmp_path
):
    process, server, bar = follow()
    bar.click("Pause")
    expect(bar.state).to_have_text("Paused")
    other = Bar(visit(serve(tmp_path / "rec")))
    expect(other.text).to_contain_text("or paused by another prompt")
    other.click("Pause")
    expect(other.alert).to_contain_text("Another prompt is attached")

    bar.page.close()
    done = len(outputs(tmp_path))
    server.process.kill()
    server.process.communicate()
    until(lambda: len(outputs(tmp_path)) > done + 1)
    other.click("Terminate…")
    other.click("End it")
    expect(other.state).to_have_text("Ended")
    process.communicate(timeout=PATIENCE)
    assert process.returncode in (143, -signal.SIGTERM)  # A busy machine outlasts the grace.
    assert (tmp_path / "exited").exists()


def test_two_tabs_and_a_reload_show_one_program(debug, visit, tmp_path):
    _, bar = debug()
    bar.enter("Steps to run", "2")
    expect(bar.text).to_have_text("before step 2")
    other = Bar(visit(bar.page.url.partition("#")[0], "#/graph?node=act/tanh_1"))
    other.click("Run to…")
    expect(other.root.get_by_label("Node", exact=True)).to_have_value("act/tanh_1")
    other.click("Run to it")
    for each in (bar, other):
        expect(each.text).to_have_text("in step 2, after act/tanh_1")
        expect(each.step).to_have_value("2")
    bar.page.reload()
    expect(bar.text).to_have_text("in step 2, after act/tanh_1")

    bar.page.evaluate("location.hash = '#/tensor?name=head/addmm_1:0'")
    expect(bar.page.locator("main")).to_contain_text("has not got to head/addmm_1:0 yet")
    bar.click("Run to…")
    bar.click("Run to it")
    expect(bar.page.locator("main")).to_contain_text("Made by addmm")

    bar.root.get_by_role("link", name="<i>train.py:12").click()
    bar.click("Next op")
    expect(bar.page).to_have_url(re.compile(r"#/source\?file=[^&]*&line=13$"))

    bar.click("Run to…")
    bar.click("Run to the next NaN or Inf")
    expect(other.state).to_have_text("Running")
    (tmp_path / "harm").touch()
    expect(other.text).to_contain_text("after div_1")
    other.root.get_by_role("link", name="Output 0, not finite").click()
    expect(other.page.locator("main")).to_contain_text("Inf")
    other.click("Inject…")
    other.enter("Value", "0")
    expect(other.root).to_contain_text("div_1:0")
    assert other.alert.count() == 0


def test_a_program_that_is_killed_while_paused_has_ended(follow, tmp_path):
    process, _, bar = follow()
    until(lambda: len(outputs(tmp_path)) > 2)
    bar.click("Pause")
    expect(bar.state).to_have_text("Paused")
    bar.click("Inject…")
    process.kill()
    process.communicate()
    expect(bar.text).to_have_text("the program was killed, or crashed")
    expect(bar.button("Inject")).to_be_hidden()
    expect(bar.page.locator("main")).to_contain_text("the program was killed")
    bar.command("lt --step 1")
    expect(bar.page.locator("main")).to_contain_text("head/addmm_1:0")


def test_a_later_process_with_the_same_id_is_not_the_program(demo_recording, tmp_path):
    recording = shutil.copytree(demo_recording, tmp_path / "rec")
    (path,) = recording.glob(f"parts/*/{STATUS}")
    status.write(path, replace(status.read_status(path), ending="running", pid=os.getpid()))
    assert not Attached(recording, 0).has_ended()
    os.utime(path, (0, 0))
    assert writers.look(recording).is_over
    with pytest.raises(UsageError, match="has ended"):
        Attached(recording, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--web", "-c", "run", __file__], "-c, --json and --plain do not go with it"),
        (["--port", "0", __file__], "--port needs --web"),
        (["--web", "-"], "no standard input"),
    ],
)
def test_options_that_do_not_fit_are_refused(arguments, message, capfd):
    assert main(["debug", *arguments]) == 2
    assert message in capfd.readouterr().err


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_program_that_runs_no_op_is_waited_for_until_it_ends(
    is_killed, start, serve, visit, tmp_path
):
    idle = "import os, time\nwhile not os.path.exists('finish'):\n    time.sleep(0.05)"
    (tmp_path / "<i>train.py").write_text(idle)
    process = start("run")
    until((tmp_path / "rec" / "recording.json").exists)
    bar = Bar(visit(serve(tmp_path / "rec")))
    expect(bar.state).to_have_text("Waiting")
    (process.kill if is_killed else (tmp_path / "finish").touch)()
    process.communicate(timeout=PATIENCE)
    expect(bar.state).to_have_text("Ended")
