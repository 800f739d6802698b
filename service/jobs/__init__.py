"""The job queue, and the state of a running job."""
