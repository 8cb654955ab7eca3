"""Who the server answers, and what it says when it cannot start."""

import http.client
import json
import socket
import subprocess
import sys
from urllib.parse import parse_qs, urlsplit

import pytest

from tdbg.ui.shell import Shell
from tdbg.ui.web.desk import Desk


def token_of(server):
    return parse_qs(urlsplit(server.url).query)["token"][0]


def ask(server, path, *, body=None, token=True, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", urlsplit(server.url).port, timeout=60)
    headers |= {"x-tdbg-token": token_of(server) if token is True else token} if token else {}
    connection.request("GET" if body is None else "POST", path, body, headers)
    response = connection.getresponse()
    response.text = response.read().decode()
    connection.close()
    return response


def refusal_of(folder, *options):
    command = [sys.executable, "-m", "tdbg", "web", folder, "--no-browser", *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (2, "")
    assert "Traceback" not in done.stderr
    return done.stderr


def test_it_listens_on_loopback_and_ends_well_when_told_to(tdbg_web, demo_recording):
    server = tdbg_web(demo_recording)
    assert urlsplit(server.url).hostname == "127.0.0.1"
    assert json.loads(ask(server, "/api/state").text)["status"] == "nonfinite"
    assert "other machines" not in server.stop()
    assert server.process.returncode == 0


@pytest.mark.parametrize("path", ["/", "/api/state", "/api/overview", "/static/x/main.js"])
@pytest.mark.parametrize("token", [None, "wrong", "é"])
def test_nothing_is_served_without_the_token(demo_server, path, token):
    response = ask(demo_server, path, token=token)
    assert response.status == 403
    assert "the token is missing or wrong" in response.text
    assert token_of(demo_server) not in response.text


def test_a_command_needs_the_token_too(demo_server):
    assert ask(demo_server, "/api/command", body='{"line": "lt"}', token=None).status == 403
    assert ask(demo_server, "/api/command", body='{"line": "lt"}').status == 200


def test_a_foreign_host_or_origin_is_refused_despite_the_token(demo_server):
    for header in ({"Host": "other.example"}, {"Origin": "http://other.example"}):
        response = ask(demo_server, "/api/state", **header)
        assert (response.status, "--allow-host" in response.text) == (403, True)
    for origin in ("null", "http://127.0.0.1:1", "http://["):
        assert ask(demo_server, "/api/state", Origin=origin).status == 403


def test_a_tunnel_may_have_another_port(demo_server):
    headers = {"Host": "localhost:9999", "Origin": "http://localhost:9999"}
    assert ask(demo_server, "/api/state", **headers).status == 200


def test_a_name_can_be_allowed(tdbg_web, demo_recording):
    server = tdbg_web(demo_recording, "--allow-host", "Lab.example")
    assert ask(server, "/api/state", Host="lab.example:443").status == 200
    assert ask(server, "/api/state", Origin="https://lab.example").status == 200
    assert ask(server, "/api/state", Host="other.example").status == 403


def test_only_the_pages_own_files_are_served(demo_server):
    folder = f"/static/{token_of(demo_server)}"
    assert ask(demo_server, f"{folder}/main.js", token=None).status == 200
    for name in ("../app.py", "%2e%2e/app.py", "pages", "nothing.js"):
        assert ask(demo_server, f"{folder}/{name}").status == 404


def test_the_page_may_load_nothing_from_elsewhere(demo_server):
    response = ask(demo_server, "/")
    assert "default-src 'none'" in response.getheader("content-security-policy")
    assert response.getheader("referrer-policy") == "no-referrer"
    assert "//" not in response.text


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("[1]", "a JSON object"),
        ("{", "a JSON object"),
        ("[" * 100_000, "a JSON object"),
        ("{}", "line"),
        ('{"line": "lt", "step": "ten"}', "step"),
        ('{"line": "lt", "step": 999}', "999"),
    ],
    ids=range(6),
)
def test_a_bad_request_is_told_why(demo_server, body, words):
    response = ask(demo_server, "/api/command", body=body)
    assert words in json.loads(response.text)["error"]


def test_a_busy_port_is_named(demo_recording):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port} is in use" in refusal_of(demo_recording, "--port", str(port))


def test_other_bad_options_are_named(demo_recording, tmp_path):
    assert "from 0 to 65535" in refusal_of(demo_recording, "--port", "70000")
    assert "nothing" in refusal_of(tmp_path / "nothing", "--port", "0")


def test_the_first_step_is_read_before_a_page_asks_for_it(demo_recording):
    desk = Desk(Shell(demo_recording))
    assert not desk.shell.cursor._indexes
    desk.read_ahead()
    assert [*desk.shell.cursor._indexes] == [desk.state()["first_step"]]
