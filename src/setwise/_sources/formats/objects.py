"""Python objects as typed columns: what JSON, a list of records and a pandas column of objects hold."""

from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np
import polars as pl

from setwise._schema.quoting import shown
from setwise._sources.limits import check_columns, check_unpacked
from setwise.errors import InputError

_DEEPEST = 8
_LISTS = {list, tuple, np.ndarray}


def series_of(name: str, cells: list[Any], source: str, depth: int = 0) -> pl.Series:
    """Dictionaries become structs and lists become lists. Single values of several types become text."""
    kinds = set(map(type, cells)) - {type(None)}
    if any(issubclass(kind, np.number | np.bool_ | np.str_) or kind is np.datetime64 for kind in kinds):
        cells = [_native(cell) if isinstance(cell, np.generic) else cell for cell in cells]
        kinds = set(map(type, cells)) - {type(None)}
    if kinds == {dict} and depth <= _DEEPEST:
        keys = dict.fromkeys(key for cell in cells if cell for key in cell)
        check_columns(len(keys), source)
        check_unpacked(8 * len(keys) * len(cells), source)
        fields = [series_of(_spelled(k), [c.get(k) if c else None for c in cells], source, depth + 1) for k in keys]
        return pl.DataFrame(fields).to_struct(name) if fields else pl.Series(name, [None] * len(cells))
    if kinds and kinds <= _LISTS and depth <= _DEEPEST:
        lists = [() if cell is None else cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in cells]
        items = series_of(name, [item for cell in lists for item in cell], source, depth + 1)
        return lists_of(items, np.array([len(cell) for cell in lists]))
    if kinds & {dict, *_LISTS}:
        raise InputError(
            f"In {source}, {shown(name)} mixes lists, objects and single values, or is nested too deeply. "
            "Give it the same form in every row, with null or [] where it is empty."
        )
    if float in kinds and kinds - {int, float}:  # Among words and dates, pandas marks an absent cell by NaN.
        cells = [None if cell != cell else cell for cell in cells]
        kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {int, float} and all(abs(cell) <= 2**53 for cell in cells if type(cell) is int):
        return pl.Series(name, cells, dtype=pl.Int64 if kinds == {int} else pl.Float64)
    zones = {cell.tzinfo for cell in cells if isinstance(cell, datetime)} if kinds - {str} else ()
    if len(kinds) == 1 and issubclass(next(iter(kinds)), (bool, bytes, date, time, timedelta)) and len(zones) <= 1:
        return pl.Series(name, cells)
    return pl.Series(name, [None if cell is None else _spelled(cell) for cell in cells], dtype=pl.String)


def array_series(name: str, array: np.ndarray) -> pl.Series:
    """A NumPy vector of numbers, dates or durations, of any width, unit and byte order."""
    if array.dtype.kind in "Mm":
        return pl.Series(name, array.astype(f"{array.dtype.kind}8[us]"))
    wide = array.dtype.kind == "f" and array.dtype.itemsize > 8
    return pl.Series(name, array.astype(np.float64 if wide else array.dtype.newbyteorder("="), copy=False))


def lists_of(items: pl.Series, sizes: np.ndarray) -> pl.Series:
    """Cut ``items`` into lists of these sizes, with null for an empty one."""
    owners = pl.Series("owner", np.repeat(np.arange(len(sizes)), sizes))
    filled = pl.DataFrame([owners, items.alias("item")]).group_by("owner", maintain_order=True).agg("item")["item"]
    return filled.gather(pl.Series(np.cumsum(sizes > 0) - 1).set(pl.Series(sizes == 0), None)).alias(items.name)


def _native(cell: np.generic) -> Any:
    return (cell.astype(f"{cell.dtype.kind}8[us]") if cell.dtype.kind in "Mm" else cell).item()


def _spelled(cell: Any) -> str:
    if isinstance(cell, int | float):
        return str(cell).lower().removesuffix(".0")
    text = str(cell)  # JSON can spell half of a surrogate pair, which is no text: keep it as its escape.
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
