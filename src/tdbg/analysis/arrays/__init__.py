"""Passes over one array of any size: its digits, slices, histogram and tiles."""
