"""The vocabulary of all other packages. It imports none of them."""
