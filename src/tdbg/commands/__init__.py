"""Commands. Each returns a view, and none prints."""
