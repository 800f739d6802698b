"""Assigning items to the topics of an existing tree."""
