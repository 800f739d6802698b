"""Assigning a visitor to communities at request time."""
