"""The commands that say where in a run the user is, and go to another step or rank."""
