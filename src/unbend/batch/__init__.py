"""Batch processing: input discovery, output paths, and one job per file on local threads or a Dask cluster."""
