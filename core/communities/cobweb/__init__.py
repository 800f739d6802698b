"""COBWEB conceptual clustering."""
