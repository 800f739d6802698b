"""Personal and community directories."""
