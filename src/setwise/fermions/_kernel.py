"""The pair network's three layers as one compiled loop, for values alone or for jets.

Rows are taken in tiles that stay in the first-level cache, with the row as the innermost, vectorised index.
"""

import math

import numpy as np

from setwise._jit import kernel

_TILE = 64


@kernel(fastmath={"contract", "arcp", "reassoc"}, error_model="numpy")
def _layer(source: np.ndarray, weights: np.ndarray, target: np.ndarray) -> None:
    """Add ``source @ weights`` to ``target``, four inputs at a time. Both are (channels, units, rows)."""
    inputs = weights.shape[0]
    for c in range(source.shape[0]):
        for o in range(weights.shape[1]):
            for i in range(0, inputs - 3, 4):
                w0, w1, w2, w3 = weights[i, o], weights[i + 1, o], weights[i + 2, o], weights[i + 3, o]
                for r in range(source.shape[2]):
                    target[c, o, r] += (
                        w0 * source[c, i, r]
                        + w1 * source[c, i + 1, r]
                        + w2 * source[c, i + 2, r]
                        + w3 * source[c, i + 3, r]
                    )
            for i in range(inputs - inputs % 4, inputs):
                w0 = weights[i, o]
                for r in range(source.shape[2]):
                    target[c, o, r] += w0 * source[c, i, r]


@kernel(fastmath={"contract", "arcp", "reassoc"}, error_model="numpy")
def _activate(units: np.ndarray, slope: np.ndarray, curvature: np.ndarray) -> None:
    """Apply ``z / √(1 + z²)``. The channels are the value, then for a jet the Laplacian and each direction."""
    for o in range(units.shape[1]):
        for r in range(units.shape[2]):
            z = units[0, o, r]
            t = 1 / math.sqrt(1 + z * z)
            units[0, o, r], slope[r], curvature[r] = z * t, t * t * t, -3 * z * t * t
        for c in range(2, units.shape[0]):
            for r in range(units.shape[2]):
                units[1, o, r] += curvature[r] * units[c, o, r] * units[c, o, r]
        for c in range(1, units.shape[0]):
            for r in range(units.shape[2]):
                units[c, o, r] *= slope[r]


@kernel(error_model="numpy")
def pair_layers(
    features: np.ndarray,
    first: np.ndarray,
    first_bias: np.ndarray,
    second: np.ndarray,
    second_bias: np.ndarray,
    last: np.ndarray,
    out: np.ndarray,
) -> None:
    """Map ``features`` (channels, walkers, pairs, inputs) to ``out``. ``first_bias`` has one row a pair."""
    channels, walkers, pairs, inputs = features.shape
    width = second.shape[0]
    given, found = np.zeros((channels, inputs, _TILE)), np.zeros((channels, last.shape[1], _TILE))
    lower, upper = np.zeros((channels, width, _TILE)), np.zeros((channels, width, _TILE))
    scratch = np.zeros((2, 1, _TILE))
    for start in range(0, walkers, _TILE):
        count = min(_TILE, walkers - start)
        for pair in range(pairs):
            for c in range(channels):
                for i in range(inputs):
                    for r in range(count):
                        given[c, i, r] = features[c, start + r, pair, i]
                for o in range(width):
                    below, above = (first_bias[pair, o], second_bias[0, o]) if c == 0 else (0.0, 0.0)
                    for r in range(_TILE):
                        lower[c, o, r], upper[c, o, r] = below, above
            found.fill(0.0)
            _layer(given, first, lower)
            _activate(lower, scratch[0, 0], scratch[1, 0])
            _layer(lower, second, upper)
            _activate(upper, scratch[0, 0], scratch[1, 0])
            _layer(upper, last, found)
            for c in range(channels):
                for o in range(last.shape[1]):
                    for r in range(count):
                        out[c, start + r, pair, o] = found[c, o, r]
