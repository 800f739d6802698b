"""The HTTP interface: a blueprint, with its schemas, per resource."""
