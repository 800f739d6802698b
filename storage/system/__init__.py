"""File locks, disk space and memory."""
