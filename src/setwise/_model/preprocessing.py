"""`Preprocessing`: all that stands between a user's sets and a model's members."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from setwise._model.features import Features, Prepared, SummaryScales
from setwise._sets import Column, Sets
from setwise._tables import align_columns
from setwise.errors import InputError, SetwiseWarning

_CHUNK_ROWS = 32_768
_CHUNK_CELLS = 2_000_000
_LARGEST = 1e150


@dataclass(frozen=True)
class Preprocessing:
    """The columns with their category codes, the features, the summary's scales, and the ranges seen in training.

    Attributes:
        low, high, had_missing: For each column, over the sample that this was fitted on.
        sizes: The least and the greatest set size in that sample, weights counted.
        weighted: Whether its rows had weights.
    """

    columns: tuple[Column, ...]
    features: Features
    scales: SummaryScales
    low: np.ndarray
    high: np.ndarray
    had_missing: np.ndarray
    sizes: tuple[float, float]
    weighted: bool

    def align(self, sets: Sets) -> Sets:
        """Return the sets in the model's columns and codes."""
        aligned = align_columns(sets, self.columns)
        check_finite(aligned)
        return aligned

    def prepare(self, sets: Sets) -> Prepared:
        return self.features.prepare(self.align(sets))


def check_finite(sets: Sets) -> None:
    """Refuse numbers whose squares overflow."""
    wild = np.abs(sets.values) > _LARGEST
    if wild.any():
        row, column = np.argwhere(wild)[0]
        raise InputError(
            f"Column '{sets.columns[column].name}' holds {sets.values[row, column]} in set "
            f"{sets.ids[sets.set_index[row]].tolist()!r}. Numbers must be finite, and below {_LARGEST:g}; "
            "write a missing one as NaN."
        )


def chunks(sets: Sets, chosen: np.ndarray | None = None) -> Iterator[np.ndarray]:
    """Yield the indices of all sets, or of the ``chosen`` ones, in runs of a bounded number of rows."""
    chosen = np.arange(len(sets)) if chosen is None else chosen
    rows = np.cumsum(sets.offsets[chosen + 1] - sets.offsets[chosen] + 4)
    run = rows // min(_CHUNK_ROWS, _CHUNK_CELLS // max(len(sets.columns), 1))
    for first, last in pairwise([0, *(np.flatnonzero(np.diff(run)) + 1), len(chosen)]):
        yield chosen[first:last]


class Novelty:
    """Counts, chunk by chunk, what training never saw, and then warns once."""

    def __init__(self, preprocessing: Preprocessing) -> None:
        self._known = preprocessing
        self._missing, self._unseen, self._far = np.zeros((3, len(preprocessing.columns)), np.int64)
        self._odd_sizes, self._unweighted = 0, False

    def add(self, aligned: Sets) -> None:
        known = self._known
        values = aligned.values if aligned.weights is None else aligned.values[aligned.weights > 0]
        categorical = np.array([column.kind == "categorical" for column in known.columns], bool)
        ranged = ~categorical
        ranged[known.features.numbers.positions] = False  # Moving a set changes nothing.
        self._unweighted |= known.weighted and aligned.weights is None and len(values) > 0
        span = known.high - known.low
        self._missing += np.isnan(values).sum(0) * ~known.had_missing
        self._unseen += (values < 0).sum(0) * categorical
        self._far += ((values < known.low - span) | (values > known.high + span)).sum(0) * (ranged & (span > 0))
        sizes = np.bincount(aligned.set_index, aligned.weights, len(aligned))
        self._odd_sizes += int(((sizes < known.sizes[0] / 2) | (sizes > 2 * known.sizes[1])).sum())

    def warn(self) -> None:
        notes = [
            f"{self._count(counts)} {what}"
            for counts, what in (
                (self._missing, "missing, which none was in training. The training mean, or no category, stands in."),
                (self._unseen, "of a category that training did not see, and taken as none of the known ones."),
                (self._far, "far outside the range seen in training. Check the units, and trust those sets less."),
            )
            if counts.any()
        ]
        if self._unweighted:
            notes.append("The model was fitted on weighted rows, and these have no weights, so each counts as 1.")
        if self._odd_sizes:
            least, most = self._known.sizes
            notes.append(
                f"{self._odd_sizes:,} of the sets are far outside the sizes seen in training ({least:g} to {most:g}). "
                "`setwise diagnose` tests whether a model carries over to other sizes."
            )
        for note in notes:
            warnings.warn(note, SetwiseWarning, stacklevel=4)

    def _count(self, counts: np.ndarray) -> str:
        names = [f"'{self._known.columns[column].name}'" for column in np.flatnonzero(counts)]
        listed = ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")
        return f"In {listed}, {counts.sum():,} {'cell is' if counts.sum() == 1 else 'cells are'}"
