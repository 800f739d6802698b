"""Exports, comparisons and other reports on a model."""
