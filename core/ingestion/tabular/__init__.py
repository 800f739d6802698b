"""CSV, TSV and JSON Lines files of events and items."""
