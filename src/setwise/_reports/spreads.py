"""Fits a regression's intervals to the errors that it made on held-out sets."""

from dataclasses import dataclass

import numpy as np

from setwise._columns.preprocessing import tables_of
from setwise._explain.embeddings import scale_features
from setwise._search.search import Search
from setwise._tasks.intervals import Spread

# So many errors fix the coverage of a 90% interval to within half a point.
_MOST_ERRORS = 5000
_MOST_CELLS = 3e7
_LEAST_SETS = 500


@dataclass(frozen=True)
class Calibration:
    """Each target's `Spread`, and the held-out ``errors``, ``scales`` and predictions under it, a column for each."""

    spreads: tuple[Spread, ...]
    errors: np.ndarray
    scales: np.ndarray
    predicted: np.ndarray


def calibrate(found: Search, predicted: np.ndarray) -> Calibration | None:
    """``predicted`` are the cross-fitted predictions. Only amounts have intervals."""
    if not found.problem.task.is_amount:
        return None
    scored, truth, random = found.splits[0].scored, found.chooser.truth, np.random.default_rng(0)
    held_out = np.concatenate([split.held_out for split in found.splits[: 1 if found.problem.validation else None]])
    cells = np.sum([table.sizes * (len(table.columns) + 4) for table in tables_of(scored.source.sets).values()], 0)
    counted = np.unique(scored.owners(held_out)[truth.weights > 0])
    order = random.permutation(counted if len(counted) else len(held_out))[:_MOST_ERRORS]
    places = np.sort(order[: max(np.searchsorted(np.cumsum(cells[held_out[order]]), _MOST_CELLS), _LEAST_SETS)])
    units = np.flatnonzero(np.isin(scored.owners(held_out), places))
    kept = np.sort(random.permutation(len(units))[:_MOST_ERRORS])
    features, units = scored.rows(scale_features, held_out[places])[kept], units[kept]
    y, predicted, groups = truth.y[units], predicted[units], np.unique(truth.groups[units], return_inverse=True)[1]
    spreads, scales = zip(
        *(Spread.fit(features, *each, groups) for each in zip(predicted.T, y.T, strict=True)), strict=True
    )
    return Calibration(spreads, np.abs(y - predicted), np.column_stack(scales), predicted)
