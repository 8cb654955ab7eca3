"""`report` and `findings`: the verdict on a recording."""
