"""Warnings about data that was read correctly but would mislead a model. All work on a bounded sample of sets."""

import re
from collections.abc import Sequence

import numpy as np

from setwise._sets import Sets
from setwise._tables.table import Reading, listed, shown

_SAMPLE_CELLS = 400_000
_FEWEST_SETS = 20
_MARKERS = (-999.0, -9999.0, -99999.0)


def check_total(sets: Sets, reading: Reading) -> None:
    if sets.ids.ndim == 1 and len(sets) > 1 and str(sets.ids[-1]).lower() in ("total", "totals", "sum", "grand total"):
        reading.doubt(f"The last set is called {shown(sets.ids[-1])}. If that row adds up the others, remove it.")


def check_features(sets: Sets, reading: Reading) -> None:
    sample = _sample(sets)
    if not len(sample.values):
        return
    owner = sample.set_index
    targets = (
        [] if sample.target is None or len(sample) < _FEWEST_SETS else list(sample.target.reshape(len(sample), -1).T)
    )
    codes = [np.unique(target, return_inverse=True)[1] for target in targets]
    constant = (sample.values == sample.values[sample.offsets[owner]]).all(axis=0)
    markers = np.isin(np.fmin.reduce(sample.values, axis=0), _MARKERS)
    filled = sample.sizes > 0
    for index, column in enumerate(sets.columns):
        cells, name = sample.values[:, index], shown(column.name)
        if column.kind == "categorical":
            given = ~np.isnan(cells)
            categories = cells[given].astype(np.int64)
            stems = _stems(column.categories)[categories]
            owners = owner[given]
            leaks = [any(_decides(keys, t[owners], owners) for keys in (categories, stems)) for t in codes]
            if not any(leaks) and _are_names(categories, owners):
                reading.doubt(
                    f"Column {name} looks like names: almost none of its values occurs in two sets, so a model "
                    f"can learn nothing from it. Pass --ignore {name}."
                )
        elif constant[index]:
            firsts = sample.values[sample.offsets[:-1][filled], index]
            leaks = [_copies(firsts, target[filled], t[filled]) for target, t in zip(targets, codes, strict=True)]
        else:
            leaks = []
        if any(leaks):
            target = shown(sets.roles.target[leaks.index(True)])
            reading.doubt(
                f"Column {name} gives the target away: it alone tells each set's {target}. "
                f"If it will not be known when predicting, pass --ignore {name}."
            )
        if markers[index] and column.kind == "numeric":
            _doubt_marker(cells, name, reading)
    if sample.ids.ndim == 1 and codes:
        stems = _stems(sample.ids.tolist())
        if any(_decides(stems, target, np.arange(len(sample))) for target in codes):
            examples = sample.ids[np.unique(stems, return_index=True)[1]].tolist()
            reading.doubt(
                f"The ids in {listed(sets.roles.set)} give the target away ({listed(examples, 3)}). "
                "They are not used as "
                "features; keep every column that is made from them out as well."
            )


def _sample(sets: Sets) -> Sets:
    cells = sets.values.size
    if cells <= _SAMPLE_CELLS:
        return sets
    count = max(len(sets) * _SAMPLE_CELLS // cells, _FEWEST_SETS * 4)
    chosen = np.sort(np.random.default_rng(0).choice(len(sets), min(count, len(sets)), replace=False))
    # Of a large set, its first rows stand for it.
    starts = sets.offsets[chosen]
    sizes = np.minimum(sets.offsets[chosen + 1] - starts, max(_SAMPLE_CELLS // (len(chosen) * len(sets.columns)), 2))
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    rows = np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])
    return Sets(
        sets.values[rows], offsets, ids=sets.ids[chosen], target=None if sets.target is None else sets.target[chosen]
    )


def _stems(names: Sequence[str]) -> np.ndarray:
    """Number names by their first word: MUSK-188 and MUSK-j33 share one."""
    numbers: dict[str, int] = {}
    return np.array(
        [numbers.setdefault(re.split(r"[\W\d_]", name, maxsplit=1)[0], len(numbers)) for name in names], np.int64
    )


def _decides(keys: np.ndarray, target: np.ndarray, owner: np.ndarray) -> bool:
    """Whether each key goes with one target, though keys are shared by so many sets that this is no accident."""
    if not len(keys):
        return False
    shared = len(np.unique(keys * (owner.max() + 1) + owner))
    n_keys, n_sets = len(np.unique(keys)), len(np.unique(owner))
    counts = np.bincount(target[np.unique(owner, return_index=True)[1]])
    if n_sets - counts.max() < 3 or n_sets < _FEWEST_SETS or shared < 3 * n_keys:
        return False
    return len(np.unique(keys * (target.max() + 1) + target)) == n_keys


def _are_names(categories: np.ndarray, owner: np.ndarray) -> bool:
    n_sets, n_keys = len(np.unique(owner)), len(np.unique(categories))
    return n_sets >= _FEWEST_SETS and len(np.unique(categories * (owner.max() + 1) + owner)) < 1.05 * n_keys


def _copies(cells: np.ndarray, target: np.ndarray, codes: np.ndarray) -> bool:
    """Whether one number a set is the target under another name or in another unit."""
    if _decides(np.unique(cells, return_inverse=True)[1], codes, np.arange(len(cells))):
        return True
    if target.dtype.kind not in "if" or len(cells) < _FEWEST_SETS or not (np.ptp(cells) and np.ptp(target)):
        return False
    with np.errstate(all="ignore"):
        return bool(abs(np.corrcoef(cells, target)[0, 1]) > 0.99999)


def _doubt_marker(cells: np.ndarray, name: str, reading: Reading) -> None:
    marker = np.nanmin(cells)
    others = cells[cells > marker]
    if len(others) and others.min() > marker / 2:
        reading.doubt(
            f"Column {name} holds {marker:.0f}, far below its other values. If that means missing, "
            f"pass --missing={marker:.0f}."
        )
