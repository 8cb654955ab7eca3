"""Tensors on a GPU: their summaries, their times, CUDA graphs and device memory."""
