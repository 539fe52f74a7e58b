"""Which columns mattered, measured on held-out sets with the members that never saw them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from setwise._columns.preprocessing import chunks, tables_of
from setwise._explain.sources import COUNT, RECENCY
from setwise._explain.tables import Block, blocks_of, column_names, put_together, taken_apart, weights_of
from setwise._model.parts import Part, blended
from setwise._search.search import Search
from setwise._sets import Sets
from setwise._tasks.metrics import Score

_MOST_SETS = 2000
_LEAST_SETS = 100
# Work counts the cells that are predicted from, and this many more for each row and for each set.
_ROW_WORK, _SET_WORK = 30, 1000
_ATOM_WORK = 1500  # An atom in a cell has its neighbours to find.
_BUDGET = 6e7
_MOST_AT_ONCE = 4e6
_MOST_SHUFFLES = 5


@dataclass(frozen=True)
class HeldOut:
    """Some of one fold's held-out sets, with the parts that were trained without them.

    ``labelled`` picks the predictions that have a target, and ``owners`` are their sets.
    """

    parts: tuple[Part, ...]
    sets: Sets
    labelled: Any
    owners: np.ndarray
    y: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Rows:
    """The `COUNT` or the `RECENCY` of the rows of table number ``table``, which sets can swap as they can a column."""

    table: int
    what: str


# What is shuffled at one time.
Shuffle = Sequence[Block | Rows]


class Importance:
    """Keeps a bounded number of held-out sets, and shuffles their columns when it is first asked."""

    def __init__(self, found: Search) -> None:
        self.task, self.preprocessing = found.problem.task, found.problem.preprocessing
        validated, scored = found.problem.validation is not None, found.splits[0].scored
        splits, blocks = found.splits[: 1 if validated else None], blocks_of(self.preprocessing)
        order = np.random.default_rng(0).permutation(np.concatenate([split.held_out for split in splits]))[:_MOST_SETS]
        work = np.cumsum(_work(scored.source.sets)[order])
        least = min(_LEAST_SETS, int((work < _BUDGET / 12).sum()))
        count = min(max(int((work * max(len(blocks), 6) < _BUDGET).sum()), least, 4), len(order))
        passes = _BUDGET / work[count - 1]
        self.blocks = blocks if len(blocks) <= max(1.5 * passes, 24) else _joined(blocks, max(int(passes), 12))
        # Few sets are shuffled several times, or the luck of one shuffle would drown the effect.
        self.shuffles = int(np.clip(min(passes / (len(blocks) + 1), 5 * _LEAST_SETS / count), 1, _MOST_SHUFFLES))
        self.folds = []
        for fold, split in enumerate(splits):
            if len(chosen := np.intersect1d(split.held_out, order[:count])):
                parts, units = found.parts(), scored.units(chosen)
                if not validated:
                    parts = tuple(replace(part, members=(found.members(part.name)[fold],)) for part in parts)
                tables = taken_apart(self.preprocessing, sets := scored.source.sets[chosen])
                sets, truth = put_together(self.preprocessing, tables, sets.cutoffs), scored.truth[units]
                self.folds.append(
                    HeldOut(parts, sets, scored.labelled(chosen), scored.owners(chosen), truth.y, truth.weights)
                )

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the result, and none of the sets."""
        return vars(self) | {"_rises": self._rises, "folds": []}

    @property
    def n_sets(self) -> int:
        return sum(len(fold.sets) for fold in self.folds)

    def ranked(self, shuffles: Mapping[str, Shuffle]) -> list[tuple[str, Score]]:
        """Return the rise in loss under each of these shuffles, the largest first."""
        found = zip(shuffles, self._measured(list(shuffles.values())), strict=True)
        return sorted(found, key=lambda item: -item[1].value)

    def of_rows(self) -> list[Rows]:
        """Return the counts that differ between sets, and the recency of each table that has cutoffs."""
        found = []
        for number, (name, features) in enumerate(self.preprocessing.tables.items()):
            sizes = np.concatenate([tables_of(fold.sets)[name].sizes for fold in self.folds])
            if np.ptp(sizes) > 0 and not features.roles.per_element:
                found.append(Rows(number, COUNT))
            if features.timed and any(column.name == features.roles.time for column in features.columns):
                found.append(Rows(number, RECENCY))
        return found

    def shares(self) -> np.ndarray:
        """Return each column's share of the rises, table by table. Columns that were shuffled together split theirs."""
        found = [np.zeros(len(names)) for names in column_names(self.preprocessing)]
        for block, rise in zip(self.blocks, self._rises, strict=True):
            found[block.table][list(block.places)] = max(rise.value, 0) / len(block.places)
        return (joined := np.concatenate(found)) / (joined.sum() or 1)

    @cached_property
    def _rises(self) -> list[Score]:
        return self._measured([[block] for block in self.blocks])

    def _measured(self, shuffles: Sequence[Shuffle]) -> list[Score]:
        random, rises, masses = np.random.default_rng(0), [], []
        for fold in self.folds:
            jobs: list[Shuffle] = [(), *(shuffle for shuffle in shuffles for _ in range(self.shuffles))]
            step = max(int(_MOST_AT_ONCE / _work(fold.sets).sum()), 1)
            losses = np.vstack([self._losses(fold, jobs[k : k + step], random) for k in range(0, len(jobs), step)])
            rises.append((losses[1:] - losses[0]).reshape(-1, self.shuffles, len(fold.sets)).mean(1))
            masses.append(np.bincount(fold.owners, fold.weights, len(fold.sets)))
        rise, mass = np.hstack(rises), np.concatenate(masses)
        total = mass.sum() or 1
        means = rise.sum(1) / total
        errors = np.sqrt(((rise - means[:, None] * mass) ** 2).sum(1)) / total
        return [Score(float(mean), float(error)) for mean, error in zip(means, errors, strict=True)]

    def _losses(self, fold: HeldOut, shuffles: Sequence[Shuffle], random: np.random.Generator) -> np.ndarray:
        """Return each set's weighted loss under each of these shuffles, in one pass over copies of the sets."""
        originals, copies = list(tables_of(fold.sets).values()), np.tile(np.arange(len(fold.sets)), len(shuffles))
        tables = list(tables_of(fold.sets[copies]).values())
        values = [table.values.copy() for table in tables]
        weights = [weights_of(table).copy() for table in tables]
        for copy, shuffle in enumerate(shuffles):
            for part in shuffle:
                original, features = originals[part.table], list(self.preprocessing.tables.values())[part.table]
                rows = slice(copy * len(original.values), (copy + 1) * len(original.values))
                if isinstance(part, Block):
                    places = list(part.places)
                    values[part.table][rows, places] = _shuffled(original, places, features.timed, random)
                elif part.what == COUNT:
                    weights[part.table][rows] *= _to_other_counts(original, random)
                else:
                    time = [column.name == features.roles.time for column in features.columns].index(True)
                    values[part.table][rows, time] += _to_other_recency(original, time, random)
        changed = zip(tables, values, weights, strict=True)
        tables = [replace(table, values=cells, weights=counts, tables={}) for table, cells, counts in changed]
        sets = put_together(self.preprocessing, tables, tables[0].cutoffs)
        views = (self.preprocessing.view(sets[chunk]) for chunk in chunks(sets))
        predicted = np.split(np.concatenate([blended(fold.parts, self.task, view) for view in views]), len(shuffles))
        losses = (self.task.losses(each[fold.labelled], fold.y) * fold.weights for each in predicted)
        return np.array([np.bincount(fold.owners, each, len(fold.sets)) for each in losses])


