"""The folds of the first two releases. This must not change when `_training.folds` does."""

import numpy as np

from setwise._tasks.task import WeightedTargets
from setwise._training.folds import Folds
from setwise._training.problem import Problem


def old_folds(problem: Problem, groups: np.ndarray, n_folds: int, split: str | None) -> Folds | None:
    if problem.validation is not None:
        return None
    # Only cutoffs, or the user, made validation run forward in time.
    if problem.timeline is not None and (split == "time" or problem.training.source.sets.cutoffs is not None):
        return _periods(problem.timeline.times, n_folds)
    return _dealt(problem.by_set, groups, n_folds, problem.seed)


def _dealt(truth: WeightedTargets, groups: np.ndarray, n_folds: int, seed: int) -> Folds:
    _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
    sizes, strata = np.bincount(groups), truth.task.strata(truth.y)
    strata = np.argsort(np.argsort(np.bincount(strata), kind="stable"))[strata[first]]
    order = np.lexsort((np.random.default_rng([seed, 1]).random(len(first)), -sizes, strata))
    folds = np.argsort(order) % n_folds
    swelling = np.maximum(np.bincount(folds, sizes) / (len(groups) / min(n_folds, len(first))), 1.5)
    return Folds(np.argsort(np.argsort(swelling, kind="stable"))[folds][groups])


def _periods(times: np.ndarray, n_folds: int) -> Folds:
    ordered, starts, end = np.sort(times), [], len(times)
    for _ in range(n_folds):
        end = int(np.searchsorted(ordered, ordered[max(end - max(len(times) // 6, 1), 0)]))
        end = end or int(np.searchsorted(ordered, ordered[0], side="right"))
        starts.append(ordered[end])
    n_later = (times[:, None] < starts).sum(1)
    return Folds(n_later, n_later)
