"""Where two recordings first part, and why."""
