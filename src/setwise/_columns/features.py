"""`Features`: what is chosen for one table, from a sample of it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from setwise._build.align import align_columns
from setwise._columns.kind import Cells, ColumnKind
from setwise._columns.kinds.category import Category
from setwise._columns.kinds.number import Number
from setwise._columns.kinds.position import Position
from setwise._columns.names import Name, Named, joined, nothing, phrase
from setwise._columns.registry import KINDS
from setwise._columns.scaling import GRID, MeasureScales
from setwise._records import record
from setwise._sets import Column, Roles, Sets, id_numbers
from setwise.errors import InputError

_FEW_COLUMNS = 16
_MOST_CORRELATED = 6
_TYPICAL = 24
# A table of numbers alone, and of more columns than this, is taken for an embedding.
WIDE = 64
# Of a larger sample of an embedding, only every so many rows are looked at.
_MOST_CELLS = 2_000_000


@record("seen", "low high had_missing sizes weighted typical within filled magnitudes")
@dataclass(frozen=True, eq=False)
class Seen:
    """The sample's range and gaps in each column, its least and greatest set size, and whether rows had weights.

    ``typical`` holds some quantiles of each column, which are values that occurred, and ``within`` its deviation within
    sets. ``filled`` is the share of the sets that had rows. ``magnitudes`` is what `magnitudes_of` gave.
    An exported graph keeps only what the audit of a batch needs.
    """

    low: np.ndarray
    high: np.ndarray
    had_missing: np.ndarray
    sizes: tuple[float, float]
    weighted: bool
    typical: Any = None
    within: Any = None
    filled: float = 1.0
    magnitudes: np.ndarray | None = None


@record("resizing", "least most is_total")
@dataclass(frozen=True)
class Resizing:
    """The weights of a set are scaled until its size lies from ``least`` to ``most``.

    If the target ``is_total``, and so grows with the set, the prediction is then scaled back.
    """

    least: float
    most: float
    is_total: bool = False


@record(
    "features",
    "columns roles kinds scales seen varying fixed absolute centred spread flagged detailed n_correlated rich timed "
    "resizing running",
)
@dataclass(frozen=True, eq=False)
class Features:
    """A table's columns and kinds, and where each of their scaled measures goes. Index arrays point into those.

    Attributes:
        varying, fixed: Measures that vary within sets, and those that do not, which only the summary holds.
        absolute: Measures given to each row as they are.
        centred, spread: Measures given to each row less their set's mean, and what they are then divided by.
        flagged: Measures that had missing values. Rows get an indicator, and the summary its mean.
        detailed: Measures whose sum, range and skew join the summary. The first ``n_correlated`` give correlations.
        rich: Whether sets have details beside their summary, and weights are rounded to single precision.
        timed: Whether each set has a cutoff.
        resizing: What is done with sets that are larger or smaller than any in training, if anything is.
        running: Whether sets have only the statistics that follow from those of the same id at an earlier cutoff.
    """

    columns: tuple[Column, ...]
    roles: Roles
    kinds: tuple[ColumnKind, ...]
    scales: MeasureScales
    seen: Seen
    varying: np.ndarray
    fixed: np.ndarray
    absolute: np.ndarray
    centred: np.ndarray
    spread: np.ndarray
    flagged: np.ndarray
    detailed: np.ndarray
    n_correlated: int
    rich: bool = True
    timed: bool = False
    resizing: Resizing | None = None
    running: bool = False

    @classmethod
    def fit(cls, sample: Sets) -> Self:
        weighted, sample = sample.weights is not None or sample.roles.repeats, _thinned(sample)
        claimed, given, columns = _claims(sample), _with_ids(sample), list(sample.columns)
        for kind, places in claimed.items():
            for k in places:
                columns[k] = kind.settle(columns[k], given.values[:, k], given)
        cells = _with_ids(align_columns(sample, columns))
        kinds = tuple(kind.fit(places, cells) for kind, places in claimed.items())
        measures = measures_of(kinds, cells).values
        scales, ranges, sizes = (
            MeasureScales.fit(measures, cells.sets.weights),
            cells.whole.moments(cells.values),
            cells.sets.size,
        )
        missing, bounds = np.isnan(cells.values).any(0), (float(sizes.min()), float(sizes.max()))
        seen = Seen(
            ranges.low[0],
            ranges.high[0],
            missing,
            bounds,
            weighted,
            _typical(cells.values),
            cells.deviation_within(cells.values),
            float((sizes > 0).mean()),
            magnitudes_of(cells.values),
        )

        z = scales(measures)
        stats, whole = cells.sets.moments(z), cells.whole.moments(z)
        informative = (whole.deviation[0] > 0) | (np.isnan(z).any(0) & (whole.count[0] > 0))
        varies = ((stats.deviation > 0) | ((stats.count > 0) & (stats.count < sizes * (1 - GRID)))).any(0)
        # What dates, times and text add does not count: it is a few measures each, and worth the detail.
        varying, added = np.flatnonzero(varies), 8 * sum(not isinstance(k, Number | Position | Category) for k in kinds)
        few = len(varying) <= _FEW_COLUMNS + added
        # Where sets lie far apart compared with their extent, a network sees their shape only once they are centred.
        within = np.nansum(stats.count * stats.deviation**2, 0) / np.maximum(whole.count[0], GRID)
        share = within / np.maximum(np.nan_to_num(whole.deviation[0]) ** 2, GRID**2)
        centred = np.flatnonzero(varies & (share < 0.7) & (within > 0) & few)
        return cls(
            tuple(columns),
            sample.roles,
            kinds,
            scales,
            seen,
            varying=varying,
            fixed=np.flatnonzero(informative & ~varies),
            absolute=np.setdiff1d(varying, centred[share[centred] < 0.01]),
            centred=centred,
            spread=np.sqrt(within[centred]),
            flagged=np.flatnonzero(np.isnan(z).any(0) & informative),
            detailed=varying if few else varying[:0],
            n_correlated=min(_MOST_CORRELATED, int((varying < measures.shape[1]).sum())) if few else 0,
            timed=sample.cutoffs is not None,
        )

    @cached_property
    def is_embedding(self) -> bool:
        """Whether the table is many numbers, which a network gets as they are, but for their scale."""
        numbers = [type(kind) for kind in self.kinds] == [Number] and len(self.absolute) > WIDE
        return numbers and not any(map(len, (self.scales.logged, self.centred, self.flagged, self.detailed)))

    @cached_property
    def is_rounded(self) -> np.ndarray:
        """For each column, whether it is rounded to single precision."""
        rounded = [k for kind in self.kinds if isinstance(kind, Number) for k in kind.rounded.tolist()]
        return np.isin(np.arange(len(self.columns)), rounded)

    @property
    def indicator_varies(self) -> np.ndarray:
        """For each indicator, of the kinds and then of missing measures, whether it varies within sets."""
        return np.concatenate([*(kind.indicator_varies for kind in self.kinds), np.isin(self.flagged, self.varying)])

    @property
    def n_codes(self) -> tuple[int, ...]:
        return tuple(count for kind in self.kinds for count in kind.n_codes)

    @property
    def numbers(self) -> np.ndarray:
        """The first few measures that are plain numbers and vary within sets."""
        count = sum(len(kind.columns) for kind in self.kinds if isinstance(kind, Number))
        return self.varying[self.varying < count][:_MOST_CORRELATED]

    @property
    def rounded(self) -> list[int]:
        """The measures that are plain numbers, rounded to single precision, and vary within sets."""
        places = [
            np.flatnonzero(np.isin(kind.columns, kind.rounded)) for kind in self.kinds if isinstance(kind, Number)
        ]
        return [k for found in places for k in found.tolist() if k in self.varying]

    @property
    def n_unlogged(self) -> int:
        """The number of measures before their logarithms."""
        return len(self.scales.centre) - len(self.scales.logged)

    def scaled_names(self, cells: Cells) -> list[Name]:
        """Return the names of the scaled measures."""
        names = list(measures_of(self.kinds, cells).names)
        return names + [phrase("log of {}", names[k]) for k in self.scales.logged]

    def align(self, sets: Sets) -> Sets:
        """Return one table in these columns and codes."""
        return align_columns(sets, self.columns)._with(roles=self.roles, cutoffs=sets.cutoffs if self.timed else None)


def _with_ids(sample: Sets) -> Cells:
    cells = Cells.of(sample).in_shares()
    return replace(cells, ids=id_numbers(sample)[cells.sets.index])


def measures_of(kinds: tuple[ColumnKind, ...], cells: Cells) -> Named:
    return joined([nothing(cells.values), *(kind.give("measures", cells) for kind in kinds)])


def is_wide(table: Sets) -> bool:
    return len(table.columns) > WIDE and all(Number.claims(column, table.roles) for column in table.columns)


def _thinned(sample: Sets) -> Sets:
    """Return a bounded number of a wide table's rows, which carry their sets' weight.

    They include a set's first missing cell of each column, and a cell that differs in each column that has one.
    """
    step = int(sample.offsets[-1]) * len(sample.columns) // _MOST_CELLS
    if step < 2 or sample.roles.per_element or sample.sizes.max() <= 1 or not is_wide(sample):
        return sample
    parts, weights = [], []
    for place in range(len(sample)):
        cells = Cells.of(sample[[place]])
        values, own = cells.values, cells.sets.weights[:, 0]
        rows = np.arange(0, len(values), step)
        if len(values):
            absent, same = np.isnan(values), (values[rows] == values[0]).all(0)
            gaps, others = absent[:, absent.any(0)].argmax(0), (values[:, same] != values[0, same]).argmax(0)
            rows = np.unique(np.concatenate([rows, gaps, others]))
        parts.append(values[rows])
        weights.append(own[rows] * (own.sum() / max(own[rows].sum(), 1e-300)))
    return Sets.from_list(parts, weights=weights, columns=sample.columns, roles=sample.roles, cutoffs=sample.cutoffs)


def magnitudes_of(values: np.ndarray) -> np.ndarray:
    """Return a low, the middle and a high size of each column's cells that are not zero; NaN where those are few."""
    sizes = np.abs(values[:: len(values) // 5000 + 1])
    ordered = np.sort(np.vstack([np.where(sizes > 0, sizes, np.nan), np.full(values.shape[1], np.nan)]), axis=0)
    counts = (~np.isnan(ordered)).sum(0)
    places = (np.array([[0.02], [0.5], [0.98]]) * counts).astype(np.int64)
    return np.where(counts >= 20, np.take_along_axis(ordered, places, 0), np.nan)


def _typical(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(np.vstack([values[:: len(values) // 5000 + 1], np.full(values.shape[1], np.nan)]), axis=0)
    places = np.linspace(0.02, 0.98, _TYPICAL)[:, None] * (~np.isnan(ordered)).sum(0)
    return np.take_along_axis(ordered, places.astype(np.int64), 0)


def _claims(sample: Sets) -> dict[type[ColumnKind], np.ndarray]:
    """Return the places of each kind's columns."""
    places = {kind: np.flatnonzero([kind.claims(column, sample.roles) for column in sample.columns]) for kind in KINDS}
    for k in np.setdiff1d(np.arange(len(sample.columns)), np.concatenate(list(places.values()))):
        column = sample.columns[k]
        raise InputError(
            f"Column '{column.name}' is of the unknown kind '{column.meaning or column.kind}'. "
            "Use numeric, categorical, date or text."
        )
    return {kind: found for kind, found in places.items() if len(found)}
