"""The page of watchpoints, on a recording and on a paused program."""

import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tdbg.watching import given
from tdbg.watching.conditions import CONDITIONS

PROGRAM = """\
import os, time, torch
torch.manual_seed(0)
model = torch.nn.Sequential()
model.add_module('<b>a, "b"', torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Linear(4, 4)))
model.add_module("head", torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
for step in range(4):
    optimizer.zero_grad()
    (model(torch.randn(8, 3)).mean() * (100 if step == 2 else 1)).backward()
    optimizer.step()
while os.path.exists("hold"):
    time.sleep(0.05)
"""
BODY = '<b>a, "b"'
TDBG = [sys.executable, "-m", "tdbg"]


class Watching:
    def __init__(self, page):
        self.page = page
        self.set = page.locator(".watch-list article")
        self.hits = page.get_by_role("group", name="Hits").locator("article")
        self.names = self.hits.locator("h3 a.mono")

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def field(self, label):
        return self.page.get_by_role("textbox", name=re.compile(f"^{re.escape(label)}"))

    def choose(self, label, text):
        self.page.get_by_role("combobox", name=label, exact=True).select_option(label=text)

    def box(self, name):
        return self.page.get_by_role("checkbox", name=f"Watch {name}", exact=True)


@pytest.fixture(scope="module")
def recording(record_for_module):
    return record_for_module(PROGRAM)


@pytest.fixture
def watching(visit, serve, recording):
    return lambda params="": Watching(visit(serve(recording), f"#/watchpoints{params}"))


def test_a_hit_has_its_threshold_value_and_advice_and_leads_to_its_tensor(watching):
    user = watching()
    user.box("head").check()
    user.field("min >").fill("50")
    user.page.keyboard.press("Enter")
    expect(user.set).to_contain_text(["gradient_too_large min_gt=50 scope=head"])
    expect(user.set).to_contain_text(["1 hit, 7 misses"])
    expect(user.hits).to_contain_text(["min = 100 > 50 (min_gt)"])
    expect(user.hits).to_contain_text(["Clip it."])
    expect(user.field("min >")).to_have_value("50")
    user.names.click()
    expect(user.page).to_have_url(re.compile(r"#/tensor\?name=head.bias.grad&step=2$"))
    user.page.go_back()
    expect(user.box("head")).to_be_checked()
    user.hits.get_by_role("link", name="train.py:9").click()
    expect(user.page.locator(".source-line[aria-current]")).to_contain_text(".backward()")


def test_a_watchpoint_is_edited(watching):
    user = watching("?condition=weight_too_large&abs_mean_gt=0")
    user.box("head").check()
    user.page.get_by_text("Choose by pattern").click()
    for label, pattern in {"Modules": "*.1", "Names": "*s,*t", "Types": "float*"}.items():
        user.field(label).fill(pattern)
    user.field("Except").fill("*.weight")
    user.press("Create")
    expect(user.names).to_have_text([f"{BODY}.1.bias", "head.bias"])
    line = user.page.locator(".watch-line").inner_text()
    user.press("Clear")
    user.choose("Group", "Activations")
    user.press("Edit watchpoint 1")
    expect(user.page.locator(".watch-line")).to_have_text(line)
    user.press("Replace")
    expect(user.page.get_by_text("Watchpoint 1 is set.")).to_be_visible()
    user.press("Edit watchpoint 1")
    user.press("Cancel")
    expect(user.page.get_by_role("heading", name="New watchpoint")).to_be_visible()
    user.press("Edit watchpoint 1")
    user.box("head").uncheck()
    user.press("Replace")
    expect(user.page.get_by_text("Watchpoint 2 replaces 1.")).to_be_visible()
    expect(user.names).to_have_text([f"{BODY}.1.bias"])
    expect(user.set).to_have_count(1)


