"""Ridge regression, with the penalty that has the least leave-one-out error."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

_PENALTIES = np.logspace(-4, 5, 19)
_MOST_JUDGED_OUTPUTS = 32
_BLOCK = 2048


@dataclass(frozen=True)
class Ridge:
    """``x @ weight + bias``. ``left_out`` is what it would give each training row, had it not seen that row."""

    weight: np.ndarray
    bias: np.ndarray
    left_out: np.ndarray
    errors: np.ndarray
    penalties: np.ndarray

    def relative_error(self, y: np.ndarray) -> float:
        """Return the left-out error over the variance, summed over the outputs."""
        return float((self.errors / (y.var(0) + 1e-300))[y.var(0) > 0].sum())


def fit_ridge(x: np.ndarray, y: np.ndarray, weights: np.ndarray, *, one_penalty: bool = False) -> Ridge:
    """Fit each column of ``y``, from one eigendecomposition of the smaller of the two Gram matrices."""
    centre, root = np.average(x, 0, weights), np.sqrt(weights)[:, None]
    design = (x - centre) * root
    if design.shape[1] > len(design):
        ridge = _along(*_spectrum(design @ design.T), y, weights, one_penalty)
    else:
        values, vectors = _spectrum(design.T @ design)
        ridge = _along(values, design @ (vectors / np.sqrt(values)), y, weights, one_penalty)
    weight = design.T @ ridge.weight
    return replace(ridge, weight=weight, bias=ridge.bias - centre @ weight)


def fit_in_blocks(rows: Callable[[slice], np.ndarray], y: np.ndarray, weights: np.ndarray, trial: Ridge) -> Ridge:
    """Fit more ``rows`` than memory holds at once, with the penalties that a ``trial`` on some of them chose."""
    mean, width = np.average(y, 0, weights), len(trial.weight)
    gram, along, centre = np.zeros((width, width)), np.zeros((width, y.shape[1])), np.zeros(width)
    for first in range(0, len(y), _BLOCK):
        block = slice(first, first + _BLOCK)
        root = np.sqrt(weights[block])[:, None]
        design = rows(block) * root
        gram += design.T @ design
        along += design.T @ ((y[block] - mean) * root)
        centre += root[:, 0] @ design / weights.sum()
    values, vectors = _spectrum(gram - weights.sum() * np.outer(centre, centre))
    weight = vectors @ (vectors.T @ along / (values[:, None] + trial.penalties))
    return replace(trial, weight=weight, bias=mean - centre @ weight)


def fit_dual(gram: np.ndarray, y: np.ndarray, weights: np.ndarray, *, one_penalty: bool = False) -> Ridge:
    """The same, given only the rows' inner products. The result multiplies inner products with the training rows."""
    shares, root = weights / weights.sum(), np.sqrt(weights)[:, None]
    means = gram @ shares
    centred = (gram - means - means[:, None] + shares @ means) * root * root.T
    ridge = _along(*_spectrum(centred), y, weights, one_penalty)
    dual = ridge.weight * root
    return replace(ridge, weight=dual, bias=ridge.bias - means @ dual)


def _spectrum(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(gram)
    kept = values > max(1e-13 * values.max(initial=0), 1e-12)
    return values[kept], vectors[:, kept]


def _along(values: np.ndarray, basis: np.ndarray, y: np.ndarray, weights: np.ndarray, one_penalty: bool) -> Ridge:
    """Fit along the orthonormal ``basis`` of the centred, weighted rows. The result's weight is the dual one."""
    mean, root, share = np.average(y, 0, weights), np.sqrt(weights)[:, None], weights[:, None] / weights.sum()
    wanted, shrink = (y - mean) * root, values[:, None] / (values[:, None] + _PENALTIES)
    along, free = basis.T @ wanted, np.maximum(1 - basis**2 @ shrink - share, 1e-9)
    judged = slice(_MOST_JUDGED_OUTPUTS if one_penalty else None)
    fits = basis @ (along[:, None, judged] * shrink[:, :, None]).reshape(
        len(values), len(_PENALTIES) * y[:, judged].shape[1]
    )
    errors = (((wanted[:, None, judged] - fits.reshape(len(y), len(_PENALTIES), -1)) / free[:, :, None]) ** 2).sum(0)
    best = np.full(y.shape[1], errors.sum(1).argmin()) if one_penalty else errors.argmin(0)
    along = along * shrink[:, best]
    residuals = (wanted - basis @ along) / free[:, best] / root
    # Leaving a row out of the mean moves that against the row's own target. A calibration would learn from this.
    left_out = y - residuals + (y - mean) * share / np.maximum(1 - share, 1e-9) * np.minimum(free[:, best], 1)
    return Ridge(
        basis @ (along / values[:, None]), mean, left_out, np.average(residuals**2, 0, weights), _PENALTIES[best]
    )


def ridge_seconds(rows: float, columns: float) -> float:
    """Return the modelled time of one fit."""
    return 1.4e-10 * min(rows, columns) ** 3 + 6e-11 * rows * columns * min(rows, columns) + 2e-8 * rows * columns
