"""Histograms, heat maps and plots."""

# Importing a module registers the kind of part that it lays out.
from tdbg.ui.layout import heat_map, histogram, plot  # noqa: F401
