"""Mining communities, and assigning visitors to them."""
