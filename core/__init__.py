"""Algorithms on arrays and plain values: no Flask, no SQL, no clock, no files."""
