"""Splits that keep each group on one side and each class spread evenly."""

from dataclasses import dataclass

import numpy as np

from setwise._records import record
from setwise._tasks.task import WeightedTargets


@record("folds", "held_out_in trained_before barred_from")
@dataclass(frozen=True, eq=False)
class Folds:
    """Which sets each fold holds out, and which it trains on.

    Attributes:
        held_out_in: For each set, the fold that holds it out. A number past the last fold means none.
        trained_before: Where validation runs forward in time, with the latest period as fold 0, the first fold that
            may not train on each set. Otherwise None: a fold trains on all that it does not hold out.
        barred_from: Where it also runs on other ids, the fold that holds out each set's id, and may not train on it.
    """

    held_out_in: np.ndarray
    trained_before: np.ndarray | None = None
    barred_from: np.ndarray | None = None

    def held_out(self, fold: int) -> np.ndarray:
        return np.flatnonzero(self.held_out_in == fold)

    def train(self, fold: int) -> np.ndarray:
        allowed = self.held_out_in != fold if self.trained_before is None else fold < self.trained_before
        return np.flatnonzero(allowed if self.barred_from is None else allowed & (self.barred_from != fold))

    @property
    def n_forward(self) -> int:
        """The number of folds, if they run forward in time."""
        assert self.trained_before is not None
        return int(self.trained_before.max())


def assign_folds(truth: WeightedTargets, n_folds: int, seed: int) -> np.ndarray:
    """Return each set's fold, from 0 to ``n_folds - 1``. With fewer groups than that, each group is a fold."""
    _, first, groups = np.unique(truth.groups, return_index=True, return_inverse=True)
    sizes, strata = np.bincount(groups), truth.task.strata(truth.y)
    # The rarest stratum first, so that it reaches the first fold.
    strata = np.argsort(np.argsort(np.bincount(strata), kind="stable"))[strata[first]]
    order = np.lexsort((np.random.default_rng([seed, 1]).random(len(first)), -sizes, strata))
    folds = np.empty(len(first), np.int64)
    folds[order] = np.arange(len(first)) % n_folds
    # A fit may stop after its first folds, so one that an outsized group has swollen goes last.
    swelling = np.maximum(np.bincount(folds, sizes) / (len(groups) / min(n_folds, len(first))), 1.5)
    return np.argsort(np.argsort(swelling, kind="stable"))[folds][groups]
