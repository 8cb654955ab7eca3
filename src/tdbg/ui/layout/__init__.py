"""Turns a view into lines of a given width, for every front end that shows text."""

# Importing a module registers the kinds of part that it lays out.
from tdbg.ui.layout import (  # noqa: F401
    code,
    excerpt,
    grid,
    heat_map,
    histogram,
    listing,
    plot,
    prose,
    table,
)
from tdbg.ui.layout.document import Document

__all__ = ["Document"]
