"""Browsing, searching and joining communities and themes."""
