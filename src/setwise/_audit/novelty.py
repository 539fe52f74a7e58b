"""Warnings about what training never saw."""

import warnings
from collections import Counter, defaultdict

import numpy as np

from setwise._columns.preprocessing import Preprocessing
from setwise._columns.view import View
from setwise._sets import Sets
from setwise.errors import SetwiseWarning

_MISSING = "missing, which none was in training. The training mean, or no category, stands in."


class Novelty:
    """Counts chunk by chunk, and then warns once."""

    def __init__(self, preprocessing: Preprocessing, sets: Sets) -> None:
        self._notes = preprocessing.check_matches(sets)
        self._seen, self._odd_sizes, self._unweighted = preprocessing.main.seen, 0, False
        self._cells: dict[str, Counter[str]] = defaultdict(Counter)

    def add(self, sets: Sets, view: View) -> None:
        for table in view.tables:
            values, seen = table.cells.values, table.features.seen
            found = [(_MISSING, np.arange(values.shape[1]), np.isnan(values) & ~seen.had_missing)]
            for kind, places in ((kind, kind.columns) for kind in table.features.kinds):
                masks = kind.surprises(values[:, places], seen.low[places], seen.high[places])
                found += [(what, places, mask) for what, mask in masks.items()]
            for what, places, mask in found:
                for k in np.flatnonzero(mask.any(0)):
                    self._cells[what][table.features.columns[places[k]].name] += int(mask[:, k].sum())
        self._unweighted |= self._seen.weighted and sets.weights is None and len(view.main.cells.values) > 0
        rows, (least, most) = view.main.sets, self._seen.sizes
        sizes = np.bincount(rows.index, rows.weights[:, 0], rows.count)
        self._odd_sizes += int(((sizes < least / 2) | (sizes > 2 * most)).sum())

    def warn(self) -> None:
        notes = self._notes + [f"{_counted(counts)} {what}" for what, counts in self._cells.items()]
        if self._unweighted:
            notes.append("The model was fitted on weighted rows, and these have no weights, so each counts as 1.")
        if self._odd_sizes:
            least, most = self._seen.sizes
            notes.append(
                f"{self._odd_sizes:,} of the sets are far outside the sizes seen in training ({least:g} to {most:g}). "
                "`setwise diagnose` tests whether a model carries over to other sizes."
            )
        for note in notes:
            warnings.warn(note, SetwiseWarning, stacklevel=4)


def _counted(counts: Counter[str]) -> str:
    names = [f"'{name}'" for name in counts]
    listed = ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
    return f"In {listed}, {counts.total():,} {'cell is' if counts.total() == 1 else 'cells are'}"
