"""Lines of totals and subtotals, as spreadsheets and reports put them among a table's rows."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from setwise._sources.spelling.numbers import as_text, is_text, parse_numbers, without_currency
from setwise._sources.table import ROW, Reading, Table

_WORDS = (
    r"(?:(?:grand|sub|net|running)[ _-]?)?tota+l(?:s|e|es|t|i)?|sums?|all|overall|average|mean|result|"
    r"(?:gesamt|zwischen|end)?(?:summe|ergebnis)|(?:ins)?gesamt|somme|s[ou]m+a|razem|celkem|toplam|итого?|всего"
)
_TOTAL = rf"(?i)^\W*(?:{_WORDS})\b|\b(?:{_WORDS})\W*$|^[合总總小]\s*[计計]|^[합총소]계"
_FEWEST_ROWS = 10  # Above a last row that has no such word, and is known by its sums alone.


def is_total_word(cell: str) -> bool:
    return bool(re.search(_TOTAL, cell[:100]))


def without_totals(frame: pl.DataFrame, id_names: Sequence[str], table: Table, reading: Reading) -> pl.DataFrame:
    """Drop the rows that are worded as totals, or have no id, and whose numbers add up those of other rows.

    A company may be called Total, so the word alone is not enough.
    """
    if len(frame) < 3 or table.nested:
        return frame
    ids = frame[id_names[0]]
    suspects = ids.is_null()
    for name in id_names:
        if is_text(frame[name].dtype):
            suspects |= frame[name].cast(pl.String).str.contains(_TOTAL).fill_null(False)
    last = frame.row(-1)
    is_worded = any(isinstance(cell, str) and is_total_word(cell) for cell in last)
    has_own_name = isinstance(ids[-1], str) and ids[-1] != ids[-2] and not re.search(r"\d", ids[-1])
    is_unworded = not (suspects[-1] or is_worded) and has_own_name and len(frame) > _FEWEST_ROWS
    rows = suspects.to_numpy().copy()
    rows[-1] |= is_worded or is_unworded
    if not rows.any() or rows.sum() * 2 > len(rows):
        return frame
    columns = [column for column in frame if column.name not in (*id_names, ROW)]
    found = _adding_up(rows, columns, strict=is_unworded)
    if found.any():  # One of a set's rows may add up by chance.
        named = pl.DataFrame({"id": ids, "found": found}).filter(rows)
        found[rows] = named.select(pl.col("found").all().over("id")).to_series().to_numpy()
    # The last word after numbered sets names no set, whatever stands beside it.
    if is_worded and (ids[-1] is None or (suspects[-1] and _are_numbers(ids.filter(~rows)))):
        found[-1] = True
    if not found.any():
        return frame
    frame = frame if ROW in frame else frame.with_row_index(ROW)
    first = table.place(frame[ROW][int(found.argmax())])
    reading.findings.add("totals", table.source, row=first, more=int(found.sum()) - 1)
    return frame.filter(~found)


def _adding_up(suspects: np.ndarray, columns: list[pl.Series], *, strict: bool) -> np.ndarray:
    """Which suspects have sums or means in half of their cells. If ``strict``, the last needs sums in all."""
    places = np.flatnonzero(suspects)
    given, fitting, summing = np.zeros((3, len(places)), int)
    for column in columns:
        if not _numbers(column.gather(places)).count():
            continue
        values = _numbers(column).to_numpy()
        own, others = values[places], np.where(suspects, 0, np.nan_to_num(values))
        count = np.count_nonzero(~suspects & ~np.isnan(values))
        since_last = np.diff(np.cumsum(others)[places], prepend=0)
        # A copy of the one row above proves nothing, unless other suspects are subtotals too.
        has_block = (np.diff(places, prepend=-1) > 2) | ((np.diff(places, prepend=-1) == 2) & (len(places) > 2))
        is_sum = _near(own, others.sum()) & (np.count_nonzero(others) > 1)
        is_mean = _near(own, others.sum() / max(count, 1)) & (own != np.round(own))
        given += np.nan_to_num(own) != 0
        fitting += is_sum | is_mean | (_near(own, since_last) & has_block)
        summing += is_sum & (np.abs(own) > np.abs(others).max())
    fits = (fitting > 0) & (2 * fitting >= given)
    if strict:
        fits[-1] = summing[-1] == given[-1] > 0
    found = np.zeros(len(suspects), bool)
    found[places[fits]] = True
    return found


def _near(cells: np.ndarray, expected: np.ndarray | float) -> np.ndarray:
    """Equal but for the rounding of the cells that were added."""
    return np.isclose(cells, expected, rtol=2e-3, atol=0.005) & (cells != 0)


def _are_numbers(ids: pl.Series) -> bool:
    return not as_text(ids).cast(pl.Float64, strict=False).null_count()


def _numbers(column: pl.Series) -> pl.Series:
    if not is_text(column.dtype):
        return column.cast(pl.Float64) if column.dtype.is_numeric() else pl.Series(dtype=pl.Float64)
    text = without_currency(as_text(column))[0]
    readings = [parse_numbers(text, decimal_comma=comma) for comma in (False, True)]
    return max(readings, key=pl.Series.count)
