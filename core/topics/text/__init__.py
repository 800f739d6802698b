"""Tokenising and vectorising item text."""
