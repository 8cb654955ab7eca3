"""Any tensor of a recording, computed again from its block's leaves."""
