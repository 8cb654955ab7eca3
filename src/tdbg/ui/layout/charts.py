"""Histograms, heat maps and plots."""
