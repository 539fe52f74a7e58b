"""Prediction intervals by normalised conformal prediction.

An interval is the prediction ± a scale times a quantile of the held-out errors, each divided by its own scale. The
scale is the expected size of the error under a boosted model. See Lei, G'Sell, Rinaldo, Tibshirani and Wasserman,
"Distribution-Free Predictive Inference for Regression". A scale that is wrong for the largest predictions would go
unseen in one quantile, so each tenth of the predictions is also held to its own.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from setwise._records import record
from setwise.errors import InputError

_FOLDS = 5
_ROUNDS, _PATIENCE, _RATE = 120, 10, 0.3
# An error pulls on the scale as if it were at most this many scales above it, so that no one error rules.
_HARDEST_PULL = 5.0
# Each standardised feature enters the scale as it is, and as steps at the octiles of a normal distribution.
_STEPS = (-1.15, -0.67, -0.32, 0.0, 0.32, 0.67, 1.15)
_MOST_FEATURES = 96
_FARTHEST = 4.0
# No error counts as less than this part of the mean one, or predictions that are exact would drive their scale to 0.
_LEAST_ERROR = 0.02
# A tenth gets a quantile of its own if so many of its errors lie beyond that.
_FEWEST_MISSES = 10


@record("spread", "knots centre unit weight reach scores tenths")
@dataclass(frozen=True, eq=False)
class Spread:
    """How far one target lies from its predictions.

    Attributes:
        knots: Quantiles of the held-out predictions.
        centre, unit: What standardises the features, which follow three functions of the prediction.
        weight: Of a constant, of those and of their steps, in the logarithm of the scale.
        reach: The least and the greatest such logarithm on held-out sets, between which it is kept.
        scores: The held-out errors over their scales, in rising order.
        tenths: For each of those, the tenth of the predictions that it lies in.
    """

    knots: np.ndarray
    centre: np.ndarray
    unit: np.ndarray
    weight: np.ndarray
    reach: np.ndarray
    scores: np.ndarray
    tenths: np.ndarray | None = None

    @classmethod
    def fit(
        cls, features: np.ndarray, predicted: np.ndarray, y: np.ndarray, groups: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """Return it, and each held-out prediction's scale under a fit on the other groups."""
        knots, errors = np.quantile(predicted, np.linspace(0, 1, 21)), np.abs(y - predicted)
        inputs = _inputs(features, predicted, knots)
        spread = cls(knots, inputs.mean(0), np.where(inputs.std(0) > 1e-9, inputs.std(0), np.inf), *np.zeros((3, 0)))
        design, sizes = spread._design(features, predicted), errors + _LEAST_ERROR * errors.mean() + 1e-150
        folds = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % _FOLDS
        folds = folds if np.ptp(folds) else np.arange(len(y)) % _FOLDS
        weight, logs = _boosted(design, sizes, folds)
        reach = np.array([(design @ weight).min(), (design @ weight).max()])
        scores = errors / np.exp(logs)
        order = np.argsort(scores, kind="stable")
        tenths = spread._tenths(predicted)[order].astype(np.int8)
        return replace(spread, weight=weight, reach=reach, scores=scores[order], tenths=tenths), np.exp(logs)

    def half_width(self, features: np.ndarray, predicted: np.ndarray, level: float) -> np.ndarray:
        scales = np.exp(np.clip(self._design(features, predicted) @ self.weight, *self.reach))
        return scales * self.multiples(predicted, level)

    def multiples(self, predicted: np.ndarray, level: float) -> np.ndarray:
        """Return how many scales wide each interval is: as all errors need, or more if those of its tenth do."""
        quantiles = np.full(10, conformal_quantile(self.scores, level))
        for tenth in range(10) if self.tenths is not None else ():
            own = self.scores[self.tenths == tenth]
            if len(own) * (1 - level) >= _FEWEST_MISSES:
                quantiles[tenth] = max(quantiles[tenth], conformal_quantile(own, level))
        return quantiles[self._tenths(predicted)]

    def _tenths(self, predicted: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.knots[2:-1:2], predicted)

    def _design(self, features: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        standard = (_inputs(features, predicted, self.knots) - self.centre) / self.unit
        steps = (standard > step for step in _STEPS)
        return np.column_stack([np.ones(len(predicted)), np.clip(standard, -_FARTHEST, _FARTHEST), *steps])


def conformal_quantile(scores: np.ndarray, level: float) -> float:
    """Return the least of the sorted ``scores`` that one more of their kind stays within with that probability."""
    if not 0 < level < 1:
        raise InputError(f"An interval's level must lie between 0 and 1, got {level:g}. For 90%, give 0.9.")
    rank = int(np.ceil(level * (len(scores) + 1) - 1e-9))
    if rank > len(scores):
        raise InputError(
            f"An interval of level {level:g} needs {int(np.ceil(level / (1 - level) - 1e-9)):,} held-out errors, "
            f"and the model has {len(scores):,}. Ask for a lower level, or fit with more sets or --members."
        )
    return float(scores[max(rank, 1) - 1])


def _inputs(features: np.ndarray, predicted: np.ndarray, knots: np.ndarray) -> np.ndarray:
    levels, first, counts = np.unique(knots, return_index=True, return_counts=True)
    rank = np.interp(predicted, levels, (first + (counts - 1) / 2) / (len(knots) - 1)) - 0.5
    size = np.arcsinh(np.abs(predicted) / (np.abs(knots).mean() / 10 + 1e-150))
    return np.column_stack([rank, rank * rank, size, features[:, :_MOST_FEATURES]])


def _boosted(design: np.ndarray, sizes: np.ndarray, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit log E[size] under a gamma loss, one column a round, without each fold and on all of them side by side.

    Returns the weights, and each size's fit without its fold, at the round where those fits were best.
    """
    trains = np.column_stack([*(folds != fold for fold in range(_FOLDS)), np.ones(len(sizes))])
    trains[:, ~trains.any(0)] = 1
    shares, fits, rows = trains / trains.sum(0), np.arange(_FOLDS + 1), np.arange(len(sizes))
    means = design.T @ shares
    variances = np.maximum((design**2).T @ shares - means**2, 0.02)
    weights = np.zeros_like(means)
    weights[0] = np.log(sizes @ shares)
    logs, best, found = np.tile(weights[0], (len(sizes), 1)), np.inf, (0, weights[:, -1].copy(), np.zeros(len(sizes)))
    for number in range(_ROUNDS):
        if (loss := np.mean(sizes / np.exp(own := logs[rows, folds]) + own)) < best:
            best, found = loss, (number, weights[:, -1].copy(), own)
        if number > found[0] + _PATIENCE:
            break
        pulls = np.minimum(sizes[:, None] / np.exp(logs) - 1, _HARDEST_PULL) * shares
        slopes = (design.T @ pulls - means * pulls.sum(0)) / variances
        column = (slopes**2 * variances).argmax(0)
        step = _RATE * slopes[column, fits]
        shift = _RATE * pulls.sum(0) - step * means[column, fits]
        weights[column, fits] += step
        weights[0] += shift
        logs = logs + design[:, column] * step + shift
    return found[1:]
