"""A recorded program from outside: whether it still runs, and the channel that steers it."""
