"""Runs fits side by side, on loky's processes or on a Dask cluster."""
