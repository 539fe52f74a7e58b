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
def add_present(values: np.ndarray, index: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(values)):
        source, target, weight = values[row], out[index[row]], weights[row]
        for c in range(len(source)):
            target[c] += source[c] * weight if source[c] == source[c] else 0.0


@kernel()
def fill_extremes(values: np.ndarray, index: np.ndarray, weights: np.ndarray, sign: int, out: np.ndarray) -> None:
    """Keep the greatest (1) or the least (-1) of each segment's values that have a weight. NaN beats nothing."""
    for row in range(len(values)):
        if weights[row] != 0:
            source, target = values[row], out[index[row]]
            for c in range(len(source)):
                target[c] = source[c] if sign * source[c] > sign * target[c] else target[c]


@kernel()
def fill_quantiles(
    values: np.ndarray, reached: np.ndarray, index: np.ndarray, shares: np.ndarray, out: np.ndarray
) -> None:
    """Keep each segment's least value at which each of the rising ``shares`` is ``reached``."""
    for row in range(len(values)):
        target = out[index[row]]
        for c in range(len(shares)):
            target[c] = values[row] if reached[row] >= shares[c] and values[row] < target[c] else target[c]


@kernel(error_model="numpy")
def fill_at_extreme(
    values: np.ndarray, by: np.ndarray, index: np.ndarray, weights: np.ndarray, sign: int, out: np.ndarray
) -> None:
    """The loop of `Segments.at_extreme`. ``out`` holds the means, and room for three more such arrays."""
    mean, count, best, only = out[0], out[1], out[2], out[3]
    best.fill(-np.inf)
    for row in range(len(values)):
        s, weight, key = index[row], weights[row], sign * by[row]
        for c in range(values.shape[1] if weight > 0 else 0):
            x = values[row, c]
            if x == x and key > best[s, c]:
                best[s, c], mean[s, c], count[s, c], only[s, c] = key, weight * x, weight, x
            elif x == x and key == best[s, c]:
                mean[s, c] += weight * x
                count[s, c] += weight
                only[s, c] = x if x == only[s, c] else np.nan
    for s in range(len(mean)):
        for c in range(values.shape[1]):
            is_one_value = count[s, c] > 0 and only[s, c] == only[s, c]
            mean[s, c] = only[s, c] if is_one_value else mean[s, c] / count[s, c]


@kernel(error_model="numpy")
def fill_order(values: np.ndarray, weights: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    """The loop of `Segments.order`. Shares are added up across the sets, as they are there, for the same rounding."""
    below, equal, previous, own = out[0], out[1], out[2], out[3]
    rows, running = np.empty(len(values), np.int64), 0.0
    for s in range(len(offsets) - 1):
        count, total = 0, 0.0
        for row in range(offsets[s], offsets[s + 1]):
            below[row] = equal[row] = previous[row] = np.nan
            own[row] = 0.0
            if values[row] == values[row] and weights[row] > 0:
                rows[count] = row
                count += 1
                total += weights[row]
        _sort_rows(rows[:count], values)
        first, origin = 0, 0.0
        while first < count:
            last, share = first, 0.0
            while last < count and values[rows[last]] == values[rows[first]]:
                own[rows[last]] = weights[rows[last]] / max(total, 1e-300)
                share += own[rows[last]]
                last += 1
            running += share
            origin = origin if first else running - share
            for place in range(first, last):
                below[rows[place]] = running - share - origin
                equal[rows[place]] = share
                previous[rows[place]] = values[rows[first - 1]] if first else np.nan
            first = last


@kernel()
def _sort_rows(rows: np.ndarray, values: np.ndarray) -> None:
    """Order rows by their values, and equal ones by their numbers. Shell's sort is quick to compile."""
    gap = 1
    while gap < len(rows) // 9:
        gap = 3 * gap + 1
    while gap:
        for end in range(gap, len(rows)):
            row, place = rows[end], end
            while place >= gap:
                other = rows[place - gap]
                if values[other] < values[row] or (values[other] == values[row] and other < row):
                    break
                rows[place] = other
                place -= gap
            rows[place] = row
        gap //= 3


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


@kernel()
def carry_forward(values: np.ndarray, links: np.ndarray, how: int) -> None:
    """Join each link's second row into its first, by sum (0), max (1), min (2), or first (3) or last (4) given."""
    for link in range(len(links)):
        later, earlier = values[links[link, 0]], values[links[link, 1]]
        for c in range(len(later)):
            old, new = earlier[c], later[c]
            if how == 0:
                later[c] = old + new
            elif new != new or (how == 1 and old > new) or (how == 2 and old < new) or (how == 3 and old == old):
                later[c] = old


@kernel(error_model="numpy")
def carry_moments(out: np.ndarray, links: np.ndarray) -> None:
    """Join the moments of each link's second segment, as `fill_moments` gives them, into those of its first."""
    count, mean, deviation, low, high, third = out[0], out[1], out[2], out[3], out[4], out[5]
    for link in range(len(links)):
        b, a = links[link, 0], links[link, 1]
        for c in range(count.shape[1]):
            if count[b, c] == 0:
                for moment in range(6):
                    out[moment, b, c] = out[moment, a, c]
            elif count[a, c] > 0:
                total = count[a, c] + count[b, c]
                share_a, share_b = count[a, c] / total, count[b, c] / total
                variance_a, variance_b = deviation[a, c] ** 2, deviation[b, c] ** 2
                gap = mean[b, c] - mean[a, c]
                mixed_gap = share_a * share_b * gap
                between = mixed_gap * (3 * (variance_b - variance_a) + (share_a - share_b) * gap * gap)
                third[b, c] = share_a * third[a, c] + share_b * third[b, c] + between
                deviation[b, c] = np.sqrt(share_a * variance_a + share_b * variance_b + mixed_gap * gap)
                mean[b, c] = mean[a, c] + share_b * gap
                low[b, c] = min(low[a, c], low[b, c])
                high[b, c] = max(high[a, c], high[b, c])
                count[b, c] = total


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
