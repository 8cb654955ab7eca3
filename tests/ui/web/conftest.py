"""A real `tdbg web`, and a real Chromium on its page."""

import contextlib
import runpy
import subprocess
import sys
import threading
from dataclasses import dataclass

import pytest
from playwright.sync_api import expect, sync_playwright

import tdbg
from tdbg.ui.shell import Shell
from tdbg.ui.web.desk import Desk
from tdbg.ui.web.server import Listener, Server

_PATIENCE_MS = 30_000


@dataclass
class Process:
    process: subprocess.Popen
    url: str

    def stop(self):
        """Gives what it wrote to standard error."""
        self.process.terminate()
        return self.process.communicate(timeout=30)[1]


@contextlib.contextmanager
def in_process(folder, *options):
    command = [sys.executable, "-m", "tdbg", "web", folder, "--no-browser", "--port", "0", *options]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    server = Process(process, process.stdout.readline().strip())
    try:
        assert server.url.startswith("http://"), process.stderr.read()
        yield server
    finally:
        errors = server.stop() if process.returncode is None else ""
    assert "Traceback" not in errors, errors


@contextlib.contextmanager
def on_thread(folder):
    """The same server, spared the seconds that importing tdbg and PyTorch takes."""
    listener = Listener("127.0.0.1", 0, [])
    with listener.socket, contextlib.closing(Desk(Shell(folder))) as desk:
        server = Server(desk, listener)
        thread = threading.Thread(target=server.run, args=([listener.socket],), daemon=True)
        thread.start()
        try:
            yield listener
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(autouse=True)
def bugs_are_not_caught(monkeypatch):
    """The server then answers with an error that the browser logs, which fails the test."""
    monkeypatch.setenv("TDBG_DEBUG", "1")


@pytest.fixture
def tdbg_web():
    """Starts `tdbg web FOLDER [options]`, until the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda folder, *options: stack.enter_context(in_process(folder, *options))


@pytest.fixture
def serve():
    """Serves a folder, until the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda folder: stack.enter_context(on_thread(folder))


@pytest.fixture(scope="module")
def serve_for_module():
    """As `serve`, for tests that change nothing in the server and so can share it."""
    with contextlib.ExitStack() as stack:
        yield lambda folder: stack.enter_context(on_thread(folder))


@pytest.fixture(scope="module")
def record_for_module(tmp_path_factory):
    """Records a healthy program, as train.py, in this process. The folder lies beside that."""

    def record(source, **options):
        script = tmp_path_factory.mktemp("program") / "train.py"
        script.write_text(source)
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(script.parent)
            with tdbg.record(script.with_name("rec"), **options):
                runpy.run_path(str(script))
        return script.with_name("rec")

    return record


@pytest.fixture(scope="module")
def demo_server(serve_for_module, demo_recording):
    return serve_for_module(demo_recording)


# Not for the session: Playwright keeps an event loop running, and other tests start their own.
@pytest.fixture(scope="module")
def browser(chromium):
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture
def console_errors():
    """A test that cuts the connection on purpose takes out the errors that it expects."""
    errors = []
    yield errors
    assert errors == []


@pytest.fixture
def visit(browser, serve, tdbg_web, console_errors):
    """Opens a server's page at a hash such as "#/graph", and waits until it is shown.

    It depends on the servers' fixtures, so that the page is closed before them.
    """
    context = browser.new_context(viewport={"width": 1280, "height": 720}, reduced_motion="reduce")
    context.set_default_timeout(_PATIENCE_MS)

    def note(message):
        if message.type == "error":
            console_errors.append(message.text)

    def open_page(server, place=""):
        page = context.new_page()
        page.on("console", note)
        page.on("pageerror", lambda error: console_errors.append(error.stack))
        page.goto(getattr(server, "url", server) + place)
        expect(page.locator("main")).to_have_attribute("aria-busy", "false")
        return page

    yield open_page
    context.close()
