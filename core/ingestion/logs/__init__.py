"""Parsing and cleaning access logs."""
