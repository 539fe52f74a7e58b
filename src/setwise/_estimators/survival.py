"""`SetSurvival`: the estimator for a time to an event."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from setwise._estimators.api import _SetEstimator
from setwise._tasks.survival.task import Survival
from setwise._tasks.task import WeightedTargets


class SetSurvival(_SetEstimator):
    """Predicts how soon each set has an event, from durations of which some are censored.

    Arguments and attributes are those of `SetClassifier`, without classes. In a table, ``target`` names the durations
    and ``event`` the column that says which ended in the event. Or else ``y`` is a structured array with a truth
    value and a time, as in scikit-survival, or two columns: the duration, then the event.

    `predict` gives the risk, which is higher where the event comes sooner, and `score` gives Harrell's concordance.
    ``metric`` is ``concordance`` (the default), ``uno_concordance`` or ``integrated_brier``.
    """

    def predict_survival(self, X: Any, at: Sequence[float], **reading: Any) -> np.ndarray:
        """Return each set's chance of outliving each of the times ``at``, of shape (n_sets, n_times)."""
        check_is_fitted(self)
        times = np.atleast_1d(at).tolist()
        table = self._call("predict_table", X, reading | {"at": times})
        return np.column_stack([table[f"survival_{time:.15g}"] for time in times])

    def _task(self, target: np.ndarray) -> str:
        return Survival.name

    def _score(self, target: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> float:
        task, risks = self.model_._task, predicted[:, None]
        truth = WeightedTargets(task, task.encode(task.gathered(target, ())), weights, np.arange(len(target)))
        return float(truth.measure("concordance", risks, risks, weights[None])[0])
