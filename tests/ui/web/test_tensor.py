"""The tensor view, through each of its controls."""

import re
import shutil
import subprocess
import sys
from urllib.parse import parse_qs, urlencode, urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

PROGRAM = """\
import numpy as np, torch

def arrays(step):
    large = np.arange(3_000_000, dtype=np.float32).reshape(1500, 2000)
    large[700, 1234], large[1499, 3] = np.nan, -np.inf
    return {
        "mixed": [[-2.5, 0, 1234.5678, np.nan], [np.inf, -np.inf, 1e-5, 4]],
        "moving": [2.0, 3, 4, -3] if step % 2 else [1.0, 1, 1, 1],
        "five": np.arange(720.0).reshape(2, 3, 4, 5, 6),
        "large": large,
        "tall": (np.arange(3_000_000) % 251).astype(np.uint8),
        "scalar": 0.25 * step,
        "empty": np.zeros((0, 3)),
        "flags": [True, False, bool(step % 2)],
        "whole": [2**62 + 1, -7, 0],
        "complex": [1 - 2j, complex(0, np.nan), 3 + 4j],
        "growing": np.ones(step + 1),
        "<b>bold</b>": [1.0],
    }

torch.manual_seed(0)
model = torch.nn.Linear(2, 3)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(6):
    given = {name: torch.from_numpy(np.asarray(a)) for name, a in arrays(step).items()}
    given["brain"] = torch.tensor([1.5, -0.1, np.inf], dtype=torch.bfloat16)
    given["sparse"] = torch.eye(3).to_sparse()
    for name, tensor in given.items():
        model.register_buffer(name, tensor)
    optimizer.zero_grad()
    loss = (model(torch.ones(2)) * (step + 1)).sum()
    copies = [buffer.clone() for buffer in model.buffers()]
    loss.backward()
    optimizer.step()
"""
WATCHES = [
    "gradient_too_large max_gt=3.5 min_gt=100 name=bias.grad",
    "tensor_too_large max_gt=1 name=mixed",
]


@pytest.fixture(scope="module")
def recording(record_for_module):
    return record_for_module(PROGRAM, watch=WATCHES)


@pytest.fixture(scope="module")
def server(serve_for_module, recording):
    return serve_for_module(recording)


@pytest.fixture
def view(visit, server):
    return lambda name, **params: View(visit(server, place(name, **params)))


def place(name, **params):
    return f"#/tensor?{urlencode({'name': name, **params})}"


class View:
    def __init__(self, page):
        self.page = page
        self.title = page.locator("main h1")
        self.grid = page.get_by_role("grid", name="Elements")
        self.cells = self.grid.locator("td")
        self.selected = self.grid.locator("td[aria-selected=true]")
        self.reading = page.locator(".tensor-reading")
        self.panel = page.get_by_role("tabpanel")
        self.problem = page.locator("main").get_by_role("alert")
        self.hits = page.get_by_role("complementary", name="Hits and advice")
        self.map = page.get_by_role("application", name="Map of the tensor")

    def go(self, name, **params):
        self.page.evaluate("hash => { location.hash = hash }", place(name, **params))
        expect(self.title).to_have_text(name)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def choose(self, tab):
        self.page.get_by_role("tab", name=tab).click()

    def box(self, dimension):
        return self.page.get_by_label(f"Dimension {dimension},")

    def enter(self, field, text):
        field.fill(text)
        field.press("Enter")

    def expect_statistics(self, label, figures):
        """In order: max, min, mean, std, NaN, -Inf, +Inf, zero, negative, positive, true, false."""
        row = self.page.locator(".tensor-statistics tbody tr", has_text=label)
        expect(row.locator("td")).to_have_text(figures.replace("none", "\N{EN DASH}").split())

    def expect_param(self, name, value):
        self.page.wait_for_function(
            "([key, text]) => new URLSearchParams(location.hash).get(key) === text",
            arg=[name, value],
        )

    def expect_own_indices(self, array):
        """Each cell in sight has the element that its row's and column's headers name."""
        expect(self.grid).to_have_attribute("aria-busy", "false")
        rows = self.grid.evaluate(
            "grid => [...grid.querySelector('table').rows].map("
            "row => [...row.cells].map(cell => cell.textContent))"
        )
        labels = array.ndim - 1
        assert len(rows) > 2
        for row in rows[1:]:
            expected = array[tuple(map(int, row[:labels]))][list(map(int, rows[0][labels:]))]
            assert list(map(float, row[labels:])) == expected.tolist()

    def download(self):
        with self.page.expect_download() as started:
            self.button("Download .npy").click()
        return started.value.suggested_filename, np.load(started.value.path())


