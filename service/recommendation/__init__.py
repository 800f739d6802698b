"""Assignments, recommendations and directories for a visitor."""
