"""The compiled loops of `_arrays`, of trees and of hashes. Importing them loads Numba."""

import numpy as np

from setwise._arrays.hashes import mixed
from setwise._jit import kernel

_SETS_A_BLOCK = 128


@kernel()
def scatter_rows(values: np.ndarray, index: np.ndarray, sign: int, out: np.ndarray) -> None:
    """Add each row to its segment if ``sign`` is 0, and else keep the greatest (1) or the least (-1)."""
    for row in range(len(values)):
        source, target = values[row], out[index[row]]
        if sign == 0:
            for c in range(len(source)):
                target[c] += source[c]
        else:
            for c in range(len(source)):
                target[c] = source[c] if sign * source[c] > sign * target[c] else target[c]


@kernel()
def add_products(
    rows: np.ndarray, columns: np.ndarray, values: np.ndarray, matrix: np.ndarray, out: np.ndarray
) -> None:
    for entry in range(len(rows)):
        source, target = matrix[columns[entry]], out[rows[entry]]
        for c in range(len(source)):
            target[c] += values[entry] * source[c]


@kernel(error_model="numpy")
def fill_moments(values: np.ndarray, index: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """One pass over the rows, and a second about the means."""
    count, mean, deviation, low, high, third = out[0], out[1], out[2], out[3], out[4], out[5]
    low.fill(np.inf)
    high.fill(-np.inf)
    for row in range(len(values)):
        s, weight = index[row], weights[row]
        if weight > 0:
            cells, least, most, counts, totals = values[row], low[s], high[s], count[s], mean[s]
            for c in range(len(cells)):  # Without branches, these loops run on vectors.
                x = cells[c]
                least[c] = x if x < least[c] else least[c]
                most[c] = x if x > most[c] else most[c]
                counts[c] += weight if x == x else 0.0
                totals[c] += weight * x if x == x else 0.0
    for s in range(len(count)):
        for c in range(values.shape[1]):
            if count[s, c] == 0:
                low[s, c] = high[s, c] = np.nan
            # Equal values have exactly their own mean, and so a deviation of exactly zero.
            mean[s, c] = low[s, c] if low[s, c] == high[s, c] else mean[s, c] / count[s, c]
    for row in range(len(values)):
        s, weight = index[row], weights[row]
        cells, centre, squares, cubes = values[row], mean[s], deviation[s], third[s]
        for c in range(len(cells)):
            gap = cells[c] - centre[c]
            gap = gap if gap == gap else 0.0
            squares[c] += weight * gap * gap
            cubes[c] += weight * gap * gap * gap
    for s in range(len(count)):
        for c in range(values.shape[1]):
            deviation[s, c], third[s, c] = np.sqrt(deviation[s, c] / count[s, c]), third[s, c] / count[s, c]


@kernel(fastmath=True)
def add_neighbours(
    positions: np.ndarray,
    kinds: np.ndarray,
    weights: np.ndarray,
    index: np.ndarray,
    shells: np.ndarray,
    powers: np.ndarray,
    out: np.ndarray,
) -> None:
    """The loop of `neighbour_sums`. ``shells`` holds the reach, and then each shell's centre and sharpness."""
    first = last = 0
    reach, monomials = shells[0], np.empty(len(powers))
    for row in range(len(positions)):
        if row == last:
            first = row
            while last < len(index) and index[last] == index[row]:
                last += 1
        for other in range(first, last):
            square = 0.0
            for axis in range(positions.shape[1]):
                square += (positions[other, axis] - positions[row, axis]) ** 2
            if square >= reach * reach or square < 1e-12:
                continue
            distance = np.sqrt(square)
            fade = weights[other] * (1 - square / reach**2) ** 2 / (0.5 + distance)
            for m in range(len(powers)):
                monomials[m] = 1.0
                for axis in powers[m]:
                    if axis >= 0:
                        monomials[m] *= (positions[other, axis] - positions[row, axis]) / distance
            for shell in range(out.shape[2]):
                gap = (distance - shells[1 + 2 * shell]) * shells[2 + 2 * shell]
                height = fade * max(1 - gap * gap / 8, 0.0) ** 4
                for m in range(len(powers)):
                    out[row, kinds[other], shell, m] += height * monomials[m]


@kernel(error_model="numpy")
def fill_scaled(
    values: np.ndarray, rounded: np.ndarray, centre: np.ndarray, scale: np.ndarray, farthest: float, out: np.ndarray
) -> None:
    """Write standard scores within ±``farthest``, after taking the ``rounded`` columns to single precision."""
    for row in range(len(values)):
        source, target = values[row], out[row]
        for c in range(len(source)):
            x = np.float64(source[c])
            single = np.float64(np.float32(3e38 if x > 3e38 else -3e38 if x < -3e38 else x))
            z = ((single if rounded[c] else x) - centre[c]) / scale[c]
            target[c] = farthest if z > farthest else -farthest if z < -farthest else z


@kernel(boundscheck=True)
def descend(
    statistics: np.ndarray,
    roots: np.ndarray,
    columns: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    missing_right: np.ndarray,
    children: np.ndarray,
    leaves: np.ndarray,
    out: np.ndarray,
) -> None:
    # A block of sets stays in the processor's cache while every tree reads it.
    for first in range(0, len(statistics), _SETS_A_BLOCK):
        for tree in range(len(roots)):
            for s in range(first, min(first + _SETS_A_BLOCK, len(statistics))):
                node = roots[tree]
                while node >= 0:
                    value = statistics[s, feature[node]]
                    node = children[node, int(missing_right[node] if np.isnan(value) else value > threshold[node])]
                for k in range(leaves.shape[1]):
                    out[s, columns[tree] + k] += leaves[~node, k]


_mixed = kernel(inline="always")(mixed)


@kernel()
def row_hashes(values: np.ndarray, salts: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Return a hash of each row's cells in the columns where ``counted`` is 1. NaNs are alike, as are both zeros."""
    hashes, cells = np.empty(len(values), np.uint64), np.empty(values.shape[1])
    bits = cells.view(np.uint64)
    for row in range(len(values)):
        source, total = values[row], np.uint64(0)
        for c in range(len(cells)):
            cells[c] = source[c] + 0.0 if source[c] == source[c] else np.inf
        for c in range(len(cells)):
            total += _mixed(bits[c] + salts[c]) * counted[c]
        hashes[row] = total
    return hashes


@kernel()
def fill_dropout(starts: np.ndarray, ends: np.ndarray, least: np.uint64, factor: np.float32, out: np.ndarray) -> None:
    """Give each cell ``factor`` if 24 scrambled bits of its place, counted from its run's start, reach ``least``."""
    first = 0
    for run in range(len(starts)):
        part, start = out[first : ends[run]], starts[run]
        for place in range(len(part)):
            part[place] = factor if _mixed(start + np.uint64(place)) >> np.uint64(40) >= least else np.float32(0)
        first = ends[run]