def test_statistics_are_of_the_whole_tensor_whatever_the_slice(view):
    shown = view("mixed", slice="0,0:2")
    expect(shown.cells).to_have_text(["-2.5", "0"])
    titles = "max min mean std NaN -Inf +Inf zero negative positive true false"
    expect(shown.page.locator(".tensor-statistics thead th")).to_have_text(titles.split())
    shown.expect_statistics("Current step 5", "1234.57 -2.5 247.214 493.682 1 1 1 1 1 3 none none")
    shown.go("flags")
    shown.expect_statistics("Current step 5", "none " * 10 + "2 1")


def test_each_type_shows_its_elements(view):
    shown = view("whole")
    expect(shown.cells).to_have_text([str(2**62 + 1), "-7", "0"])
    for name, texts in {
        "flags": ["True", "False", "True"],
        "complex": ["1-2j", "0+NaNj", "3+4j"],
        "brain": ["1.5", "-0.1", "+Inf"],
        "scalar": ["1.25"],
        "<b>bold</b>": ["1"],
    }.items():
        shown.go(name)
        expect(shown.cells).to_have_text(texts)
        expect(shown.box(0)).to_have_count(0 if name == "scalar" else 1)
    expect(shown.title.locator("b")).to_have_count(0)


def test_a_tensor_without_elements_to_show_says_why(view):
    shown = view("empty")
    expect(shown.panel).to_have_text("It has no elements.")
    assert shown.download()[1].shape == (0, 3)
    shown.go("sparse")
    expect(shown.panel).to_contain_text("no elements that tdbg reads")
    shown.go("moving", step=1)
    expect(shown.panel).to_contain_text("record again with --steps 1:2")
    expect(shown.button("Download .npy")).to_be_disabled()
    shown.choose("Compare")
    expect(shown.panel).to_contain_text("some element differs by 4 or more")
    shown.expect_statistics("Previous step 0", "1 1 1 0 0 0 0 0 0 4 none none")


def test_the_panel_gives_thresholds_measures_and_advice_and_folds_away(view):
    shown = view("bias.grad")
    expect(shown.hits.get_by_role("heading")).to_have_text("Watchpoint 1Hit in this step")
    first = shown.hits.get_by_role("table", name="First of 3 hits, in step 3")
    expect(first.locator("tbody tr > *")).to_have_text(
        ["max", "4", "> 3.5", "min", "4", "not > 100"]
    )
    last = shown.hits.get_by_role("table", name="Last, in step 5")
    expect(last.locator("tbody td").first).to_have_text("6")
    expect(shown.hits).to_contain_text("clip the gradients")
    shown.hits.get_by_role("button").click()
    expect(first).to_be_hidden()
    shown.page.reload()
    expect(shown.hits.get_by_role("button")).to_have_attribute("aria-expanded", "false")
    shown.go("mixed")
    expect(
        shown.hits.get_by_text("It cannot be checked in steps 0 to 5: NaN, Inf.")
    ).to_be_visible()
    shown.go("bias.grad", step=2)
    expect(shown.hits).to_contain_text("Hit in other steps")
    shown.go("five")
    shown.hits.get_by_role("button").click()
    expect(shown.hits.get_by_text("No watchpoint has hit this tensor.")).to_be_visible()


