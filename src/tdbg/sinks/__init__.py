"""Where captured data goes."""
