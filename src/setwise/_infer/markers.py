"""Deciding whether a value such as -999 or 9999-12-31 stands for a missing one."""

import polars as pl

from setwise._sources.spelling.markers import outline
from setwise._sources.spelling.numbers import number_text

_YEAR = 365.25 * 86400


def far_markers(cells: pl.Series, kind: str) -> tuple[float, ...]:
    """Return the usual markers among these Float64 cells that lie too far from the other cells to be values."""
    markers, ends = outline(cells, kind)
    if not len(ends):  # Only an end of the calendar is a marker without other cells to compare with.
        return tuple(each for each in markers if kind == "date" and abs(each) > 200 * _YEAR)
    low, high = ends
    if kind == "date":
        return tuple(each for each in markers if max(low - each, each - high) > 11 * _YEAR)
    return tuple(each for each in markers if _is_far(each, low, high))


def _is_far(marker: float, low: float, high: float) -> bool:
    gap, span = max(low - marker, marker - high), high - low
    if marker < 0:
        return low >= 0 or gap > (span if marker <= -998 else 4 * span)
    are_prices = number_text(low).endswith("9") and number_text(high).endswith("9")
    return span > 0 and not are_prices and gap > (3 * span if marker >= 998 else 8 * span)
