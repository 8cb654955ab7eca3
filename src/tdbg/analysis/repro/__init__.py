"""Reproductions: choosing the few ops that lead to a fault, and checking the script of them."""
