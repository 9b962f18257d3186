"""Batches on the workers of a Dask scheduler. Only `pool` imports `distributed`."""
