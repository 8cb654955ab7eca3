"""Front ends, which render views."""
