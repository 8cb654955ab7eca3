"""PyTorch: capture through a dispatch mode, and the running of single ops for replay."""
