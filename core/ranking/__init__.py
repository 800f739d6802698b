"""Candidate retrieval, reranking and explanations."""
