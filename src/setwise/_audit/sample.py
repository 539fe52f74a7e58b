"""The bounded sample of a table that the audit looks at."""

from dataclasses import dataclass

import numpy as np

from setwise._sets import Sets, offsets_from_sizes

FEWEST_SETS = 20
_SAMPLE_CELLS = 400_000


@dataclass(frozen=True)
class Sample:
    """Some sets of a table that have rows, a large one by its first rows.

    Attributes:
        chosen: The sets' positions.
        whole: Whether all of a set's rows are here.
        rows: Each row's place among the table's stored rows.
        owner: Each row's set, as an index into ``chosen``.
        firsts: Each set's first row here.
    """

    chosen: np.ndarray
    whole: np.ndarray
    rows: np.ndarray
    owner: np.ndarray
    firsts: np.ndarray
    values: np.ndarray


def sample_of(sets: Sets) -> Sample:
    width, chosen = max(len(sets.columns), 1), np.flatnonzero(sets.sizes)
    sizes = sets.sizes[chosen]
    if (cells := int(sets.offsets[-1]) * width) > _SAMPLE_CELLS:
        count = min(max(len(chosen) * _SAMPLE_CELLS // cells, FEWEST_SETS * 4), len(chosen))
        chosen = np.sort(np.random.default_rng(0).choice(chosen, count, replace=False))
        sizes = np.minimum(sets.sizes[chosen], max(4 * _SAMPLE_CELLS // (count * width), 2))
    firsts, owner = offsets_from_sizes(sizes)[:-1], np.repeat(np.arange(len(chosen)), sizes)
    rows = (sets._starts[chosen] - firsts)[owner] + np.arange(len(owner))
    return Sample(
        chosen,
        sizes == sets.sizes[chosen],
        rows,
        owner,
        firsts,
        sets._stored.values[rows].astype(np.float64, copy=False),
    )
