"""The numbers and dates that programs write in place of a missing one, such as -999 and 9999-12-31."""

import numpy as np
import polars as pl

from setwise._sources.spelling.dates import is_date, seconds

_NINES = [float("9" * digits) for digits in range(2, 11)]
_UNSIGNED = (*_NINES, 99.9, 999.9, 9999.9, 999.99, 9999.99, 99999.99, 999.25, 998, 9998, 8888)
# The ends of the integer types, and the fill values of NetCDF and of single precision.
_OF_TYPES = (-32768, 32767, 65535, -(2**31), 2**31 - 1, 2**32 - 1, -(2**63), 1e20, 1e30, 9.96921e36, -3.4028235e38)
_DAYS = (
    *("0001-01-01", "1000-01-01", "1753-01-01", "1800-01-01", "1899-12-30", "1900-01-01", "1901-01-01", "1970-01-01"),
    *("2099-12-31", "2199-12-31", "2262-04-11", "2999-12-31", "4712-12-31", "9999-01-01", "9999-09-09", "9999-12-31"),
)
USUAL = {
    "numeric": np.array(sorted((*_UNSIGNED, *(-each for each in _UNSIGNED), *_OF_TYPES)), float),
    "date": np.array(_DAYS, "datetime64[s]").astype(float),
}


def are_at(cells: pl.Series, marker: float, kind: str) -> pl.Series:
    """Which Float64 cells are a marker: a number also in single precision, and a day at any hour in any zone."""
    if kind == "date":
        return (cells - marker).is_between(-14 * 3600, 48 * 3600, "left")
    is_exact = marker.is_integer() and abs(marker) < 1e19
    return cells == marker if is_exact else cells.is_in([marker, float(np.float32(marker))])


def extremes(series: pl.Series) -> pl.Series:
    """Return a few typed cells that have the same `outline` as all of them."""
    kind = "date" if is_date(series.dtype) else "numeric"
    cells = seconds(series) if kind == "date" else series.cast(pl.Float64).fill_nan(None)
    found, ends = outline(cells, kind)
    masks = [*(are_at(cells, marker, kind) for marker in found), *(cells == end for end in ends)]
    return series.gather(pl.Series([mask.arg_max() for mask in masks], dtype=pl.Int64))


def outline(cells: pl.Series, kind: str) -> tuple[list[float], pl.Series]:
    """Return the usual markers that lie beyond all other cells, and the least and greatest of those others."""
    found: list[float] = []
    while ends := [end for end in (cells.min(), cells.max()) if end is not None and end == end]:
        is_near = np.isclose(np.array(ends, float)[:, None], USUAL[kind], 1e-6, 2 * 86400 * (kind == "date")).any(0)
        new = [marker for marker in USUAL[kind][is_near].tolist() if are_at(pl.Series(ends), marker, kind).any()]
        if not new:
            break
        for marker in new:
            cells = cells.filter(~are_at(cells, marker, kind))
        found += new
    return sorted(found), pl.Series(ends, dtype=pl.Float64)
