"""Loading stored events as arrays."""
