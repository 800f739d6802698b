"""Model files, uploaded text, secrets and their replication between nodes."""