def test_tabs_show_the_step_before_and_the_difference_and_keep_the_slice(view):
    shown = view("moving", slice="1:")
    expect(shown.cells).to_have_text(["3", "4", "-3"])
    shown.choose("Previous")
    expect(shown.cells).to_have_text(["1", "1", "1"])
    shown.page.keyboard.press("ArrowRight")
    expect(shown.cells).to_have_text(["2", "3", "-4"])
    expect(shown.grid.get_by_role("columnheader")).to_have_text(["1", "2", "3"])
    shown.cells.last.hover()
    expect(shown.reading).to_have_text("[3] = -4 current -3, previous 1")
    shown.panel.get_by_role("button", name="[2]").click()
    expect(shown.selected).to_have_text("3")
    shown.enter(shown.page.get_by_label("Other step"), "3")
    expect(shown.cells).to_have_text(["0", "0", "0"])
    shown.page.go_back()
    expect(shown.cells).to_have_text(["2", "3", "-4"])
    shown.page.go_back()
    expect(shown.page.get_by_role("tab", selected=True)).to_have_text("Previous")
    shown.page.go_forward()
    expect(shown.page.get_by_role("tab", selected=True)).to_have_text("Compare")


def test_the_tolerance_zeroes_small_differences_of_a_recomputed_tensor(view):
    shown = view("clone_2:0", tab="compare")
    slider = shown.page.get_by_role("slider", name="Tolerance")
    box = shown.page.get_by_label("Tolerance in percent")
    expect(shown.cells).to_have_text(["1", "2", "3", "-4"])
    slider.fill("50")
    expect(shown.cells).to_have_text(["0", "0", "3", "-4"])
    expect(box).to_have_value("50")
    shown.enter(box, "75")
    expect(shown.cells).to_have_text(["0", "0", "0", "-4"])
    expect(slider).to_have_value("75")
    shown.expect_statistics("Difference", "0 -4 -1 1.73205 0 0 0 3 1 0 none none")
    shown.enter(box, "101")
    expect(shown.problem).to_contain_text("from 0 to 100, not 101")
    slider.press("Home")
    expect(shown.cells).to_have_text(["1", "2", "3", "-4"])


def test_a_slice_has_a_box_for_each_dimension_and_keeps_the_indices(view):
    array = np.arange(720).reshape(2, 3, 4, 5, 6)
    shown = view("five")
    shown.expect_own_indices(array)
    for dimension, text in enumerate(["-1", "1:", "2", "::-2", "1:5"]):
        shown.box(dimension).fill(text)
    shown.button("Apply").click()
    expect(shown.cells).to_have_text(list(map(str, array[-1, 1:, 2, ::-2, 1:5].flat)))
    shown.expect_own_indices(array[-1, :, 2])
    shown.page.reload()
    expect(shown.reading).to_have_text(f"[1, 1, 2, 4, 1] = {array[1, 1, 2, 4, 1]}")
    shown.page.go_back()
    expect(shown.box(0)).to_have_value("")


def test_a_bad_slice_is_explained_in_place_and_leaves_the_grid(view):
    shown = view("mixed")
    for text, message in {
        "4": "4 is no index of this dimension. Give an index from -4 to 3",
        "1.5": "1.5 is no index",
        "3:1": "3:1 selects no element",
        "1,2": "with no comma",
        "<i>": "<i> is no index",
    }.items():
        shown.enter(shown.box(1), text)
        expect(shown.problem).to_contain_text(message)
        expect(shown.box(1)).to_have_attribute("aria-invalid", "true")
        expect(shown.cells).to_have_count(8)
    shown.enter(shown.box(1), "-1")
    expect(shown.cells).to_have_text(["NaN", "4"])
    expect(shown.problem).to_have_count(0)


