"""A recorded step as it would have gone with another value or a wider type."""
