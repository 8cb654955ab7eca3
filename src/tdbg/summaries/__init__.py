"""Summaries of tensors in host memory, each made in one pass."""

from tdbg.summaries.kernels import KERNEL, Reader
from tdbg.summaries.reading import reader, summarize

__all__ = ["KERNEL", "Reader", "reader", "summarize"]
