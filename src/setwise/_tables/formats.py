"""Choosing a source's reader."""

import os
from pathlib import Path
from typing import Any

import polars as pl

from setwise._tables.names import clean_names
from setwise._tables.table import Reading, Table
from setwise.errors import InputError


def open_table(source: Any, reading: Reading) -> Table:
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if not path.exists():
            raise InputError(f"There is no file at '{path}'. Check the path.")
        frame = pl.read_parquet(path) if path.suffix == ".parquet" else pl.read_csv(path, infer_schema=False)
    else:
        frame = source.clone() if isinstance(source, pl.DataFrame) else pl.from_pandas(source)
    frame.columns = clean_names(frame.columns, "The table")
    return Table.of(frame, "The table")
