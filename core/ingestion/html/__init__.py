"""Text extraction from HTML, and which URLs may be fetched."""
