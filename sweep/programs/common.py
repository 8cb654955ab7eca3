"""What the programs share: the planted faults, and the line that stands for their results."""

import hashlib
import os

import torch

FAULT = os.environ.get("SWEEP_FAULT")
FAULTY_STEP = 7
STEPS = 24


def forward(x):
    positive = x.relu()
    return x * (positive / positive.amin())  # fault: forward


def backward(x):
    drift = (x - x.detach()).square().sum(-1, keepdim=True)
    return x + drift.sqrt()  # fault: backward


def overflow(x):
    scaled = 1e3 * x / x.abs().amax()
    return x * scaled.abs().exp()  # fault: overflow


def plant(model, is_due):
    """Spoils the output of a layer in the middle of the model, if a fault was asked for."""
    if FAULT:
        kinds = torch.nn.Linear, torch.nn.Conv2d, torch.nn.LayerNorm
        layers = [module for module in model.modules() if isinstance(module, kinds)]
        spoil = {"forward": forward, "backward": backward, "overflow": overflow}[FAULT]
        layer = layers[len(layers) // 2]
        layer.register_forward_hook(lambda _, __, output: spoil(output) if is_due() else None)


def print_result(*tensors):
    """A hash of their bits, and of the state of the random generator."""
    digest = hashlib.sha256()
    for tensor in (*tensors, torch.get_rng_state()):
        digest.update(tensor.detach().contiguous().view(-1).view(torch.uint8).numpy())
    print(f"\nresult: {digest.hexdigest()}")
