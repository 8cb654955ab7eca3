"""Trains in a cell of a notebook, in a Jupyter kernel. With --tdbg, the cell has the magic."""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from traitlets.config import Config

SET_UP = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parent)!r})

import torch
from common import FAULTY_STEP, STEPS, plant, print_result
from models import build

model, batch = build("bert")
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
plant(model, lambda: step == FAULTY_STEP)
losses = []
"""
TRAIN = """
for step in range(STEPS):
    loss = model(**batch()).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    losses.append(loss.detach())
"""
SHOW = "print_result(*losses, *model.state_dict().values())"

cells = [SET_UP, TRAIN, SHOW]
if "--tdbg" in sys.argv:
    cells = ["%load_ext tdbg", SET_UP, "%%tdbg" + TRAIN, SHOW]
notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
config = Config({"KernelManager": {"transport": "ipc"}})
NotebookClient(notebook, config=config, allow_errors=True, startup_timeout=300).execute()
outputs = [output for cell in notebook.cells for output in cell.outputs]
for output in outputs:
    print(output.get("text") or output.get("evalue") or output["data"]["text/plain"])
sys.exit(any(output.output_type == "error" for output in outputs))
