"""The build pipeline, and fitting the reranker."""
