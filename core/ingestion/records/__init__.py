"""Values, columns and events that every input format shares."""
