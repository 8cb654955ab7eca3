"""The commands that list and follow a step's tensors, nodes and source."""
