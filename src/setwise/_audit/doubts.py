"""Warnings about data that was read correctly but would mislead a model. All work on a bounded sample of sets."""

import numpy as np

from setwise._audit.leaks import FEWEST_SETS, Sample, counters, find_leaks, sample_of
from setwise._schema.quoting import shown
from setwise._sets import Sets
from setwise._sources.table import Reading

_MARKERS = (-999.0, -9999.0, -99999.0)


def check_total(sets: Sets, reading: Reading) -> None:
    if sets.ids.ndim == 1 and len(sets) > 1 and str(sets.ids[-1]).lower() in ("total", "totals", "sum", "grand total"):
        reading.doubt(f"The last set is called {shown(sets.ids[-1])}. If that row adds up the others, remove it.")


def check_features(sets: Sets, reading: Reading) -> None:
    leaks = find_leaks(sets, sets.target)
    for leak in leaks:
        reading.doubt(leak)
    for table in (sets, *sets.tables.values()):
        sample = sample_of(table)
        if table._stored.weights is not None:
            _doubt_weights(table._stored.weights[sample.rows], sample, shown(table.roles.weight), reading)
        lowest = np.fmin.reduce(sample.values, axis=0, initial=np.inf)
        for index, column in enumerate(table.columns):
            cells, name = sample.values[:, index], shown(column.name)
            if column.kind == "numeric" and lowest[index] in _MARKERS:
                _doubt_marker(cells, name, reading)
            elif (
                column.kind == "categorical"
                and _are_names(cells, sample.owner)
                and not any(leak.startswith(f"Column {name}") for leak in leaks)
            ):
                reading.doubt(
                    f"Column {name} looks like names: almost none of its values occurs in two sets, so a model "
                    f"can learn nothing from it. Pass --ignore {name}."
                )


def naming_columns(table: Sets) -> list[int]:
    """Return the places of the columns that only name or number the rows or the sets."""
    sample = sample_of(table)
    if len(sample.chosen) < FEWEST_SETS:
        return []
    coded = (k for k, column in enumerate(table.columns) if column.kind == "categorical")
    return [k for k, _ in counters(table, sample)] + [k for k in coded if _are_names(sample.values[:, k], sample.owner)]


def _are_names(cells: np.ndarray, owner: np.ndarray) -> bool:
    given = ~np.isnan(cells)
    keys, owner = cells[given].astype(np.int64), owner[given]
    if len(np.unique(owner)) < FEWEST_SETS:
        return False
    return len(np.unique(keys * (owner.max() + 1) + owner)) < 1.05 * len(np.unique(keys))


def _doubt_weights(weights: np.ndarray, sample: Sample, name: str, reading: Reading) -> None:
    firsts, totals = weights[sample.firsts], np.bincount(sample.owner, weights)
    if (np.bincount(sample.owner) > 1).sum() >= FEWEST_SETS and (weights == firsts[sample.owner]).all():
        shares = np.allclose(totals[sample.whole], 1) and sample.whole.any()  # As 1 / size is.
        if np.ptp(firsts) and not shares:
            reading.doubt(
                f"The weight {name} is the same in all rows of a set, and --weight repeats rows. "
                f"If it says how much each set counts, pass --sample-weight {name} instead."
            )


def _doubt_marker(cells: np.ndarray, name: str, reading: Reading) -> None:
    marker = np.nanmin(cells)
    others = cells[cells > marker]
    if len(others) and others.min() > marker / 2:
        reading.doubt(
            f"Column {name} holds {marker:.0f}, far below its other values. If that means missing, "
            f"pass --missing={marker:.0f}."
        )
