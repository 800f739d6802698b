"""The database interface, with its SQLite and PostgreSQL implementations."""
