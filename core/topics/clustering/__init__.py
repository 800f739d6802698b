"""Learning a topic tree by agglomerative clustering."""
