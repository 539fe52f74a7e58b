"""What training and prediction share about a pair of rows. It needs neither torch nor Numba."""

from typing import Any

import numpy as np

# What is added to the squares of the angular distance and of the pair's mass, so that a particle may meet itself.
LEAST_ANGLE, LEAST_MASS = np.float32(1e-4), np.float32(1e-8)
# The middle of the range that those floors leave each of the `pair_features`.
MIDDLES = np.array([-2.0, -6.0, -5.0], np.float32)
# From this many rows on, sorting makes a float32 sum over pairs cheaper than visiting them.
SORTED_FROM = 176
_KNOTS_PER_BUMP = 2


def pair_features(first: Any, second: Any, library: Any) -> Any:
    """Return log ΔR, log(ΔR times the lesser pT) and the logarithm of the mass, for pairs of kinematics.

    The squared mass is E E' |v - v'|² + (E + E') (m²/E + m'²/E'), in which nothing cancels for close particles.
    ``library`` is torch or NumPy.
    """
    gaps, both = first - second, first + second
    turn = library.minimum(abs(gaps[:, 1:2]), 2 * np.pi - abs(gaps[:, 1:2]))
    squares = gaps * gaps
    angle = library.log(squares[:, :1] + turn * turn + float(LEAST_ANGLE)) / 2
    apart = squares[:, 5:6] + squares[:, 6:7] + squares[:, 7:8]
    mass = first[:, 3:4] * second[:, 3:4] * apart + both[:, 3:4] * both[:, 4:5] + float(LEAST_MASS)
    return library.hstack([angle, angle + library.minimum(first[:, 2:3], second[:, 2:3]), library.log(mass) / 2])


def spline_basis(bumps: int) -> np.ndarray:
    """Return the coefficients, of shape (knots, bumps), of evenly spaced Gaussians that fade out at the last knot."""
    intervals = bumps * _KNOTS_PER_BUMP
    knots = np.abs(np.arange(-1, intervals + 3))[:, None]
    fade = np.cos(np.pi / 2 * knots / (intervals - 1)) * (knots < intervals - 1)
    gaussians = np.exp(-0.5 * ((knots - np.linspace(0, intervals, bumps)) / _KNOTS_PER_BUMP) ** 2)
    # Far tails would be subnormal numbers, which processors multiply very slowly.
    return fade * gaussians * (gaussians > 1e-8)
