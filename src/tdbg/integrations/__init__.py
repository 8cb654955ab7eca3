"""tdbg inside other tools: pytest and IPython."""
