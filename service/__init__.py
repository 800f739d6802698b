"""Use cases, shared by the HTTP interface and the command line."""
