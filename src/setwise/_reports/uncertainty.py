"""How much further a fresh score may lie from a held-out one than a bootstrap of the held-out sets says."""

import numpy as np
from scipy.special import ndtr, stdtrit

from setwise._search.search import Search

Predictions = dict[str, tuple[np.ndarray, np.ndarray]]

_MOST_INFLATION = 9.0


def inflation(found: Search, predictions: Predictions) -> float:
    """Return what the variance of a bootstrap is to be multiplied by."""
    problem, truth = found.problem, found.chooser.truth
    losses = problem.task.losses(predictions["model"][0], truth.y)
    factor = _for_skewed_losses(losses, truth.weights, truth.groups) if problem.task.is_amount else 1.0
    if problem.timeline is not None:
        factor *= _for_drift(found, *predictions["model"])
    elif problem.validation is None:
        factor *= _for_shared_training(found, predictions)
    # A draw must hold several groups.
    return float(np.clip(factor, 1, max(min(_MOST_INFLATION, len(np.unique(truth.groups)) / 4), 1)))


def _for_shared_training(found: Search, predictions: Predictions) -> float:
    """A chance likeness between two sets counts twice, as each is in turn scored by a model that learned the other.

    On noise that doubles the variance of accuracy and AUC. It is taken to fade with the loss that the model leaves. An
    amount's score varies mostly with the targets themselves, so there it counts for half.
    """
    task, chooser = found.problem.task, found.chooser
    model, constant = (
        task.losses(predictions[name][0], chooser.truth.y) @ chooser.weights for name in ("model", "constant")
    )
    mutual = (len(found.splits) - 1) / (found.n_folds - 1)
    if task.is_amount:
        return 1 + mutual / 2
    return 1 + mutual * (model / constant if model < constant else 1)


def _for_skewed_losses(losses: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> float:
    """Errors' squares have a long tail, so their variance is itself uncertain, and is least where the score is best.

    Two standard errors are widened to Student's t, with the degrees of freedom that the groups' kurtosis leaves.
    """
    gaps = np.bincount(
        np.unique(groups, return_inverse=True)[1], (losses - np.average(losses, None, weights)) * weights
    )
    if not gaps.any():
        return 1.0
    gaps = gaps / np.abs(gaps).max()
    kurtosis = np.mean(gaps**4) / np.mean(gaps**2) ** 2
    freedom = max(2 * len(gaps) / max(kurtosis - 1, 2), 3)
    return float(stdtrit(freedom, ndtr(2)) / 2) ** 2


def _for_drift(found: Search, predicted: np.ndarray, decided: np.ndarray) -> float:
    """A later period's score differs from the scored ones' as those differ among themselves, beyond their noise."""
    truth, timeline = found.chooser.truth, found.problem.timeline
    assert timeline is not None
    held_out = np.concatenate([split.held_out for split in found.splits])
    times = timeline.times[held_out][found.splits[0].scored.owners(held_out)]
    edges = np.unique(np.quantile(times, np.arange(6) / 6, method="lower"))
    period = np.searchsorted(edges, times, side="right")
    draws = truth.draws(50)
    if len(edges) < 2 or len(draws) < 2:
        return 1.0
    merits = np.array([truth.merit(predicted, decided, draws * (period == k + 1)) for k in range(len(edges))])
    merits = merits[np.isfinite(merits).all(1)]
    noise = np.nanvar(truth.merit(predicted, decided, draws)[1:])
    if len(merits) < 2 or not noise > 0:
        return 1.0
    by_chance = (merits[:, 1:] - merits[:, :1]).var(0, ddof=1).mean()
    drift = max(merits[:, 0].var(ddof=1) - by_chance, 0)
    return float(1 + drift * (1 + 1 / len(merits)) / noise)
