"""Splits that keep each group on one side and each class spread evenly."""

import numpy as np

from setwise._model.metrics import Truth


def assign_folds(truth: Truth, n_folds: int, seed: int) -> np.ndarray:
    """Return each set's fold, from 0 to ``n_folds - 1``. With fewer groups than that, each group is a fold."""
    _, first, groups = np.unique(truth.groups, return_index=True, return_inverse=True)
    strata = truth.y[first] if truth.task == "classification" else np.zeros(len(first))
    # Dealing groups out in order of size keeps the folds about equal.
    order = np.lexsort((np.random.default_rng([seed, 1]).random(len(first)), -np.bincount(groups), strata))
    folds = np.empty(len(first), np.int64)
    folds[order] = np.arange(len(first)) % n_folds
    return folds[groups]
