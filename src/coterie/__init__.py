"""Coterie: a personalization service built on user communities."""

__version__ = "0.1.0"
