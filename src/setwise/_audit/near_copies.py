"""Sets that are one thing seen twice, such as two spectra of a compound, without being equal.

Three kinds of likeness give pairs of sets. A kind counts only if it pairs many sets, and nearly every pair has the same
target. Sets that are merely similar fail that, or are no closer than their density explains.
"""

from collections.abc import Iterator

import numpy as np

from setwise._audit.copies import Signatures, joined_groups
from setwise._columns.kind import Cells
from setwise._columns.preprocessing import chunks
from setwise._schema.findings import Finding
from setwise._schema.schema import MAIN

Pairs = tuple[np.ndarray, np.ndarray]

_LEAST_SETS = 40
# A likeness counts if it pairs this share of the sets, and their targets differ at most this part as often as others'.
_MANY, _DISAGREEING = 0.1, 0.2
# Targets are the same within this part of their deviation.
_SAME = 0.02
# A family that holds more than this share of the sets, and more than this many, is a kind of set and no one thing.
_LARGE_SHARE, _LARGE_COUNT = 0.02, 12
_MOST_COLUMNS, _MOST_AXES = 32, 12
_ROUNDING = 1e-12
_NEIGHBOURS, _PROBED = 48, 300
# Two sets are near if a set would have fewer than this many others as close by chance.
_BY_CHANCE = 0.005
_ROWS_A_BAND = 2


def with_near_copies_together(
    signatures: Signatures, groups: np.ndarray, numbers: np.ndarray
) -> tuple[np.ndarray, list[Finding]]:
    """Return groups in which near copies share one, and what was found. ``numbers`` are the targets."""
    findings = []
    if len(groups) < _LEAST_SETS:
        return groups, []
    for likeness, (first, second) in _likenesses(signatures, numbers):
        # Exact copies have been weighed already.
        apart = (groups[first] != groups[second]) & (signatures.own[first] != signatures.own[second])
        first, second = first[apart], second[apart]
        if len(np.union1d(first, second)) < max(_MANY * len(groups), _LEAST_SETS) or not _agree(numbers, first, second):
            continue
        joined = joined_groups(groups, first, second)
        is_small = np.bincount(joined)[joined] <= max(
            _LARGE_SHARE * len(groups), _LARGE_COUNT * np.bincount(groups).max()
        )
        first, second = first[is_small[first]], second[is_small[first]]
        count = len(np.union1d(first, second))
        if count >= _MANY * len(groups) and np.ptp(joined):
            groups = joined_groups(groups, first, second)
            findings.append(Finding("near_copies", figures={"count": count, "likeness": likeness}))
    return groups, findings


def _likenesses(signatures: Signatures, numbers: np.ndarray) -> Iterator[tuple[str, Pairs]]:
    yield "share most of their rows with", _sharing_rows(signatures)
    sets = signatures.sets
    places = [k for k in signatures.compared[MAIN].tolist() if sets.columns[k].kind == "numeric"][:_MOST_COLUMNS]
    if not places:
        return
    parts = []
    for chunk in chunks(sets):
        cells = Cells.of(sets[chunk])
        moments = cells.sets.moments(cells.values[:, places])
        parts.append(np.hstack([moments.mean, moments.deviation]))
    described = np.concatenate(parts)
    for k, place in enumerate(places):
        if not (described[:, len(places) + k] > 0).any():
            yield f"share their '{sets.columns[place].name}' with", _sharing_a_number(described[:, k], numbers)
    yield "are nearly equal to", _close(np.nan_to_num(described))


def _agree(numbers: np.ndarray, first: np.ndarray, second: np.ndarray) -> bool:
    def differing(others: np.ndarray) -> float:
        return float((np.abs(numbers[first] - numbers[others]) > _SAME * numbers.std(0)).any(1).mean())

    return differing(second) < _DISAGREEING * differing(
        np.random.default_rng(0).integers(len(numbers), size=len(first))
    )


def _sharing_rows(signatures: Signatures) -> Pairs:
    """Pair the sets whose least rows agree in some band, unless rows recur by nature, as a shop's products do."""
    everyone = np.arange(len(signatures.own))
    twins = []
    for band in np.split(signatures.least_rows, signatures.least_rows.shape[1] // _ROWS_A_BAND, axis=1):
        keys = band.astype(np.uint64) @ np.array([1, 2**32], np.uint64)
        _, first, family = np.unique(keys, return_index=True, return_inverse=True)
        twins.append(np.where(signatures.sizes > 2, first[family], everyone))
    first, second = np.tile(everyone, len(twins)), np.concatenate(twins)
    one_of_each = np.unique(joined_groups(everyone, first, second), return_index=True)[1]
    return _no_pairs() if signatures.rows_recur(one_of_each) else (first, second)


def _sharing_a_number(values: np.ndarray, numbers: np.ndarray) -> Pairs:
    """Pair the sets that share a fine number, as a mass is, if that tells the target and the next number does not."""
    order = np.argsort(values, kind="stable")[: np.isfinite(values).sum()]
    gaps = np.diff(values[order])
    if not (values[order] % 1).any() or np.count_nonzero(gaps) < max(len(values) / _LARGE_COUNT, _LEAST_SETS / 2):
        return _no_pairs()
    same = gaps <= _SAME * np.quantile(gaps[gaps > 0], 0.75)
    if _agree(numbers, order[:-1][~same], order[1:][~same]):
        return _no_pairs()
    return order[:-1][same], order[1:][same]


def _close(described: np.ndarray) -> Pairs:
    """Pair the sets that lie far closer together than the density of their farther neighbours explains."""
    from scipy.spatial import KDTree

    ranges = np.ptp(described, axis=0)
    varies = ranges > _ROUNDING * np.abs(described).max(0)  # The deviation of equal numbers need not come out as zero.
    if not varies.any():
        return _no_pairs()
    varying = described[:, varies] / ranges[varies]
    points = (varying - varying.mean(0)) / varying.std(0)
    points = points @ np.linalg.eigh(points.T @ points)[1][:, -_MOST_AXES:]
    tree, count = KDTree(points), min(_NEIGHBOURS, len(points) // 3)

    def pairs_of(chosen: np.ndarray) -> Pairs:
        distances, neighbours = tree.query(points[chosen], count + 1)
        outer, inner = distances[:, -1], distances[:, count // 2]
        if not (inner > 0).any():
            return _no_pairs()
        # Twice as many neighbours lie within a radius that is 2 ** (1 / dimension) times as large.
        dimension = np.log(2) / max(np.median(np.log(outer[inner > 0] / inner[inner > 0])), 0.02)
        reach = outer * min((_BY_CHANCE / count) ** (1 / dimension), 0.25)
        row, column = np.nonzero((distances > 1e-9) & (distances < reach[:, None]))
        return chosen[row], neighbours[row, column]

    probed = np.random.default_rng(0).permutation(len(points))[:_PROBED]
    if len(np.unique(pairs_of(probed)[0])) < _MANY * len(probed):
        return _no_pairs()
    return pairs_of(np.arange(len(points)))


def _no_pairs() -> Pairs:
    return np.empty(0, np.int64), np.empty(0, np.int64)