def test_the_form_sets_each_condition(watching):
    user = watching()
    conditions = user.page.get_by_role("combobox", name="Condition", exact=True)
    thresholds = user.page.locator("[name=max_gt], [name=max_lt], [name=max_min_gt]")
    names = []
    for group in ("Weights", "Gradients", "Activations", "Any tensor"):
        user.choose("Group", group)
        for label in conditions.locator("option").all_inner_texts():
            user.choose("Condition", label)
            for field in thresholds.all():
                field.fill("1")
            user.press("Create")
            names.append(label.lower().replace(" ", "_"))
            expect(user.set).to_contain_text(names)
    assert sorted(names) == sorted(CONDITIONS)


def test_checkboxes_choose_modules_and_tensors_and_leave_some_out(watching):
    user = watching("?condition=weight_too_large&abs_mean_gt=0")
    user.page.get_by_role("group", name="Node tree").focus()
    for key in ("ArrowDown", "ArrowDown", " ", "ArrowDown", " "):
        user.page.keyboard.press(key)
    expect(user.box(BODY)).to_have_js_property("indeterminate", True)
    user.press("Create")
    expect(user.names).to_have_text([f"{BODY}.1.weight", f"{BODY}.1.bias"])
    user.press("Delete watchpoint 1")
    expect(user.set).to_have_count(0)
    user.press("Open head")
    user.box("head.bias").check()
    user.press("Create")
    expect(user.names).to_have_text([f"{BODY}.1.weight", f"{BODY}.1.bias", "head.bias"])
    user.press("Clear")
    expect(user.page.locator(".watch-line")).to_have_text("watch weight_too_large abs_mean_gt=0")
    user.page.get_by_label("Search by name").fill("0.BIAS")
    expect(user.page.locator(".tree").get_by_role("link")).to_have_text(["bias"])
    expect(user.page.locator("main b")).to_have_count(0)


def test_values_are_checked_in_place(watching):
    user = watching()
    faults = user.page.locator(".watch-fields small:not(:empty)")
    user.press("Create")
    expect(faults).to_have_text("Give at least one threshold.")
    user.field("mean |x| >").fill("-1")
    user.field("max >").fill("1 stop")
    expect(faults).to_have_text(["It takes a number of 0 or more.", "It takes a finite number."])
    user.choose("Group", "Any tensor")
    user.choose("Condition", "Tensor range")
    expect(user.field("range from")).to_have_count(0)
    user.field("% in range >").fill("101")
    expect(faults).to_have_text("It takes a number from 0 to 100.")
    user.field("% in range >").fill("99")
    user.press("Create")
    expect(user.field("range from")).to_be_focused()
    user.field("range from").fill("2")
    user.field("range to").fill("1")
    expect(faults).to_have_text("It cannot be below the start.")
    user.choose("Group", "Expression")
    user.press("Create")
    expect(faults).to_have_text("Type an expression.")
    refusals = {"maxx > 1": "maxx", "len(max) > 1": "abs", "watches.toml": "cannot read a watch"}
    for typed, message in refusals.items():
        user.field("Hits if").fill(typed)
        user.press("Create")
        expect(user.page.locator(".watch-form .problem")).to_contain_text(message)
    expect(user.set).to_have_count(0)
    user.field("Hits if").fill("max > 1")
    user.page.get_by_text("Choose by pattern").click()
    user.field("Ops").fill("adddmm")
    user.press("Create")
    expect(user.set).to_contain_text(["max > 1 op=adddmm"])
    expect(user.set).to_contain_text(["Did you mean addmm"])


