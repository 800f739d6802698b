"""The SQL for each group of tables."""
