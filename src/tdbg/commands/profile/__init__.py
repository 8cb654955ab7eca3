"""`lp`, and the costs that `ps` shows."""
