"""CORS and request logging."""
