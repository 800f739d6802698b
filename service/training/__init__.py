"""The build job, locally or on a Dask cluster."""
