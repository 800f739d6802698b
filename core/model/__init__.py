"""The stored model and the recipe: types only, with no algorithm."""
