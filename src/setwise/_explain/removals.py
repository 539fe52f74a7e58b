"""The effects of rows on any function of sets, from a bounded number of its values on their subsets.

Each group of similar rows is left out, and each is kept alone. A group's effect is what is lost without it, plus a
part of whatever those losses leave unexplained, in proportion to how much more it does alone. Accountants know this as
the method of separable costs and remaining benefits. It is exact for a sum over rows, gives nothing to rows that
never matter, and shares between rows that each prove the label, or that only do so together.
"""

from collections.abc import Callable, Sequence

import numpy as np

from setwise._columns.preprocessing import Preprocessing, chunks
from setwise._columns.view import View
from setwise._explain.groups import Groups
from setwise._explain.tables import only_rows, put_together, weights_of
from setwise._sets import Sets, offsets_from_sizes, rows_of

# From a view of some subsets, and the set that each is taken from, to an array of shape (subsets, questions).
Value = Callable[[View, np.ndarray], np.ndarray]

_FEW_GROUPS, _MANY_GROUPS = 10, 40
_ROWS_A_GROUP = 200
# A set of more rows than this is thinned to about as many.
MOST_ROWS = 1200


def removal_effects(
    value: Value, preprocessing: Preprocessing, tables: Sequence[Sets], view: View, *, from_empty: bool
) -> list[np.ndarray]:
    """Return each table's effects, of shape (rows, questions). A set's effects add up to its value.

    With ``from_empty``, that of the set without rows is first taken off. ``view`` is of ``tables``, row for row.
    """
    n_sets, sizes = len(tables[0]), [table.sizes for table in tables]
    counts = [np.clip(each // _ROWS_A_GROUP, _FEW_GROUPS, _MANY_GROUPS) for each in sizes]
    groups = [Groups.of(table, count) for table, count in zip(view.tables, counts, strict=True)]
    thinned = [
        each.thinned(np.where(size > MOST_ROWS, MOST_ROWS // count, MOST_ROWS))
        for each, size, count in zip(groups, sizes, counts, strict=True)
    ]
    firsts = offsets_from_sizes([each.most for each in groups])
    masses = np.hstack([each.masses for each in groups])
    small = [only_rows(table, *each) for table, each in zip(tables, thinned, strict=True)]
    labels = [first + each.label[kept] for first, each, (kept, _) in zip(firsts, groups, thinned, strict=False)]

    def on(owners: np.ndarray, group: np.ndarray, alone: np.ndarray) -> np.ndarray:
        """Return the value of each of these sets with one group alone, or without it."""
        found, done, whole = [], 0, put_together(preprocessing, small, tables[0].cutoffs)
        for chunk in chunks(whole, owners):
            own = slice(done, done := done + len(chunk))
            parts = [_subsets(*each, chunk, group[own], alone[own]) for each in zip(small, labels, strict=True)]
            found.append(value(preprocessing.view(put_together(preprocessing, parts, parts[0].cutoffs)), chunk))
        return np.concatenate(found)

    # Group -1 has no rows, so it gives the empty set, and the whole of the thinned one.
    owners, group = np.nonzero(np.hstack([np.ones((n_sets, 1)), masses]))
    both = on(np.tile(owners, 2), np.tile(group - 1, 2), np.repeat([True, False], len(owners)))
    alone, without = np.zeros((2, n_sets, masses.shape[1] + 1, both.shape[1]))
    alone[owners, group], without[owners, group] = np.split(both, 2)
    start, present = alone[:, :1] * from_empty, masses[:, :, None] > 0
    total = value(view, np.arange(n_sets))[:, None] - start
    effects = _allocated(total, (without[:, :1] - without[:, 1:]) * present, (alone[:, 1:] - start) * present, masses)
    return [each.shared_out(part) for each, part in zip(groups, np.split(effects, firsts[1:-1], 1), strict=True)]


def _subsets(table: Sets, labels: np.ndarray, owners: np.ndarray, group: np.ndarray, alone: np.ndarray) -> Sets:
    rows, offsets = rows_of(table.offsets, owners)
    subset = np.repeat(np.arange(len(owners)), np.diff(offsets))
    kept = (labels[rows] == group[subset]) == alone[subset]
    offsets = offsets_from_sizes(np.bincount(subset[kept], minlength=len(owners)))
    rows, cutoffs = rows[kept], None if table.cutoffs is None else table.cutoffs[owners]
    fields = {"columns": table.columns, "roles": table.roles, "cutoffs": cutoffs}
    return Sets(table.values[rows], offsets, weights=weights_of(table)[rows], **fields)  # type: ignore[arg-type]


def _allocated(total: np.ndarray, lost: np.ndarray, alone: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """All have the shape (sets, groups, questions), or broadcast to it."""
    left = total - lost.sum(1, keepdims=True)
    claims = (np.maximum(np.sign(left) * (alone - lost), 0) + 1e-9 * np.abs(left)) * masses[:, :, None]
    return lost + left * claims / (claims.sum(1, keepdims=True) + 1e-300)
