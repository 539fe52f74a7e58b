"""Finding each row's set, batch by batch, in memory that grows with the sets and not with the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from setwise._schema.findings import Findings
from setwise._schema.quoting import shown
from setwise._sets import offsets_from_sizes
from setwise._sources.spelling.numbers import as_text, id_key
from setwise._sources.table import PRESENT, ROW
from setwise.errors import InputError

SET = " set"


@dataclass(frozen=True)
class Runs:
    """A batch as runs of adjacent rows: each run's set, its first row, and its number of elements."""

    sets: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray


class Grouping:
    """Numbers sets in order of first appearance, counts their rows, and keeps the cells that describe a whole set.

    Ids are looked up by a 64-bit hash, and then compared in full. A set keeps the spelling of its first row.
    """

    def __init__(
        self, id_names: Sequence[str], label_names: Sequence[str], place: Callable[[int], str], *, nested: bool = False
    ) -> None:
        self._nested = nested
        self._id_names, self._label_names, self._place = list(id_names), list(label_names), place
        self._hashes, self._numbers = np.empty(0, np.uint64), np.empty(0, np.int64)
        self._ids, self._firsts = pl.DataFrame(), pl.DataFrame()
        self._others: list[pl.DataFrame] = []
        self.sizes = np.empty(0, np.int64)
        self.id_types: list[pl.DataType] = []  # As the source has them.

    def __len__(self) -> int:
        return len(self._hashes)

    def add(self, batch: pl.DataFrame, first_row: int) -> Runs:
        """Take in a batch whose first row has index ``first_row`` in the source."""
        starts, lengths = _runs(batch, [*self._id_names, *self._label_names, *[ROW] * (self._nested and ROW in batch)])
        rows = batch[ROW].gather(starts).to_numpy().astype(np.int64) if ROW in batch else starts + first_row
        ids = self._clean_ids(batch, starts)
        for column in ids:
            if column.null_count():
                raise InputError(
                    f"Column {shown(column.name)}, {self._place(int(rows[column.is_null().arg_true()[0]]))}: the set's "
                    "id is missing. Fill that cell, or remove the row if it is no element."
                )
            _refuse_rounded(column)
        self.id_types = [batch[name].dtype for name in self._id_names]
        sets, new = self._number(ids)
        cells = [_plain(batch[name].gather(starts)) for name in self._label_names]
        labels = pl.DataFrame([*cells, pl.Series(SET, sets), pl.Series(ROW, rows)])
        self._ids, self._firsts = _append(self._ids, ids[new]), _append(self._firsts, labels[new])
        if len(new) < len(sets):
            if not _keys(self._ids[sets]).equals(_keys(ids)):
                raise InputError("Two set ids have the same 64-bit hash. Rename the sets, for example by a prefix.")
            if self._nested and ROW in batch:
                self._refuse_repeats(ids, labels[ROW], self._firsts[ROW].gather(sets))
            differs = pl.repeat(False, len(sets), eager=True)
            for name in self._label_names:
                differs |= labels[name].ne_missing(self._firsts[name].gather(sets))
            if differs.any():
                self._others.append(labels.filter(differs).unique([SET, *self._label_names], maintain_order=True))
        self.sizes = np.concatenate([self.sizes, np.zeros(len(new), np.int64)])
        np.add.at(self.sizes, sets, lengths)
        return Runs(sets, starts, lengths)

    def look_up(self, batch: pl.DataFrame) -> Runs:
        """The runs of a batch that was added before."""
        starts, lengths = _runs(batch, self._id_names)
        return Runs(self._number(self._clean_ids(batch, starts))[0], starts, lengths)

    @property
    def ids(self) -> pl.DataFrame:
        """Each set's id, as text."""
        return pl.DataFrame([as_text(column) for column in self._ids])

    @property
    def labels(self) -> pl.DataFrame:
        """The first row of every set, then later rows that are spelled otherwise, with `SET` and `ROW`."""
        return pl.concat([self._firsts, *self._others])

    @property
    def n_disagreements(self) -> int:
        return sum(map(len, self._others))

    def _refuse_repeats(self, ids: pl.DataFrame, rows: pl.Series, firsts: pl.Series) -> None:
        for index in (rows != firsts).arg_true()[:1]:
            raise InputError(
                f"The id {shown(', '.join(map(str, ids.row(index))))} stands at {self._place(firsts[index])} and at "
                f"{self._place(rows[index])}, and in this shape each entry is a whole set. "
                "Give each its own id, or name "
                "more columns in --set. If a list is one element's vector, give its values a column each."
            )

    def _clean_ids(self, batch: pl.DataFrame, starts: np.ndarray) -> pl.DataFrame:
        columns = [batch[name] if len(starts) == len(batch) else batch[name].gather(starts) for name in self._id_names]
        return pl.DataFrame([column if column.dtype.is_integer() else as_text(column) for column in columns])

    def _number(self, ids: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Each row's set, and the rows at which a set first appears."""
        hashes = _keys(ids).hash_rows().to_numpy()
        order = np.argsort(hashes)
        hashes = hashes[order]
        starts = np.flatnonzero(np.concatenate([[True], hashes[1:] != hashes[:-1]])[: len(hashes)])
        distinct = hashes[starts]
        slots = np.searchsorted(self._hashes, distinct)
        known = slots < len(self)
        known[known] = self._hashes[slots[known]] == distinct[known]
        numbers, firsts = np.empty(len(distinct), np.int64), np.empty(0, np.int64)
        numbers[known] = self._numbers[slots[known]]
        if len(new := np.flatnonzero(~known)):
            firsts = np.minimum.reduceat(order, starts)[new]
            numbers[new[np.argsort(firsts)]] = len(self) + np.arange(len(new))
            self._hashes = np.insert(self._hashes, slots[new], distinct[new])
            self._numbers = np.insert(self._numbers, slots[new], numbers[new])
        sets = np.empty(len(order), np.int64)
        sets[order] = np.repeat(numbers, np.diff(starts, append=len(order)))
        return sets, np.sort(firsts)


def stable_order(runs: Runs) -> np.ndarray | None:
    """The order of a batch's elements that brings each set together, or None if they are in it already."""
    if (runs.sets[1:] >= runs.sets[:-1]).all():
        return None
    sets = np.repeat(runs.sets, runs.lengths)
    # Sorting set and position packed into one integer is several times as fast as a stable argsort.
    shift = max(len(sets), 1).bit_length()
    packed = (sets << shift) | np.arange(len(sets))
    packed.sort()
    return packed & ((1 << shift) - 1)


def destinations(runs: Runs, cursor: np.ndarray) -> np.ndarray:
    """Where a batch's elements go, taken in `stable_order`. Advances ``cursor``, each set's next free row."""
    shift = int(runs.lengths.max()).bit_length()
    packed = np.sort((runs.sets << shift) | runs.lengths)
    sets = packed >> shift
    starts = np.flatnonzero(np.diff(sets, prepend=-1))
    counts = np.add.reduceat(packed & ((1 << shift) - 1), starts)
    rows = np.repeat(cursor[sets[starts]] - offsets_from_sizes(counts)[:-1], counts)
    rows += np.arange(len(rows))
    cursor[sets[starts]] += counts
    return rows


def _runs(batch: pl.DataFrame, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    if not len(batch):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    watched = pl.DataFrame([batch[name] for name in dict.fromkeys([*names, *[PRESENT] * (PRESENT in batch)])])
    columns = [pl.nth(index) for index in range(watched.width)]
    changes = pl.any_horizontal(column.slice(1).ne_missing(column.slice(0, len(batch) - 1)) for column in columns)
    starts = np.concatenate([[0], watched.select(changes.arg_true()).to_series().to_numpy().astype(np.int64) + 1])
    lengths = np.diff(starts, append=len(batch))
    if PRESENT in batch:
        lengths *= batch[PRESENT].gather(starts).to_numpy()
    return starts, lengths


def _keys(ids: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([id_key(column) for column in ids])


def _refuse_rounded(ids: pl.Series) -> None:
    """A spreadsheet writes a long id as 1.23457E+14, and a float keeps 16 digits of it."""
    if ids.dtype == pl.String and len(rounded := ids.filter(ids.str.contains(r"^[1-9]\.[0-9]+[eE]\+[12][0-9]$"))):
        Findings().add("rounded_ids", ids.name, example=rounded[0])


def _plain(series: pl.Series) -> pl.Series:
    return series.cast(pl.String) if series.dtype in (pl.Categorical, pl.Enum) else series


def _append(frame: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    if not frame.width:
        return rows
    return frame.extend(rows) if len(rows) else frame
