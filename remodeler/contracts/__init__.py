"""A contract says which sizes a signature allows, and which changes would break a caller."""
