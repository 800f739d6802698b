"""Subcommands and their shared options."""