def test_a_bad_name_step_or_element_is_explained_in_place(view):
    shown = view("larg")
    expect(shown.problem).to_have_text("Step 5 has no tensor 'larg'. Did you mean large?")
    expect(shown.page.get_by_role("link", name="the list")).to_be_visible()
    for name, params, message in [
        ("growing", {"tab": "compare"}, "shape [6] in step 5 and shape [5] in step 4"),
        ("moving", {"tab": "previous", "step": 0}, "step before"),
        ("flags", {"tab": "previous", "against": "x"}, "must be a whole number"),
        ("mixed", {"at": "2,0"}, "no element [2,0]: the shape is [2, 4]"),
        ("five", {"slice": "0,0,0,0,0,0"}, "6 boxes"),
    ]:
        shown.go(name, **params)
        expect(shown.problem).to_contain_text(message)
        expect(shown.page.locator(".tensor-statistics")).to_contain_text("Current")


def test_notation_and_precision_change_the_texts(view):
    shown = view("mixed", slice="0")
    notation, precision = (shown.page.get_by_label(name) for name in ("Notation", "Precision"))
    expect(shown.cells).to_have_text(["-2.5", "0", "1235", "NaN"])
    notation.select_option("fixed")
    expect(shown.cells).to_have_text(["-2.500", "0.000", "1234.568", "NaN"])
    notation.select_option("scientific")
    precision.select_option("1")
    shown.page.reload()
    expect(shown.cells).to_have_text(["-2.5e0", "0.0e0", "1.2e3", "NaN"])
    notation.select_option("exact")
    expect(shown.cells).to_have_text(["-2.5", "0", "1234.5678", "NaN"])
    expect(precision).to_be_disabled()


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_nan_and_inf_stand_out_without_colour(view, theme):
    shown = view("mixed")
    shown.page.emulate_media(color_scheme=theme)
    expect(shown.page.locator("html")).to_have_attribute("data-theme", theme)
    expect(shown.cells).to_have_text(["-2.5", "0", "1235", "NaN", "+Inf", "-Inf", "1e-5", "4"])
    legend = shown.page.get_by_role("group", name="Legend").first
    expect(legend).to_have_text(re.compile("-2.5.*0.*1235.*NaN.*±Inf"))
    looks = shown.grid.evaluate("""grid => [...grid.querySelectorAll("td")].map(cell => {
        const style = getComputedStyle(cell);
        const canvas = new OffscreenCanvas(1, 1).getContext("2d");
        canvas.fillStyle = style.backgroundColor;
        canvas.fillRect(0, 0, 1, 1);
        const [red, green, blue] = canvas.getImageData(0, 0, 1, 1).data;
        return [0.2126 * red + 0.7152 * green + 0.0722 * blue, style.backgroundImage != "none"];
    })""")
    greys, hatched = np.array(looks).T
    assert np.abs(np.subtract.outer(greys[3:6], greys[[0, 1, 2, 6, 7]])).min() > 50
    assert np.flatnonzero(hatched).tolist() == [3]


def test_only_the_tiles_in_sight_are_fetched(view):
    shown = view("mixed")
    asked = []
    shown.page.on("request", lambda request: asked.append(urlsplit(request.url)))

    def tiles():
        queries = [parse_qs(url.query) for url in asked if url.path.endswith("/tile")]
        return {(int(q["row"][0]), int(q["column"][0])) for q in queries if q["name"] == ["large"]}

    shown.go("large", notation="fixed", precision=0)
    array = np.arange(3_000_000).reshape(1500, 2000)
    shown.expect_own_indices(array)
    assert tiles() == {(0, 0)}
    shown.grid.evaluate("grid => grid.scrollTo(grid.scrollWidth, grid.scrollHeight)")
    expect(shown.cells.last).to_have_text("2999999")
    shown.expect_own_indices(array)
    assert tiles() - {(0, 0)} <= {(46, 62), (46, 61)}
    assert shown.cells.count() < 500


