"""Mapping search queries onto topics."""
