"""What surrounds every page: tabs, steps, themes, keys, the command box and the connection."""

import contextlib
import http.client
import http.server
import re
import threading
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

TABS = ["Overview", "Tensors", "Graph", "Source", "Ops", "Watchpoints", "Profile", "Diff"]


def run(page, line):
    box = page.get_by_role("combobox", name="Command")
    box.fill(line)
    box.press("Enter")
    return box


def current_tab(page):
    return page.get_by_role("navigation", name="Pages").locator("[aria-current]")


@contextlib.contextmanager
def proxy(server, prefix, *, keeps_prefix):
    """Gives the page's URL under a prefix, and an event that makes the server seem gone."""
    target, is_down = urlsplit(server.url), threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            if is_down.is_set() or not self.path.startswith(prefix):
                return self.send_error(502 if is_down.is_set() else 404)
            connection = http.client.HTTPConnection(target.hostname, target.port)
            path = self.path if keeps_prefix else self.path.removeprefix(prefix)
            connection.request(self.command, path, body, dict(self.headers))
            response = connection.getresponse()
            with contextlib.closing(connection), contextlib.suppress(ConnectionError):
                self.send_response_only(response.status)
                for header in response.getheaders():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(response.read())

        do_GET = do_POST = forward

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as front:
        threading.Thread(target=front.serve_forever, daemon=True).start()
        try:
            yield f"http://localhost:{front.server_port}{prefix}/?{target.query}", is_down
        finally:
            front.shutdown()


def test_each_tab_has_a_url_and_back_and_forward_work(visit, demo_server):
    page = visit(demo_server)
    for tab in TABS[1:]:
        page.get_by_role("navigation", name="Pages").get_by_role("link", name=tab).click()
        expect(current_tab(page)).to_have_text(tab)
        expect(page).to_have_url(re.compile(f"#/{tab.lower()}"))
        expect(page.locator("main")).to_have_attribute("aria-busy", "false")
        expect(page.locator("main .problem")).to_have_count(0)
    page.go_back()
    expect(current_tab(page)).to_have_text(TABS[-2])
    page.go_forward()
    page.reload()
    expect(current_tab(page)).to_have_text(TABS[-1])


def test_keys_change_the_page_and_the_step(visit, demo_server):
    page = visit(demo_server)
    step = page.get_by_role("banner").get_by_label("Step", exact=True)
    expect(step).to_have_value("10")
    expect(page.get_by_role("button", name="Later step")).to_be_disabled()
    page.keyboard.press("5")
    expect(current_tab(page)).to_have_text("Ops")
    page.keyboard.press("[")
    expect(step).to_have_value("9")
    page.get_by_role("button", name="Earlier step").click()
    expect(page).to_have_url(re.compile("step=8"))
    step.select_option("3")
    page.get_by_role("link", name="Overview").click()
    expect(page).to_have_url(re.compile(r"#/overview\?step=3"))
    page.keyboard.press("?")
    expect(page.locator(".output")).to_contain_text("whatif")
    page.keyboard.press(":")
    expect(page.get_by_role("combobox", name="Command")).to_be_focused()
    page.keyboard.press("Escape")
    page.keyboard.press("End")
    expect(page.locator(".output").get_by_role("link", name="version")).to_be_in_viewport()
    page.keyboard.press("Control+Alt+]")  # AltGr, which many keyboards need for it
    expect(step).to_have_value("4")
    page.keyboard.press("1")
    expect(page.locator(".page[data-page=overview]")).to_be_focused()


def test_each_page_shows_what_it_is_about_in_a_narrow_window(visit, demo_server):
    page = visit(demo_server, "#/watchpoints")
    whole = page.get_by_role("button", name="Whole step")
    assert whole.evaluate("name => name.scrollWidth - name.clientWidth") == 0
    page.set_viewport_size({"width": 800, "height": 720})
    assert page.get_by_role("banner").bounding_box()["height"] < 90
    for name, subject in {
        "tensors": ".row.tensors-row",
        "source": ".source-line[aria-current]",
        "ops": ".ops-row.marked",
        "profile": "[data-column=line]",
    }.items():
        page.goto(f"{demo_server.url}#/{name}")
        expect(page.locator(subject).first).to_be_in_viewport(ratio=0.3)


def test_a_plot_keeps_to_its_axis(visit, demo_server):
    marks = visit(demo_server, "#/command?line=trend loss").locator(".lines .is-bad", has_text="!")
    lefts = marks.evaluate_all("all => all.map(mark => mark.getBoundingClientRect().left)")
    assert len(lefts) > 5 and max(lefts) - min(lefts) < 3


