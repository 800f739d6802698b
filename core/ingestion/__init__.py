"""Parsing files and pages into validated records."""
