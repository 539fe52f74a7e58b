"""Ridge regression on a sparse matrix, whose columns may be scaled by their relevance to each output."""

from typing import Any

import numpy as np

_ITERATIONS = 40


def relevance_scales(x: Any, y: np.ndarray, weights: np.ndarray, power: float) -> np.ndarray:
    """Return (1 + z^2)^power, of shape (columns, outputs), where z is a column's score statistic for an output.

    The scales leave the rows' mean squared length as it was, and so the meaning of a penalty.
    """
    gaps = y - np.average(y, 0, weights)
    squares = (x * x).T @ weights + 1e-9
    variances = np.average(gaps**2, 0, weights) + 1e-300
    z_squared = (x.T @ (gaps * weights[:, None])) ** 2 / variances / squares[:, None]
    scales = (1 + z_squared) ** power
    return scales / np.sqrt(np.average(scales**2, 0, squares))


def fit_sparse(
    x: Any,
    y: np.ndarray,
    weights: np.ndarray,
    penalties: np.ndarray,
    scales: np.ndarray | float = 1.0,
    tolerance: float = 1e-8,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weight and bias for all outputs at once, where the penalty is on ``weight / scales``.

    Conjugate gradients run until the gradient's squared length has fallen by the factor ``tolerance``. They solve for
    the weights, so every step lowers the loss. The dual system goes astray with few columns and many rows.
    """
    shares, root = weights / weights.sum(), np.sqrt(weights)[:, None]
    centre, mean = x.T @ shares, shares @ y

    def forward(weight: np.ndarray) -> np.ndarray:
        scaled = weight * scales
        return (x @ scaled.astype(np.float32) - centre @ scaled) * root

    def back(residual: np.ndarray) -> np.ndarray:
        weighted = residual * root
        return (x.T @ weighted.astype(np.float32) - np.outer(centre, weighted.sum(0))) * scales

    residual = (y - mean) * root
    direction = back(residual)
    weight, square = np.zeros_like(direction), _squared_lengths(direction)
    least = tolerance * square + 1e-299
    for _ in range(_ITERATIONS):
        image = forward(direction)
        step = (square > least) * square / (_squared_lengths(image) + penalties * _squared_lengths(direction))
        weight += step * direction
        residual -= step * image
        descent = back(residual) - penalties * weight
        before, square = square, _squared_lengths(descent)
        if (square <= least).all():
            break
        direction = descent + square / before * direction
    weight *= scales
    return weight, mean - centre @ weight


def _squared_lengths(columns: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", columns, columns) + 1e-300
