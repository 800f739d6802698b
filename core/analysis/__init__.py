"""Descriptions and comparisons of mined communities."""
