"""Columns that only number or name the rows or the sets."""

from collections.abc import Iterator

import numpy as np

from setwise._audit.sample import FEWEST_SETS, Sample, sample_of
from setwise._sets import Sets, id_numbers


def naming_columns(table: Sets) -> list[int]:
    """Return the places of both sorts."""
    sample = sample_of(table)
    if len(sample.chosen) < FEWEST_SETS:
        return []
    return [place for place, _ in counters(table, sample)] + names(table, sample)


def counters(table: Sets, sample: Sample) -> Iterator[tuple[int, str]]:
    """Columns of distinct whole numbers that fill their range, or nearly fill it and rise through the file.

    Each comes with what it numbers: ``rows`` or ``sets``.
    """
    stored = table._stored
    once = np.unique(sample.rows, return_index=True)[1]
    if stored.row_numbers is not None:
        once = once[np.argsort(stored.row_numbers[sample.rows[once]])]
    with np.errstate(invalid="ignore"):
        integral = (sample.values % 1 == 0).all(axis=0)
    for index in np.flatnonzero(integral).tolist():
        column, cells = table.columns[index], sample.values[:, index]
        if column.kind != "numeric" or column.name in (table.roles.time, *table.roles.geometry):
            continue
        span, distinct = np.ptp(cells) + 1, len(np.unique(cells))
        rising = (np.diff(cells[once]) > 0).all() and span <= 10 * len(stored.values)
        if distinct == len(once) >= FEWEST_SETS and (span <= len(stored.values) or rising):
            yield index, "rows"
        elif (
            distinct == len(sample.chosen)
            and span <= len(table)
            and (cells == cells[sample.firsts][sample.owner]).all()
        ):
            yield index, "sets"


def names(table: Sets, sample: Sample) -> list[int]:
    """Columns of categories of which almost none occurs under two ids, in the whole table as far as it is known."""
    ids, found = id_numbers(table)[sample.chosen][sample.owner], []
    for place, column in enumerate(table.columns):
        given = ~np.isnan(sample.values[:, place])
        if column.kind != "categorical" or column.meaning or len(np.unique(ids[given])) < FEWEST_SETS:
            continue
        keys, owners = sample.values[given, place].astype(np.int64), ids[given]
        n_pairs = len(np.unique(keys * (owners.max() + 1) + owners))
        # A small sample of a large table meets each category once, though the table has far fewer than it has ids.
        n_whole = n_pairs * np.count_nonzero(table.sizes) / len(sample.chosen) / (len(table) / (ids.max() + 1))
        if n_pairs < 1.05 * len(np.unique(keys)) and (column.hashed or n_whole < 3 * len(column.categories)):
            found.append(place)
    return found
