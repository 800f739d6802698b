"""The topic tree: its sources, learning it, and mapping items and queries onto it."""
