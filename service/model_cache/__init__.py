"""The models that a process keeps open, updated with the live catalogue."""