def test_keys_and_the_wheel_reach_any_element_of_a_long_vector(view):
    shown = view("tall")
    shown.grid.hover()
    shown.page.mouse.wheel(0, 240)
    expect(shown.grid.get_by_role("rowheader").first).to_have_text("100")
    shown.page.mouse.move(0, 0)
    for key, index in [
        ("Control+End", 2_999_999),
        ("ArrowUp", 2_999_989),
        ("Home", 2_999_980),
        ("ArrowRight", 2_999_981),
    ]:
        shown.grid.press(key)
        expect(shown.reading).to_have_text(f"[{index}] = {index % 251}")
    shown.expect_param("at", "2999981")
    shown.page.reload()
    expect(shown.selected).to_have_text(str(2_999_981 % 251))


def test_jumps_go_round_the_bad_elements_and_out_of_the_slice(view):
    shown = view("large", slice="0:10")
    shown.button("Next NaN or Inf").click()
    expect(shown.reading).to_have_text("[700, 1234] = NaN")
    expect(shown.selected).to_be_in_viewport()
    expect(shown.box(0)).to_have_value("")
    shown.page.keyboard.press("n")
    expect(shown.reading).to_have_text("[1499, 3] = -Inf")
    shown.page.keyboard.press("n")
    expect(shown.reading).to_have_text("[700, 1234] = NaN")
    shown.button("Previous NaN or Inf").click()
    expect(shown.reading).to_have_text("[1499, 3] = -Inf")
    shown.page.keyboard.press("p")
    expect(shown.selected).to_have_text("NaN")


def test_the_map_shows_one_bad_element_in_millions_and_leads_to_it(view):
    shown = view("large")
    for kind, reading in {"nan": "[700, 1234] = NaN", "inf": "[1499, 3] = -Inf"}.items():
        mark = shown.map.locator(f"path.heat-{kind}")
        expect(mark).to_be_visible()
        box = mark.bounding_box()
        shown.page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        expect(shown.reading).to_have_text(reading)
    shown.map.press("ArrowRight")
    expect(shown.reading).to_have_text("[1499, 41] = 2998041")


def test_the_histogram_counts_the_finite_elements(view):
    shown = view("mixed")
    chart = shown.page.get_by_role("group", name="Histogram")
    expect(chart.locator("i")).to_have_count(3)
    expect(shown.page.get_by_text("0 to 50: 3 elements")).to_be_visible()
    chart.press("ArrowLeft")
    expect(shown.page.get_by_text("-50 to 0: 1 element")).to_be_visible()
    chart.get_by_role("img").last.hover()
    expect(shown.page.get_by_text("1200 to 1250: 1 element")).to_be_visible()
    expect(chart.locator("i").first).to_have_attribute("style", re.compile("height: 33.3"))
    shown.page.get_by_label("Log counts").check()
    expect(chart.locator("i").first).to_have_attribute("style", re.compile("height: 50"))


def test_each_tab_downloads_whole_as_npy(view):
    shown = view("large", slice="0")
    name, array = shown.download()
    expected = np.arange(3_000_000, dtype=np.float32).reshape(1500, 2000)
    expected[700, 1234], expected[1499, 3] = np.nan, -np.inf
    assert name == "large-step5.npy"
    np.testing.assert_array_equal(array, expected, strict=True)
    for tensor, tab, file_name, values in [
        ("moving", "previous", "moving-step4.npy", [1, 1, 1, 1]),
        ("scalar", "compare", "scalar-step5-minus-step4.npy", 0.25),
        ("brain", "current", "brain-step5.npy", [1.5, -0.10009765625, np.inf]),
    ]:
        shown.go(tensor, tab=tab)
        name, array = shown.download()
        assert (name, array.tolist()) == (file_name, values)