def test_the_hit_list_is_filtered_and_paged(watching):
    user = watching("?condition=expression&expression=max_abs > 50 * prev.max_abs")
    user.choose("Tensors", "Weights' gradients")
    user.press("Create")
    expect(user.set).to_have_count(1)
    user.page.get_by_label("Search by tensor").fill("HEAD.bias")
    expect(user.hits).to_contain_text(["in step 2", "The step before had no such tensor."])
    user.press("Cannot be checked")
    expect(user.hits).to_contain_text(["Cannot be checked."])
    user.press("Hits")
    expect(user.hits).to_contain_text(["max_abs = 100 > 50"])
    user.page.get_by_label("This step").check()
    expect(user.hits).to_have_count(0)
    user.page.get_by_role("button", name="Earlier step").click()
    expect(user.hits).to_have_count(1)
    user.page.get_by_label("Search by tensor").fill("")
    user.field("Hits if").fill("count > 0")
    user.choose("Tensors", "All")
    user.press("Create")
    expect(user.hits).to_have_count(20)
    first = user.names.first.inner_text()
    user.press("Next")
    expect(user.page.get_by_text(re.compile(r"^21 to \d+ of"))).to_be_visible()
    expect(user.names.first).not_to_have_text(first)
    user.press("Previous")
    expect(user.names.first).to_have_text(first)
    user.choose("Watchpoint", "1")
    expect(user.hits.filter(has_text="count = ")).to_have_count(0)
    user.press("count > 0")
    expect(user.hits.filter(has_text="count = ")).to_have_count(20)


def test_the_recommended_set_is_added_rechecked_and_deleted(watching):
    user = watching()
    expect(user.page.get_by_role("button", name="Recheck")).to_be_disabled()
    user.press("Add recommended")
    expect(user.set).to_have_count(len(given.read("recommended")))
    expect(user.set.first).to_be_hidden()
    user.page.get_by_text("Recommended, with no hit").click()
    expect(user.set.first).to_contain_text("0 hits")
    expect(user.set.first).to_be_visible()
    user.press("Recheck")
    expect(user.page.get_by_text("All are checked against what is recorded.")).to_be_visible()
    user.press("Delete all")
    expect(user.set).to_have_count(0)


@pytest.fixture
def paused(recording, tmp_path):
    """The URL of a program that is paused before its first step."""
    script = recording.with_name("train.py")
    command = [*TDBG, "debug", "--web", "--no-browser", "--port", "0", "--out", "rec", script]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    (tmp_path / "hold").touch()
    process = subprocess.Popen(command, cwd=tmp_path, **pipes)
    yield process.stdout.readline().strip()
    (tmp_path / "hold").unlink()
    process.terminate()
    assert "Traceback" not in process.communicate(timeout=120)[1]


def test_a_paused_program_stops_at_a_watchpoint_from_the_page(paused, visit):
    user = Watching(visit(paused, "#/watchpoints"))
    expect(user.page.locator(".live-state")).to_have_text("Paused", timeout=120_000)
    expect(user.page.locator("main .problem")).to_have_count(0)
    user.field("min >").fill("50")
    user.press("Stop")
    user.press("Create")
    expect(user.set).to_contain_text(["min_gt=50 stop"])
    expect(user.set).to_contain_text(["Not checked yet"])
    user.press("Continue")
    expect(user.page.locator(".live-text")).to_contain_text("by watchpoint 1")
    expect(user.names).to_have_text(["head.bias.grad"])
    expect(user.box("head")).to_be_visible()
    user.press("Delete watchpoint 1")
    expect(user.set).to_contain_text(["Deleted"])
    expect(user.names).to_have_text(["head.bias.grad"])
    user.press("Continue")
    expect(user.page.get_by_text("Pause the program to change its watchpoints.")).to_be_visible()
    expect(user.page.get_by_role("button", name="Create")).to_be_disabled()


def test_a_hit_after_the_last_update_is_in_no_step(visit, serve, record_script):
    watch = ["weight_too_large abs_mean_gt=0 name=head.bias", "mean > prev.mean + 9 kind=weight"]
    server = serve(record_script(PROGRAM, watch=watch).folder)
    user = Watching(visit(server, "#/watchpoints?outcome=hit"))
    expect(user.hits).to_contain_text(["5 times in steps 0 to 3 and after the last update"])
    expect(user.hits.locator(".watch-readings")).to_contain_text(["Step 0", "After the last"])
    user.names.click()
    panel = user.page.get_by_role("complementary", name="Hits and advice")
    expect(panel.locator("caption").last).to_have_text("After the last update")
    # The second watchpoint cannot be checked in step 0, and counts only there.
    expect(panel.locator("button .badge")).to_have_text("2")
    user.page.keyboard.press("]")
    expect(panel.locator("button .badge")).to_have_text("1")
