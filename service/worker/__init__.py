"""Background processes: job dispatch, replication and kernel warm-up."""