def test_a_damaged_part_is_not_shown_or_downloaded(visit, serve, recording, tmp_path):
    copy = shutil.copytree(recording, tmp_path / "copy")
    last, other = (np.array([2_999_998, x], np.float32).tobytes() for x in (2_999_999, 7))
    for path in copy.rglob("values-*"):
        path.write_bytes(path.read_bytes().replace(last, other))
    shown = View(visit(serve(copy), place("large")))
    expect(shown.cells.nth(1)).to_have_text("1")
    shown.grid.press("Control+End")
    expect(shown.selected).to_have_text("?")
    expect(shown.panel.get_by_role("alert")).to_contain_text("is damaged")
    shown.button("Download .npy").click()
    expect(shown.page.locator(".tensor-top").get_by_role("alert")).to_contain_text("is damaged")


def test_the_origin_opens_at_its_fault_and_the_graph_walks_upstream(visit, demo_server):
    shown = View(visit(demo_server, place("standardize/div_1:0")))
    expect(shown.reading).to_have_text("[2, 2, 0] = NaN")
    expect(shown.hits.get_by_text("0 / 0 is NaN")).to_be_visible()
    expect(shown.hits).to_contain_text("Add an epsilon")
    shown.choose("Compare")
    expect(shown.page.locator(".tensor-statistics")).to_contain_text("Difference")
    divisor = shown.page.get_by_role("option", name="tensor standardize/std_1:0")
    divisor.click()
    details = shown.page.get_by_role("complementary", name="Details")
    expect(details).to_contain_text("float32[16, 3, 1]")
    expect(shown.title).to_have_text("standardize/div_1:0")
    divisor.dblclick()
    expect(shown.title).to_have_text("standardize/std_1:0")
    expect(shown.page.get_by_role("tab", selected=True)).to_have_text("Current")
    shown.page.go_back()
    expect(shown.title).to_have_text("standardize/div_1:0")


def test_an_injection_shows_and_compares_with_the_recording(visit, serve, recording):
    shown = View(visit(serve(recording), place("clone_2:0")))
    expect(shown.cells).to_have_text(["2", "3", "4", "-3"])
    shown.enter(shown.page.get_by_label("Command", exact=True), "inject moving 10")
    expect(shown.page.locator("main")).to_contain_text("after 0 of")
    shown.page.go_back()
    expect(shown.cells).to_have_text(["10"] * 4)
    shown.expect_statistics("Current", "10 10 10 0 0 0 0 0 0 4 none none")
    shown.go("clone_2:0", tab="compare", against=5)
    expect(shown.cells).to_have_text(["8", "7", "6", "13"])


def test_the_view_follows_a_paused_program(visit, recording, tmp_path):
    command = [sys.executable, "-m", "tdbg", "debug", "--web", "--no-browser", "--port", "0"]
    command += ["--out", tmp_path / "live", recording.parent / "train.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            shown = View(visit(process.stdout.readline().strip()))
            expect(shown.page.locator(".live-state")).to_have_text("Paused", timeout=120_000)
            steps = shown.page.get_by_label("Steps to run", exact=True)
            shown.enter(steps, "2")
            expect(shown.page.locator(".live-text")).to_have_text("before step 2")
            shown.go("moving", tab="compare")
            expect(shown.cells).to_have_text(["1", "2", "3", "-4"])
            shown.enter(steps, "1")
            expect(shown.cells).to_have_text(["-1", "-2", "-3", "4"])
            shown.go("large", at="bad")
            expect(shown.reading).to_have_text("[700, 1234] = NaN")
            shown.page.close()
        finally:
            process.terminate()


def test_the_heading_leads_to_the_other_pages(view):
    shown = view("mul_1:0", step=2)
    for link, name, text in [
        ("train.py:", "source", "model(torch.ones(2))"),
        ("Trend over steps", "command", "mul_1:0"),
        ("Why", "command", "mul_1:0"),
        ("In the graph", "graph", "mul_1"),
    ]:
        shown.page.locator(".tensor-top").get_by_role("link", name=link).click()
        expect(shown.page.locator(f"main [data-page={name}]")).to_contain_text(text)
        expect(shown.problem).to_have_count(0)
        shown.expect_param("step", "2")
        shown.page.go_back()
