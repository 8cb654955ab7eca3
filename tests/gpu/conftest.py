"""These tests need an NVIDIA GPU, and are not collected without one.

The exception is the kernel's, which run in Triton's interpreter wherever Triton is installed.
"""

import importlib.util

import torch

collect_ignore_glob = ["programs/*"]
if not torch.cuda.is_available():
    collect_ignore_glob += ["test_cuda_*.py"]
    if importlib.util.find_spec("triton") is None:
        collect_ignore_glob += ["test_kernel.py"]
