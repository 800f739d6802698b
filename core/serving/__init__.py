"""A model combined with the live catalogue."""
