"""The channel between a paused program and the prompt that steers it."""
