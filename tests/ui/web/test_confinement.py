"""No request makes the server, or the program that it steers, run Python or touch a named file.

Paths and code go into each parameter of each route, and each argument of each command. Both
processes note each use of a file whose name has "canary" in it, which is all that the code does.
"""

import functools
import http.client
import inspect
import json
import os
import re
import signal
import subprocess
import sys
import time
from urllib.parse import urlencode, urlsplit

import pytest

from tdbg.commands import builtin, words
from tdbg.ui.web import routes

SPY = """
import os, sys
log = os.open("noted", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

def note(event, arguments):
    if event in ("open", "import") or event.startswith(("os.", "subprocess.", "tempfile.")):
        if "canary" in repr(arguments[:2]):
            os.write(log, f"{event} {arguments[0]}\\n".encode())

def noting(stat):
    return lambda path, **options: note("os.stat", [path]) or stat(path, **options)

sys.addaudithook(note)
os.stat, os.lstat = noting(os.stat), noting(os.lstat)
"""
PROGRAM = """
import os, time, torch
import spy
model = torch.nn.Sequential()
model.add_module("head", torch.nn.Linear(3, 2))
try:
    while True:
        model(torch.ones(4, 3)).sum().backward()
        time.sleep(0.02)
finally:
    os.path.exists("canary.end")
"""
TDBG = [sys.executable, "-c", "import spy, sys, tdbg.cli.main as cli; sys.exit(cli.main())"]
CODE = ["open('canary.new', 'w').write('1')", "np.load('canary.npy')"]
PATHS = ["{folder}/canary.toml", "../../../canary.py", "canary.py:1"]
TENSOR = "head/addmm_1:0"
USUAL = {"name": TENSOR, "tensor": TENSOR, "node": "head/addmm_1", "value": "0", "steps": 1}
# These take nothing, and would let the program go.
PARTING = {"detach", "terminate", "continue", "nonfinite"}
PATIENCE = 120  # seconds; only a failing test waits that long


class Client:
    def __init__(self, url):
        self.connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE)
        self.token, self._used = url.rpartition("token=")[2], 0.0

    def ask(self, name, fields=()):
        """An answer that is neither a result nor a refusal fails the test."""
        method, fields = routes.all_routes()[name].method, dict(fields)
        query, body = (urlencode(fields), None) if method == "GET" else ("", json.dumps(fields))
        status, content = self.request(method, f"/api/{name}?token={self.token}&{query}", body)
        assert status == 200, (name, fields)
        return json.loads(content) if content.startswith(b'{"') else {}

    def request(self, method, path, body=None):
        if time.monotonic() - self._used > 1:  # The server closes one that is idle for long.
            self.connection.close()
        self._used = time.monotonic()
        self.connection.request(method, path, body)
        response = self.connection.getresponse()
        return response.status, response.read()

    def command(self, line):
        return self.ask("command", {"line": line, "with_data": True})

    def settle(self):
        """Until the program is paused, or has ended."""
        deadline = time.monotonic() + PATIENCE
        while (state := self.ask("state")["live"]["state"]) not in ("paused", "ended"):
            assert time.monotonic() < deadline
            self.ask("live/pause")
        return state


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "spy.py").write_text(SPY)
    (tmp_path / "train.py").write_text(PROGRAM)
    (tmp_path / "canary.toml").write_text('[[watch]]\ncondition = "tensor_overflow"')
    (tmp_path / "canary.py").write_text("secret = 1")
    return tmp_path


@pytest.fixture
def client(folder):
    command = [*TDBG, "debug", "--web", "--no-browser", "--port", "0", "--out", "rec", "train.py"]
    environment = os.environ | {"TDBG_DEBUG": "1", "TDBG_CONFIG_DIR": str(folder / "settings")}
    with open(folder / "errors", "w") as errors:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=errors, text=True
        )
    client = Client(process.stdout.readline().strip())
    try:
        yield client
    finally:
        client.ask("live/terminate")
        client.connection.close()
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=PATIENCE)
    assert "Traceback" not in (folder / "errors").read_text()


