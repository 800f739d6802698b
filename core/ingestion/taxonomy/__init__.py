"""Taxonomy files: paths, tables and SKOS."""
