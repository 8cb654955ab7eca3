"""`diff`: where two runs first part."""
