"""URL normalisation and matching."""
