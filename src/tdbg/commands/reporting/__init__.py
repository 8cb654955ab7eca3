"""`report`, `findings` and `why`: the verdict on a recording, and on any tensor of it."""
