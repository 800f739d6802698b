"""Recipes, the model registry and the rebuild schedule."""