def _shuffled(table: Sets, places: list[int], timed: bool, random: np.random.Generator) -> np.ndarray:
    """Shuffle between rows, or between sets if the cells describe whole sets. A time keeps its age at the cutoff."""
    cells, shift = table.values[:, places], np.zeros((len(table.values), len(places)))
    if timed and table.cutoffs is not None:
        shift[:, [table.columns[k].name == table.roles.time for k in places]] = table.cutoffs[table.set_index, None]
    if np.array_equal(cells, cells[table.offsets[table.set_index]], equal_nan=True):
        donors = table.offsets[_donors(table, random)]
    else:
        donors = random.permutation(len(cells))
    return cells[donors] + (shift - shift[donors])


def _donors(table: Sets, random: np.random.Generator) -> np.ndarray:
    """Return, for each row, the set with rows that its own set takes from."""
    filled = np.flatnonzero(table.sizes)
    return np.repeat(random.permutation(filled), table.sizes[filled])


def _to_other_counts(table: Sets, random: np.random.Generator) -> np.ndarray:
    """Return what to multiply each row's weight by, so that its set is as large as another."""
    sizes = np.bincount(table.set_index, weights_of(table), len(table))
    return sizes[_donors(table, random)] / np.maximum(sizes[table.set_index], 1e-300)


def _to_other_recency(table: Sets, time: int, random: np.random.Generator) -> np.ndarray:
    """Return what to add to each row's time, so that its set's last row is as old as that of another."""
    latest = np.full(len(table), np.nan)
    np.fmax.at(latest, table.set_index, table.values[:, time])
    ages = table.cutoffs - latest
    return np.nan_to_num(ages[table.set_index] - ages[_donors(table, random)])


def _work(sets: Sets) -> np.ndarray:
    row_work = _ATOM_WORK if sets.roles.cell else _ROW_WORK
    return _SET_WORK + np.sum([each.sizes * (len(each.columns) + row_work) for each in tables_of(sets).values()], 0)


def _joined(blocks: list[Block], count: int) -> list[Block]:
    """Join neighbouring columns of each table, so that about ``count`` blocks are left."""
    step, found = -(-len(blocks) // count), []
    for table in dict.fromkeys(block.table for block in blocks):
        own = [block.places for block in blocks if block.table == table]
        found += [Block(table, sum(own[k : k + step], ())) for k in range(0, len(own), step)]
    return found
