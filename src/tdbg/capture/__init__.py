"""What to keep of a running program, and when to stop it. Knows no framework."""
