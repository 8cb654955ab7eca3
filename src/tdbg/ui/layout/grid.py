"""The elements of an array, under their indices."""
