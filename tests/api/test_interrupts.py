"""Signals that come while a recording is being saved."""

import signal

import pytest
import torch

import tdbg
from tdbg.sinks.flight import FlightRecorder


@pytest.fixture
def interrupt(tmp_path, monkeypatch):
    """Sends a signal so many times, at the first call of a method that writes."""
    monkeypatch.chdir(tmp_path)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def arrange(method, times=1, number=signal.SIGINT, handler=signal.default_int_handler):
        original, numbers = getattr(FlightRecorder, method), [number] * times

        def write(*args, **kwargs):
            while numbers:
                signal.raise_signal(numbers.pop())
            return original(*args, **kwargs)

        signal.signal(number, handler)
        monkeypatch.setattr(FlightRecorder, method, write)

    yield arrange
    for number, handler in handlers.items():
        signal.signal(number, handler)


def train(x, **options):
    """Gives what ended it, as a KeyboardInterrupt must not reach pytest."""
    try:
        with tdbg.record("rec", **options):
            model = torch.nn.Linear(1, 1)
            optimizer = torch.optim.SGD(model.parameters())
            for _ in range(2):
                model(torch.tensor([x]).log()).backward()
                optimizer.step()
    except BaseException as error:
        return type(error)


@pytest.mark.parametrize(("keep_going", "ending"), [(False, tdbg.Harm), (True, KeyboardInterrupt)])
def test_ctrl_c_waits_until_a_harm_is_saved_and_told(interrupt, capfd, keep_going, ending):
    interrupt("set_harm")
    assert train(-1.0, keep_going=keep_going) is ending
    assert tdbg.open("rec").origin.op == "log"
    said = capfd.readouterr().err
    assert said.index("Another Ctrl-C gives that up") < said.index("NaN born")
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_so_does_a_handler_of_the_programs_and_then_it_runs(interrupt):
    def leave(number, frame):
        raise SystemExit(number)

    interrupt("set_halt", number=signal.SIGTERM, handler=leave)
    assert train(2.0, watch="max > 0 op=log stop") is SystemExit
    assert tdbg.open("rec").run("report").data["stopped"]
    assert signal.getsignal(signal.SIGTERM) is leave


def test_a_second_one_gives_up_and_the_harm_is_still_not_denied(interrupt, capfd):
    interrupt("set_harm", times=2)
    assert train(-1.0) is KeyboardInterrupt
    said = capfd.readouterr().err
    assert "NaN or Inf was found in step 0, but the recording was not saved in full" in said
    assert "no harmful" not in said
    report = tdbg.open("rec").run("report")
    assert report.data["status"] == "incomplete"
    assert "saving was interrupted" in " ".join(str(report).split())
