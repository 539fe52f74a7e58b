"""Each set's weighted summary statistics, in one pass over its rows and a second about its mean."""

from dataclasses import dataclass

import numpy as np

from setwise._jit import kernel


@dataclass(frozen=True)
class Moments:
    """Statistics of shape (n_sets, columns) over the values that are present; NaN where a set has none."""

    count: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    low: np.ndarray
    high: np.ndarray
    third: np.ndarray


def moments(values: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> Moments:
    """Return the moments of ``values``. Weights are positive, and ``third`` is the mean cubed deviation."""
    out = np.zeros((6, len(offsets) - 1, values.shape[1]))
    _moments(np.ascontiguousarray(values), offsets, weights, *out)
    return Moments(*out)


def cross_moments(centred: np.ndarray, offsets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each set's weighted mean of x x^T, of shape (n_sets, columns, columns). Missing values count as zero."""
    out = np.zeros((len(offsets) - 1, centred.shape[1], centred.shape[1]))
    _cross_moments(np.ascontiguousarray(centred), offsets, weights, out)
    return out


@kernel(error_model="numpy")
def _moments(
    values: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    count: np.ndarray,
    mean: np.ndarray,
    deviation: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    third: np.ndarray,
) -> None:
    for s in range(len(offsets) - 1):
        for c in range(values.shape[1]):
            mass, total, least, most = 0.0, 0.0, np.inf, -np.inf
            for row in range(offsets[s], offsets[s + 1]):
                x = values[row, c]
                if x == x:
                    mass += weights[row]
                    total += weights[row] * x
                    least, most = min(least, x), max(most, x)
            if mass == 0:
                least = most = np.nan
            # Equal values have exactly their own mean, and so a deviation of exactly zero.
            centre = least if least == most else total / mass
            second = cubed = 0.0
            for row in range(offsets[s], offsets[s + 1]):
                gap = values[row, c] - centre
                if gap == gap:
                    second += weights[row] * gap * gap
                    cubed += weights[row] * gap * gap * gap
            count[s, c], mean[s, c], low[s, c], high[s, c] = mass, centre, least, most
            deviation[s, c], third[s, c] = np.sqrt(second / mass), cubed / mass


@kernel()
def _cross_moments(centred: np.ndarray, offsets: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for s in range(len(offsets) - 1):
        mass = weights[offsets[s] : offsets[s + 1]].sum()
        for a in range(centred.shape[1]):
            for b in range(a + 1):
                total = 0.0
                for row in range(offsets[s], offsets[s + 1]):
                    term = centred[row, a] * centred[row, b]
                    if term == term:
                        total += weights[row] * term
                out[s, a, b] = out[s, b, a] = total / mass if mass > 0 else 0.0
