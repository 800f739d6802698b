"""The demo on a synthetic portal."""
