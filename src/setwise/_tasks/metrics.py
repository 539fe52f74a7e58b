"""Scores and their standard errors, in NumPy alone.

Every metric takes the truth, the predictions, the decided classes, and weights of shape (draws, sets) that add up to
one. It returns one value a draw, so that a bootstrap is one call. Some weights may be negative. A class whose weights
do not add up to a positive number then has no recall or area, as one that is absent has none.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from setwise._records import record

TWEEDIE_POWER = 1.5
TINY = 1e-12
_FEW_LEVELS = 16


@record("score", "value standard_error")
@dataclass(frozen=True)
class Score:
    """An estimate from held-out sets, with its bootstrap standard error over those sets, or their groups."""

    value: float
    standard_error: float

    def to_dict(self) -> dict[str, float]:
        return {"value": self.value, "standard_error": self.standard_error}

    def __str__(self) -> str:
        if not np.isfinite(self.value):
            return "undefined"
        if not self.standard_error > 1e-9 * abs(self.value):
            return f"{self.value:.4g}"
        digits = int(np.clip(1 - np.floor(np.log10(self.standard_error)), 0, None))
        if digits > 8 or abs(self.value) >= 1e9:
            return f"{self.value:.3e} ± {self.standard_error:.1e}"
        return f"{self.value:.{digits}f} ± {self.standard_error:.{digits}f}"


def summarise(values: np.ndarray) -> Score:
    """Turn a metric under `WeightedTargets.draws` into a `Score`."""
    finite = values[1:][np.isfinite(values[1:])]
    return Score(float(values[0]), float(finite.std(ddof=1)) if len(finite) > 1 else float("nan"))


def positive_or_nan(totals: np.ndarray) -> np.ndarray:
    return np.where(totals > 0, totals, np.nan)


def _by_class(labels: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
    if n_classes <= _FEW_LEVELS:
        return weights @ (labels[:, None] == np.arange(n_classes))
    cells = (np.arange(len(weights))[:, None] * n_classes + labels).ravel()
    return np.bincount(cells, weights.ravel(), len(weights) * n_classes).reshape(len(weights), n_classes)


def _mean_of_defined(values: np.ndarray) -> np.ndarray:
    return np.nansum(values, 1) / np.isfinite(values).sum(1)


def _balanced_accuracy(y: np.ndarray, p: np.ndarray, decided: np.ndarray, w: np.ndarray) -> np.ndarray:
    return _mean_of_defined(_by_class(y, w * (decided == y), p.shape[1]) / positive_or_nan(_by_class(y, w, p.shape[1])))


def _f1(y: np.ndarray, p: np.ndarray, decided: np.ndarray, w: np.ndarray) -> np.ndarray:
    """Of the second class if there are two, and else the mean over classes."""
    count = p.shape[1]
    both = positive_or_nan(_by_class(y, w, count) + _by_class(decided, w, count))
    each = 2 * _by_class(y, w * (decided == y), count) / both
    return _mean_of_defined(each[:, 1:] if count == 2 else each)


def _scored_classes(y: np.ndarray, p: np.ndarray) -> np.ndarray:
    return np.array([1]) if p.shape[1] == 2 else np.unique(y)


def _levels(scores: np.ndarray, positive: np.ndarray) -> tuple[np.ndarray, int]:
    """Number the positives' scores, and the stretches between them, in rising order. Only that order matters."""
    marks = np.unique(scores[positive])
    return np.searchsorted(marks, scores) + np.searchsorted(marks, scores, side="right"), 2 * len(marks) + 1


def _auc(y: np.ndarray, p: np.ndarray, _: np.ndarray, w: np.ndarray) -> np.ndarray:
    """The mean over classes of each one's area against the rest. Ties count a half."""
    areas = []
    for label in _scored_classes(y, p):
        level, count = _levels(p[:, label], y == label)
        positive, negative = (_by_class(level[side], w[:, side], count) for side in (y == label, y != label))
        pairs = positive_or_nan(positive.sum(1)) * positive_or_nan(negative.sum(1))
        areas.append((positive * (negative.cumsum(1) - negative / 2)).sum(1) / pairs)
    return _mean_of_defined(np.column_stack(areas))


def _average_precision(y: np.ndarray, p: np.ndarray, _: np.ndarray, w: np.ndarray) -> np.ndarray:
    """The precision at each threshold, weighted by the recall that it adds. Classes are averaged as for the AUC."""
    areas = []
    for label in _scored_classes(y, p):
        level, count = _levels(-p[:, label], y == label)
        found, chosen = _by_class(level[y == label], w[:, y == label], count), _by_class(level, w, count)
        flagged = chosen.cumsum(1)
        precision = found.cumsum(1) / np.where(abs(flagged) > TINY, flagged, np.inf)
        areas.append((found * precision).sum(1) / positive_or_nan(found.sum(1)))
    return _mean_of_defined(np.column_stack(areas))


def deviance(name: str, y: np.ndarray, p: np.ndarray) -> np.ndarray:
    """Return each cell's ``poisson`` or ``tweedie`` deviance. A prediction of zero counts as a small one."""
    p, power = np.maximum(p, 1e-4 * y.mean(0) + TINY), TWEEDIE_POWER
    if name == "poisson":
        return 2 * (y * np.log(np.maximum(y, TINY) / p) - y + p)
    return 2 * (
        y ** (2 - power) / (1 - power) / (2 - power)
        - y * p ** (1 - power) / (1 - power)
        + p ** (2 - power) / (2 - power)
    )


def _r2(y: np.ndarray, p: np.ndarray, _: np.ndarray, w: np.ndarray) -> np.ndarray:
    centred = y - y.mean(0)
    variance = w @ centred**2 - (w @ centred) ** 2
    return (1 - w @ (p - y) ** 2 / np.where(variance > TINY * y.var(0), variance, np.nan)).mean(1)


METRICS: dict[str, Callable[..., np.ndarray]] = {
    "accuracy": lambda y, p, decided, w: w @ (decided == y),
    "balanced_accuracy": _balanced_accuracy,
    "f1": _f1,
    "auc": _auc,
    "log_loss": lambda y, p, decided, w: -w @ np.log(np.maximum(p[np.arange(len(y)), y], TINY)),
    "rmse": lambda y, p, decided, w: np.sqrt(w @ (p - y) ** 2).mean(1),
    "mae": lambda y, p, decided, w: (w @ np.abs(p - y)).mean(1),
    "r2": _r2,
    "average_precision": _average_precision,
    "poisson": lambda y, p, decided, w: (w @ deviance("poisson", y, p)).mean(1),
    "tweedie": lambda y, p, decided, w: (w @ deviance("tweedie", y, p)).mean(1),
}
