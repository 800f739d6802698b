"""From events to sessions, mining units and features."""
