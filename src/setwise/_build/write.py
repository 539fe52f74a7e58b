"""Writing a table of columns as CSV or Parquet."""

import gzip
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl

from setwise._files import PathLike, atomic_output
from setwise._schema.quoting import shown
from setwise._sources.limits import check_not_forked
from setwise.errors import InputError, OutputError, SetwiseWarning

_ENDINGS = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".pq")
_FORMULA = r"^(?:\s*[=+\-@＝＋－＠]|[\t\r])"
_PLAIN_NUMBER = r"^[+-](?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?$|^[+-]$"


def check_table_path(path: PathLike) -> None:
    """Refuse a file name whose ending names no format that `write_predictions` writes."""
    if not Path(path).name.lower().endswith(_ENDINGS):
        raise OutputError(f"Cannot tell the format of '{path}'. End its name with .csv, .tsv, .csv.gz or .parquet.")


def write_predictions(path: PathLike, columns: Mapping[str, np.ndarray], *, escape_formulas: bool = True) -> None:
    """Write equally long columns atomically, in the format that the ending of ``path`` names.

    In CSV, a name or cell that a spreadsheet would run as a formula gets an apostrophe in front, with a warning.
    """
    check_table_path(path)
    check_not_forked()
    ending = Path(path).name.lower()
    series = [output_series(name, np.asarray(column)) for name, column in columns.items()]
    if len({len(column) for column in series}) > 1:
        raise InputError("The columns to write have different lengths.")
    with atomic_output(path) as scratch:
        try:
            if ending.endswith((".parquet", ".pq")):
                pl.DataFrame(series).write_parquet(scratch)
                return
            series = [_spelled(column) for column in series]
            frame = pl.DataFrame(_escaped(series) if escape_formulas else series)
            separator = "\t" if ending.removesuffix(".gz").endswith(".tsv") else ","
            with scratch.open("wb") as file:
                if ending.endswith(".gz"):
                    file.write(gzip.compress(frame.write_csv(separator=separator).encode(), 6, mtime=0))
                else:
                    frame.write_csv(file, separator=separator)
        except pl.exceptions.PolarsError as error:  # How Polars reports a full disk while writing Parquet.
            raise OSError(str(error)) from error


def output_series(name: str, column: np.ndarray) -> pl.Series:
    if column.dtype.kind == "M":
        is_known = np.datetime_data(column.dtype)[0] in ("D", "ms", "ns")
        return pl.Series(name, column if is_known else column.astype("datetime64[us]"))
    if column.dtype.kind in "biuf":
        return pl.Series(name, column, nan_to_null=True)
    return pl.Series(name, [None if cell is None else str(cell) for cell in column.tolist()], dtype=pl.String)


def _spelled(column: pl.Series) -> pl.Series:
    """Dates in ISO form, without a time of day if all are at midnight."""
    if column.dtype != pl.Datetime:
        return column
    return column.dt.to_string("%Y-%m-%d" if (column == column.dt.truncate("1d")).all() else "%Y-%m-%dT%H:%M:%S%.f")


def _escaped(columns: list[pl.Series]) -> list[pl.Series]:
    changed: list[pl.Series] = []

    def escape(text: pl.Series) -> pl.Series:
        risky = (text.str.contains(_FORMULA) & ~text.str.contains(_PLAIN_NUMBER)).fill_null(False)
        changed.append(text.filter(risky).alias(""))
        return ("'" + text).zip_with(risky, text) if risky.any() else text

    names = escape(pl.Series([column.name for column in columns], dtype=pl.String))
    columns = [
        (escape(column) if column.dtype == pl.String else column).alias(name)
        for column, name in zip(columns, names, strict=True)
    ]
    if len(cells := pl.concat(changed)):
        warnings.warn(
            f"A spreadsheet would run {len(cells):,} of the cells as formulas, such as "
            f"{shown(cells[0])}, so each got an "
            "apostrophe in front. Pass --no-escape-formulas, or write Parquet, to keep them as they are.",
            SetwiseWarning,
            stacklevel=3,
        )
    return columns
