"""User profiles, attributes, merges, peers and community members."""
