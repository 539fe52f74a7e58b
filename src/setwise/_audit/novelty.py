"""Notes on the cells and sets that training did not prepare for."""

from collections import Counter, defaultdict

import numpy as np

from setwise._columns.preprocessing import Preprocessing
from setwise._columns.view import View
from setwise._schema.findings import Findings, warn_of
from setwise._sets import Sets


class Novelty:
    """Counts chunk by chunk, and then warns once."""

    def __init__(self, preprocessing: Preprocessing) -> None:
        self._seen, self._odd_sizes, self._unweighted = preprocessing.main.seen, 0, False
        self._cells: dict[str, Counter[str]] = defaultdict(Counter)  # By a finding's code, the count in each column.

    def add(self, sets: Sets, view: View) -> None:
        for table in view.tables:
            values, seen = table.cells.values, table.features.seen
            found = [("newly_missing", np.arange(values.shape[1]), np.isnan(values) & ~seen.had_missing)]
            for kind in table.features.kinds:
                masks = kind.surprises(values[:, kind.columns], seen.low[kind.columns], seen.high[kind.columns])
                found += [(code, kind.columns, mask) for code, mask in masks.items()]
            for code, places, mask in found:
                for k in np.flatnonzero(mask.any(0)):
                    self._cells[code][table.features.columns[places[k]].name] += int(mask[:, k].sum())
        if view.main.features.roles.repeats:  # Such a set has no size of its own.
            return
        self._unweighted |= self._seen.weighted and sets.weights is None and len(view.main.cells.values) > 0
        sizes, (least, most) = view.main.given_sizes, self._seen.sizes
        self._odd_sizes += int(((sizes < least / 2) | (sizes > 2 * most)).sum())

    def warn(self) -> None:
        findings = Findings()
        for code, counts in self._cells.items():
            cells = "1 cell is" if counts.total() == 1 else f"{counts.total():,} cells are"
            findings.add(code, names=list(counts), cells=cells)
        if self._unweighted:
            findings.add("unweighted")
        if self._odd_sizes:
            findings.add("odd_sizes", count=self._odd_sizes, least=self._seen.sizes[0], most=self._seen.sizes[1])
        warn_of(findings, stacklevel=4)
