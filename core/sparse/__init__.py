"""Sparse matrices, their products, and score accumulation."""
