"""Fetching the text of a site's pages."""
