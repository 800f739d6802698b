"""Ranking signals: their registry, their algorithms, and the table that merges them."""
