"""Turns a view into lines of a given width, for every front end that shows text."""

# Importing a module registers the kinds of part that it lays out.
from tdbg.ui.layout import charts, code, excerpt, grid, listing, prose, table  # noqa: F401
from tdbg.ui.layout.document import Document

__all__ = ["Document"]
