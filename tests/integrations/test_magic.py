"""`%%tdbg`, in a real kernel."""

import os
from types import SimpleNamespace

import pytest
from jupyter_client.manager import start_new_kernel

TRAINING = """
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(5):
    loss = model(torch.full((2, 4), 2.5 - step).log()).sum()  # <b>origin</b>
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
step * 10
"""


@pytest.fixture
def run_cell(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.tdbg]\nmax-disk = "50MB"\n')
    environment = {k: v for k, v in os.environ.items() if k != "TDBG_DIR"}
    environment["IPYTHONDIR"] = str(tmp_path / "ipython")
    manager, client = start_new_kernel(cwd=tmp_path, env=environment)

    def run(code):
        cell = SimpleNamespace(printed="", shown=[], value=None, error=None)

        def take(message):
            kind, content = message["msg_type"], message["content"]
            if kind == "stream":
                cell.printed += content["text"]
            elif kind == "display_data":
                cell.shown.append(content["data"])
            elif kind == "execute_result":
                cell.value = content["data"]["text/plain"]
            elif kind == "error":
                cell.error = "\n".join(content["traceback"])

        reply = client.execute_interactive(code, output_hook=take, stop_on_error=False, timeout=600)
        cell.status = reply["content"]["status"]
        return cell

    yield run
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_a_cell_is_recorded_and_the_kernel_goes_on(run_cell, tmp_path):
    assert run_cell("%load_ext tdbg\nimport time, torch, tdbg").status == "ok"

    harmed = run_cell(f"%%tdbg{TRAINING}")
    [report] = harmed.shown
    assert "NaN born in the forward pass of step 3" in report["text/plain"]
    assert "5 |" in report["text/plain"] and "# <b>origin</b>" in report["text/plain"]
    assert "&lt;b&gt;origin" in report["text/html"]
    assert "pyproject.toml sets max-disk" in harmed.printed
    assert harmed.status == "error" and harmed.value is None
    assert harmed.error.startswith("tdbg.Harm: ") and "\n" not in harmed.error

    opening = harmed.error.partition("To inspect it: ")[2]
    after = run_cell(f"step, model.weight.isfinite().all().item(), {opening}.origin.line")
    assert after.value == "(3, True, 5)"

    going = run_cell(f"%%tdbg --keep-going --out 'my runs/{{time}}'{TRAINING}")
    assert (going.status, going.value, len(going.shown)) == ("ok", "40", 1)
    assert len(list(tmp_path.glob("my runs/2*/recording.json"))) == 1

    healthy = run_cell(f"%%tdbg{TRAINING.replace('2.5', '9.5')}%time x = 1")
    assert healthy.status == "ok" and "no harmful NaN or Inf in 5 steps" in healthy.printed

    timed = run_cell(f"%%tdbg\n%%time{TRAINING}")
    assert "born in the forward pass of step 3" in timed.shown[0]["text/plain"]

    failed = run_cell("%%tdbg\n\nx = 2\n{}[x]")
    assert "KeyError" in failed.error and "line 4" in failed.error
    assert "--keep-going" in run_cell("%%tdbg --help\nx = 3").printed
    assert (
        "--keep-going" in run_cell("print(get_ipython().find_cell_magic('tdbg').__doc__)").printed
    )
    assert run_cell("%%tdbg\nx + 1;").value is None
    for options, complaint in [("--lihgt", "--light?"), ("--out '", "quot"), ("--out .", "exists")]:
        refused = run_cell(f"%%tdbg {options}\nx = 4")
        assert refused.status == "error" and complaint in refused.printed and not refused.error
    assert run_cell("x").value == "2"
