"""Backup, restore, transfer and deletion across tables."""
