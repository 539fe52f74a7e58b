"""Refusing a batch that is broken as a whole. A few odd sets among many only get the notes of `novelty`."""

import numpy as np

from setwise._audit.sample import Sample, sample_of
from setwise._columns.features import Features, magnitudes_of
from setwise._columns.kinds.number import Number
from setwise._columns.kinds.time import Time
from setwise._columns.preprocessing import Preprocessing, tables_of
from setwise._schema.findings import Findings
from setwise._schema.schema import MAIN
from setwise._sets import Sets

# Fewer sets than the first may all be odd, and fewer than the second all new, without anything being broken.
_FEWEST_ODD, _FEWEST_EMPTY = 5, 20
# What an ordinary batch would do less often than this is taken as no accident.
_UNLIKELY = 1e-6
# A pause matters if this share of the training sets had a row within so short a time.
_MATERIAL = 0.25
# Typical values that differ by the first factor and hardly overlap, or by the second, are in another unit.
_APART, _FAR_APART = 8, 50


def check_batch(preprocessing: Preprocessing, sets: Sets) -> None:
    """Raise the first reason why predictions for these sets would be wrong throughout."""
    find_faults(preprocessing, sets, Findings())


def find_faults(preprocessing: Preprocessing, sets: Sets, findings: Findings) -> None:
    tables = tables_of(sets)
    for name, features in preprocessing.tables.items():
        table = tables[name]
        _check_filled(table, features.seen.filled, name, findings)
        for kind in features.kinds:
            if isinstance(kind, Time) and table.cutoffs is not None and features.timed:
                _check_fresh(table, kind, features, name, findings)
        if np.count_nonzero(table.sizes) >= _FEWEST_ODD:
            _check_cells(sample_of(features.align(table[_some(table)])), features, name, findings)


def _place(name: str) -> str:
    return "DATA" if name == MAIN else f"The table '{name}'"


def _some(table: Sets, most: int = 2000) -> np.ndarray:
    """Up to so many sets that have rows, and fewer if they are large."""
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(table.sizes))[:most]
    cells = np.cumsum(table.sizes[chosen] * len(table.columns))
    return chosen[: max(int(np.searchsorted(cells, 1000 * most)), _FEWEST_ODD)]


def _check_filled(table: Sets, usual: float, name: str, findings: Findings) -> None:
    """Sets without rows in the main table may be those of a longer list of ids, so only a wholly empty one is odd."""
    count = np.count_nonzero(table.sizes)
    if len(table) < _FEWEST_EMPTY or count > (0 if name == MAIN else len(table) * usual / 5):
        return
    from scipy.special import bdtr

    if bdtr(count, len(table), min(usual, 1 - 1e-9)) < _UNLIKELY:
        findings.add("empty_table", _place(name), table=name, share=count / len(table), usual=usual)


def _check_fresh(table: Sets, kind: Time, features: Features, name: str, findings: Findings) -> None:
    """Hold the pause before each cutoff against the pauses of training, and against how soon its sets had a row."""
    filled = np.flatnonzero(table.sizes)
    if not len(kind.recency) or not len(filled):
        return
    cutoffs, owner = np.unique(np.asarray(table.cutoffs)[filled], return_inverse=True)
    some = features.align(table[filled])
    latest = np.full(len(cutoffs), -np.inf)
    np.fmax.at(latest, owner[some.set_index], some._stored.values[some._places, kind.columns[0]])
    pauses, counts = cutoffs - latest, np.bincount(owner)
    sooner = np.searchsorted(kind.recency, pauses) / (len(kind.recency) + 1)
    stopped = (pauses > 2 * kind.longest_pause) & (sooner >= _MATERIAL) & ((1 - sooner) ** counts < _UNLIKELY)
    span = features.seen.high[kind.columns[0]] - features.seen.low[kind.columns[0]]
    long_past = pauses > 2 * (span + kind.recency[-1])
    is_broken = stopped | long_past
    if counts[is_broken].sum() > min(counts.sum() / 2, _FEWEST_EMPTY):
        unit, word = (86_400, " days") if features.columns[kind.columns[0]].kind == "date" else (1, "")
        pause, usual = (f"{length / unit:,.3g}{word}" for length in (pauses[is_broken].max(), kind.longest_pause))
        findings.add("feed_stopped", _place(name), table=name, pause=pause, usual=usual)


def _check_cells(sample: Sample, features: Features, table: str, findings: Findings) -> None:
    seen, n_sets = features.seen, len(sample.chosen)

    def in_most_sets(mask: np.ndarray) -> np.ndarray:
        """For each column, whether most cells of most sets are marked."""
        shares = np.add.reduceat(mask, sample.firsts, dtype=np.float64) / np.bincount(sample.owner)[:, None]
        return (shares > 0.5).sum(0) > n_sets / 2

    names = [column.name for column in features.columns]
    for k in np.flatnonzero(np.isnan(sample.values).all(0) & ~seen.had_missing):
        findings.add("empty_column", names[k], table=table)
    for kind in features.kinds:
        places = kind.columns
        masks = kind.surprises(sample.values[:, places], seen.low[places], seen.high[places])
        for k in places[in_most_sets(masks["far_outside"])] if "far_outside" in masks else ():
            findings.add("other_range", names[k], table=table)
        if "after_training" in masks and in_most_sets(masks["after_training"]).any() and _is_log(features, places[0]):
            findings.add("log_after_training", names[places[0]], table=table)
        if isinstance(kind, Number) and seen.magnitudes is not None:
            factors, differs = unit_factors(magnitudes_of(sample.values[:, places]), seen.magnitudes[:, places])
            for k in np.flatnonzero(differs):
                findings.add("other_unit", names[places[k]], table=table, factor=float(factors[k]))


def _is_log(features: Features, time: int) -> bool:
    """Whether the sets ran side by side, so that a row's age says how lately its set was active.

    Where each is a short episode, such as a stay in hospital, new sets are later by nature and their ages say little.
    """
    seen = features.seen
    return seen.within is not None and seen.within[time] > 0.03 * (seen.high[time] - seen.low[time])


def unit_factors(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return by how much each column's magnitudes exceed those of training, and where only another unit explains it."""
    factors = ours[1] / theirs[1]
    is_outside = (ours[1] < theirs[0]) | (ours[1] > theirs[2])
    # The few large sets of a heavy tail move the middle too, but not both ends with it.
    ends_follow = (np.abs(np.log(ours / theirs)) > np.log(_APART) / 2).all(0)
    return factors, ends_follow & (np.maximum(factors, 1 / factors) >= np.where(is_outside, _APART, _FAR_APART))
