"""Start a program so that it, and every Python process below it, is recorded."""
