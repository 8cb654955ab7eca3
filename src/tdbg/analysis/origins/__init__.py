"""The walk from a harm back to the op that bore it, and the account of why."""