def test_the_theme_follows_the_system_until_one_is_chosen(visit, demo_server):
    page = visit(demo_server)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 25)")
    page.get_by_role("button", name="Use the light theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(244, 245, 248)")


def test_a_bad_url_gets_a_message_in_place(visit, demo_server):
    page = visit(demo_server, "#/diff")
    for place, words in [
        ("#/nowhere", "no page called nowhere"),
        ("#/constructor", "no page called constructor"),
        ("#/ops?step=ten", "is no step"),
        ("#/ops?step=999", "999"),
    ]:
        page.goto(demo_server.url + place)
        expect(page.locator("main .problem").first).to_contain_text(words)


def test_a_command_has_a_url_and_its_names_are_links(visit, demo_server):
    page = visit(demo_server)
    run(page, "lt -f has_inf_or_nan")
    expect(page).to_have_url(re.compile("#/command"))
    page = visit(demo_server, "#/command?line=lt%20-f%20has_inf_or_nan")
    page.locator(".output").get_by_role("link", name="standardize/div_1:0").click()
    expect(page).to_have_url(re.compile(r"#/tensor\?name=standardize/div_1:0"))


def test_a_bad_command_stays_in_the_box_beside_its_error(visit, demo_server):
    page = visit(demo_server)
    box = run(page, "pt <img src=x>")
    expect(page.locator("footer .problem")).to_be_visible()
    expect(box).to_have_value("pt <img src=x>")
    expect(page.locator("img")).to_have_count(0)
    box.press("Escape")
    expect(page.locator("footer .problem")).to_have_count(0)


def test_the_box_completes_and_recalls(visit, demo_server):
    page = visit(demo_server)
    box = run(page, "steps")
    expect(page.locator(".output h2")).to_have_text("steps")
    box.fill("pt standardize/")
    box.press("Tab")
    page.get_by_role("option", name="standardize/div_1:0").click()
    expect(box).to_have_value(re.compile("pt standardize/div_1:0"))
    box.press("ArrowUp")
    expect(box).to_have_value("steps")


def test_a_long_output_is_searched_and_fetched_as_it_scrolls(visit, demo_server):
    page = visit(demo_server)
    run(page, "ir")
    expect(page.locator(".output .line").first).to_be_visible()
    run(page, "/Backward|backward|mse_loss|cross_entropy|nll")
    expect(page.locator(".output .marked")).to_be_in_viewport()
    run(page, "/no such text")
    expect(page.locator("footer .problem")).to_contain_text("matches no such text")


def test_a_link_does_not_run_a_command_that_changes_something(visit, serve, demo_recording):
    page = visit(server := serve(demo_recording), "#/command?line=lp")
    expect(page.locator(".output")).to_contain_text("standardize/div_1")
    page.goto(f"{server.url}#/command?line=goto%203")
    expect(page.locator(".output")).to_contain_text("a link does not run it")
    page.get_by_role("link", name="Run it").click()
    expect(page.get_by_role("banner").get_by_label("Step", exact=True)).to_have_value("3")


@pytest.mark.parametrize("keeps_prefix", [False, True])
def test_it_works_under_a_proxys_prefix(visit, demo_server, keeps_prefix):
    with proxy(demo_server, "/lab/proxy/6090", keeps_prefix=keeps_prefix) as (url, _):
        page = visit(url)
        expect(page.get_by_role("heading", level=1)).to_contain_text("NaN born")
        run(page, "steps")
        expect(page.locator(".output h2")).to_have_text("steps")
        page.close()


def test_a_lost_server_is_shown_and_found_again(visit, demo_server, console_errors):
    with proxy(demo_server, "", keeps_prefix=False) as (url, is_down):
        page = visit(url)
        is_down.set()
        expect(page.locator(".lost")).to_contain_text("The server is lost")
        run(page, "steps")
        expect(page.locator("footer .problem")).to_contain_text("cannot be reached")
        page.get_by_role("link", name="Ops", exact=True).click()  # Its code is yet to be fetched.
        expect(page.locator("main .problem")).to_contain_text("cannot be reached")
        is_down.clear()
        expect(page.locator(".ops-row.marked")).to_be_visible()
        expect(page.locator(".lost")).to_be_hidden()
        run(page, "steps")
        expect(page.locator(".output h2")).to_have_text("steps")
        page.close()
    console_errors[:] = [text for text in console_errors if "502" not in text]
