"""The bounded samples that preprocessing and baselines are fitted on, so that a table need not fit in memory."""

from dataclasses import replace

import numpy as np

from setwise._columns.features import is_wide
from setwise._columns.histories import Histories, history_chunks, whole_histories
from setwise._columns.kind import Cells
from setwise._columns.preprocessing import chunks, tables_of
from setwise._sets import Sets

MOST_SETS = 20_000
MOST_CELLS = 6_000_000
# A sample holds this many sets, however large. Those of a wide table are thinned, and so it can afford more.
_LEAST_SETS, _LEAST_WIDE_SETS = 8, 32
_LEAST_OF_A_CLASS = 50
_MOST_WITNESSES = 500


def cells_of(sets: Sets) -> np.ndarray:
    """Return each set's number of cells, in all tables."""
    return np.sum([table.sizes * len(table.columns) for table in tables_of(sets).values()], axis=0)


def stored_places(sets: Sets) -> np.ndarray:
    """Return where each row lies among the stored rows."""
    return np.repeat(sets._starts - sets.offsets[:-1], sets.sizes) + np.arange(sets.offsets[-1])


def stored_values(sets: Sets) -> np.ndarray:
    """Return the sets' values in the precision in which they are stored."""
    return sets.values if sets._stored is sets else sets._stored.values[stored_places(sets)]


def sample_of(sets: Sets, random: np.random.Generator) -> np.ndarray:
    """Return the sorted indices of a random sample that is bounded in sets and in cells."""
    order = random.permutation(len(sets))[:MOST_SETS]
    cells = np.cumsum(cells_of(sets)[order])
    least = _LEAST_WIDE_SETS if is_wide(sets) and not sets.roles.per_element else _LEAST_SETS
    return np.sort(order[: max(int(np.searchsorted(cells, MOST_CELLS)), least)])


def with_rare_cells(sets: Sets, sample: np.ndarray) -> np.ndarray:
    """Add to a sample some sets that show what it missed: a missing cell, a category, a column that is not constant."""
    if len(sample) == len(sets):
        return sample
    width = len(sets.columns)
    missing, low, high = np.zeros(width, bool), np.full(width, np.inf), np.full(width, -np.inf)
    known = {k: np.empty(0) for k, column in enumerate(sets.columns) if column.kind == "categorical"}
    for values in (stored_values(sets[chunk]) for chunk in chunks(sets, sample)):
        missing |= np.isnan(values).any(0)
        low = np.fmin(low, np.fmin.reduce(values, initial=np.inf))
        high = np.fmax(high, np.fmax.reduce(values, initial=-np.inf))
        known = {k: np.union1d(codes, values[:, k]) for k, codes in known.items()}
    constant = np.flatnonzero(low >= high)
    cells: list[int] = []
    categories: list[int] = []
    for chunk in chunks(sets, whole_histories(sets)):
        part = sets[chunk]
        owner, absent = chunk[part.set_index], np.isnan(values := stored_values(part))
        for column in np.flatnonzero(absent.any(0) & ~missing).tolist():
            cells.append(owner[absent[:, column].argmax()])
            missing[column] = True
        if len(constant) and len(owner):
            other = (values[:, constant] != low[constant]) & ~absent[:, constant]
            cells += list(owner[other.argmax(0)[other.any(0)]])
            constant = constant[~other.any(0)]
        for column in known if len(categories) < _MOST_WITNESSES else ():
            codes, first = np.unique(values[:, column], return_index=True)
            categories += list(owner[first[~np.isin(codes, known[column]) & ~np.isnan(codes)]])
            known[column] = np.union1d(known[column], codes)
    extra = np.array(list(dict.fromkeys(cells + categories))[:_MOST_WITNESSES], np.int64)
    affordable = np.searchsorted(np.cumsum(cells_of(sets)[extra]), MOST_CELLS)
    return np.union1d(sample, extra[: max(int(affordable), _LEAST_SETS)])


def last_times(sets: Sets) -> np.ndarray:
    """Return the time of each set's last row in each table that has a time column, of shape (sets, such tables)."""
    columns = [np.empty((len(sets), 0))]
    for table in tables_of(sets).values():
        if table.roles.time:
            last = np.empty((len(sets), 1))
            for chunk in history_chunks([table], np.arange(len(sets))):
                histories = Histories(table[chunk])
                cells = Cells.of(histories.whole._with(roles=replace(table.roles, per_element=False)))
                last[chunk] = histories.prefixes().extreme(cells.time, "max")
            columns.append(last)
    return np.hstack(columns)


def statistics_sample(y: np.ndarray, n_statistics: float, random: np.random.Generator, most: int) -> np.ndarray:
    """Return the sorted indices of a sample whose statistics are bounded in size, and that holds each stratum."""
    order = random.permutation(len(y))
    parts = [order[: int(np.clip(MOST_CELLS // n_statistics, min(1000, MOST_CELLS * 4 // n_statistics + 8), most))]]
    if len(parts[0]) < len(y):
        scarce = np.flatnonzero(np.bincount(y[parts[0]], minlength=y.max() + 1) < _LEAST_OF_A_CLASS)
        parts += [order[y[order] == label][:_LEAST_OF_A_CLASS] for label in scarce]
    return np.unique(np.concatenate(parts))
