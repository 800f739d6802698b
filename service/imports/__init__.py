"""Import jobs, and undoing them."""
