"""Cluster mining: the maximal cliques of the feature graph."""