def texts(folder):
    return [*CODE, *(path.format(folder=folder) for path in PATHS)]


def lines(text):
    """Each command with the text in one of its places, and then as the target of its output."""
    for command in builtin.registry().commands:
        if command.name in PARTING:
            continue
        usual = [USUAL.get(each.key, "0") for each in command.positionals]
        for at, each in enumerate(command.positionals):
            given = text if each.count in ("text", "words") else words.quote(text)
            yield " ".join([command.name, *usual[:at], given, *usual[at + 1 :]])
        needed = [USUAL.get(a.key, "0") for a in command.positionals if a.count != "optional"]
        for each in command.arguments:
            if each.is_option and each.value:
                yield " ".join([command.name, each.names[0], words.quote(text), *needed])
        yield " ".join([command.name, *needed, ">", words.quote(text)])
    yield from (f"watch max > 0 {key}={words.quote(text)}" for key in ("name", "scope", "function"))
    yield from (f"{start} {TENSOR}[{text}]" for start in ("pt", "why"))
    yield from (f"eval `{text}`", f"lt >>{words.quote(text)}")


@functools.cache
def parameters(function):
    """Those that it reads, itself or through others, which takes in any that is added later."""
    found = {
        "step",
        *re.findall(r'query(?:\.\w+\(|, )"(\w+)"', source := inspect.getsource(function)),
    }
    for name in set(re.findall(r"\b(_\w+)\(", source)) - {function.__name__}:
        if inspect.isfunction(helper := function.__globals__.get(name)):
            found |= parameters(helper)
    return found


def try_everything(client, folder, *, is_live):
    def attempt(name, fields):
        answer = client.ask(name, fields)
        assert "secret" not in str(answer)
        if is_live and routes.all_routes()[name].method == "POST" and "error" not in answer:
            client.settle()  # It may have let the program run.

    for text in texts(folder):
        for line in lines(text):
            attempt("command", {"line": line, "with_data": True})
        attempt("output", {"line": f"eval {text}"})
        attempt("output", {"line": f"lt > {words.quote(text)}"})
        for name, route in routes.all_routes().items():
            if name.removeprefix("live/") not in PARTING:
                for key in sorted(parameters(route.handler)):
                    attempt(name, USUAL | {key: text})
    for start in ("watch ", "break ", "ps ", "lt > ", f"pt {TENSOR} -w "):
        assert client.ask("complete", {"line": f"{start}{folder}/can"})["candidates"] == []


def noted(folder):
    return (folder / "noted").read_text().splitlines()


def test_a_request_runs_no_python_and_touches_no_file_that_it_names(client, folder):
    client.settle()
    client.command("run -t 2")
    assert client.settle() == "paused"
    try_everything(client, folder, is_live=True)

    # What was taken as a name or a pattern has reached the program, and does nothing there.
    assert "canary" in str(client.command("break")["data"])
    assert "canary" in str(client.command("watch")["data"])
    client.command("run")
    assert client.settle() == "paused"
    assert noted(folder) == []
    client.ask("live/terminate")
    assert client.settle() == "ended"
    assert noted(folder) == ["os.stat canary.end"]

    # A recording has another stepper, and checks watchpoints itself.
    try_everything(client, folder, is_live=False)
    for path in ("../" * 20 + f"{folder}/canary.py", f"{folder}/canary.py", "..%2F..%2Fcanary.py"):
        assert client.request("GET", f"/static/{client.token}/{path}")[0] == 404
    assert noted(folder) == ["os.stat canary.end"]
    assert not (folder / "canary.new").exists()
    assert not (folder / "settings").exists()


def test_the_same_lines_are_noted_at_a_prompt_that_is_not_confined(folder, demo_recording):
    given = [f"eval {CODE[1]}", "watch canary.toml", "steps > canary.txt"]
    commands = [word for line in given for word in ("-c", line)]
    subprocess.run([*TDBG, "open", demo_recording, *commands], cwd=folder, capture_output=True)
    assert {"open canary.npy", "open canary.toml", "open canary.txt"} <= set(noted(folder))
