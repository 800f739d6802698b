"""Execution support: JIT compilation, partitioned data, progress and hashing."""
