"""Chooses each candidate's stage, temperature and share from held-out outputs, and scores that choice honestly."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from setwise._estimators.folds import assign_folds
from setwise._model.metrics import LOWER_IS_BETTER, TINY, Truth, measure, summarise
from setwise._model.model import softmax

_TEMPERATURES = np.geomspace(0.35, 8, 13)
# The strength of a prior that pulls the shares together, in sets. It decides on small tables and fades on large ones.
_PRIOR = 2.0
_LEAST_SHARE = 0.04


@dataclass(frozen=True)
class Choice:
    """How to turn candidates' outputs into one prediction. Classes are decided by probability times ``factors``."""

    stage: dict[str, int]
    temperature: dict[str, float]
    shares: dict[str, float]
    factors: dict[str, np.ndarray]


class Chooser:
    """Holds every candidate's outputs, of shape (stages, sets, outputs), on the same held-out sets."""

    def __init__(
        self,
        outputs: Mapping[str, np.ndarray],
        eligible: list[str],
        truth: Truth,
        emphasis: np.ndarray,
        metric: str,
    ) -> None:
        self.outputs, self.eligible, self.truth, self.emphasis, self.metric = outputs, eligible, truth, emphasis, metric
        self.classify = truth.task == "classification"
        self._unit = np.ones(1) if self.classify else np.where(truth.y.std(0) > 0, truth.y.std(0), 1)
        self._temperatures = {
            name: _TEMPERATURES if self.classify and name != "constant" else np.ones(1) for name in outputs
        }
        self.losses = {
            name: np.array(
                [[self.loss(self._link(stage / t), truth.y) for t in self._temperatures[name]] for stage in stages]
            )
            for name, stages in outputs.items()
        }

    def choose(self, among: np.ndarray) -> Choice:
        """Make every choice on the sets ``among``."""
        stage, temperature, weights = {}, {}, self.emphasis[among]
        for name, losses in self.losses.items():
            # Ties go to the later stage, and a weak prior keeps a few easy sets from making the model overconfident.
            totals = losses[::-1, :, among] @ weights + np.log(self._temperatures[name]) ** 2
            latest_first, warmth = np.unravel_index(totals.argmin(), totals.shape)
            stage[name], temperature[name] = (
                len(losses) - 1 - int(latest_first),
                float(self._temperatures[name][warmth]),
            )
        each = {name: self._link(self.outputs[name][stage[name], among] / temperature[name]) for name in self.outputs}
        shares = self._shares(each, among)
        each["model"] = _mixed(each, shares)
        factors = {name: self._factors(predicted, among) for name, predicted in each.items()}
        if len(shares) > 1 and (better := self._clearly_better(each, factors, among)):
            shares, factors["model"] = {better: 1.0}, factors[better]
        return Choice(stage, temperature, shares, factors)

    def cross_fitted(self, seed: int) -> tuple[dict[str, tuple[np.ndarray, np.ndarray]], bool]:
        """Return each candidate's and the model's predictions and decisions, and whether they are optimistic.

        Each fifth of the sets is predicted under a choice made on the other four, unless all are in one group.
        """
        folds = assign_folds(self.truth, 5, seed + 1)
        shape = self.outputs["constant"].shape[1:]
        results = {name: (np.empty(shape), np.empty(shape[0], np.int64)) for name in ("model", *self.outputs)}
        for fold in np.unique(folds):
            inside = np.flatnonzero(folds == fold)
            choice = self.choose(np.flatnonzero(folds != fold) if folds.any() else inside)
            each = {
                name: self._link(stages[choice.stage[name], inside] / choice.temperature[name])
                for name, stages in self.outputs.items()
            }
            for name, predicted in (each | {"model": _mixed(each, choice.shares)}).items():
                results[name][0][inside], results[name][1][inside] = (
                    predicted,
                    (predicted * choice.factors[name]).argmax(1),
                )
        return results, not folds.any()

    def _link(self, outputs: np.ndarray) -> np.ndarray:
        return softmax(outputs) if self.classify else outputs

    def loss(self, predicted: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return each set's log loss, or its standardised error, squared unless the metric is MAE."""
        if self.classify:
            return -np.log(np.maximum(predicted[np.arange(len(y)), y], 1e-4))
        return (np.abs((predicted - y) / self._unit) ** (1 if self.metric == "mae" else 2)).mean(1)

    def _shares(self, each: Mapping[str, np.ndarray], among: np.ndarray) -> dict[str, float]:
        """Maximise the likelihood of the blend, under a Dirichlet prior."""
        if len(self.eligible) == 1:
            return {self.eligible[0]: 1.0}
        y, weights = self.truth.y[among], self.emphasis[among]
        stacked = np.stack([each[name] for name in self.eligible], -1)
        if self.classify:  # Only the true class's probability matters.
            stacked, y = stacked[np.arange(len(y)), y][:, None], np.zeros_like(y)

        def objective(logits: np.ndarray) -> float:
            shares = softmax(logits)
            loss = self.loss(stacked @ shares, y) @ weights
            if not self.classify:
                loss = len(y) * np.log(loss + TINY**2) / (1 if self.metric == "mae" else 2)
            return float(loss - _PRIOR * np.log(shares).sum()) / len(y)

        start = np.zeros(len(self.eligible))
        shares = softmax(minimize(objective, start, method="L-BFGS-B", bounds=[(-15, 15)] * len(start)).x)
        kept = shares >= _LEAST_SHARE
        order = np.argsort(-shares, kind="stable")
        return {self.eligible[k]: float(shares[k] / shares[kept].sum()) for k in order if kept[k]}

    def _factors(self, predicted: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Return what to multiply probabilities by before taking the largest, so that the decision suits the metric."""
        if self.metric not in ("balanced_accuracy", "f1"):
            return np.ones(predicted.shape[1])
        y, n_classes = self.truth.y[among], predicted.shape[1]
        prior = np.bincount(y, self.emphasis[among], n_classes) + 0.5
        if self.metric == "balanced_accuracy":
            return prior.mean() / prior
        if n_classes == 2:
            # F1 is best at a threshold of half its own value. Probabilities estimate that more steadily than labels.
            positive = self.truth.positive
            order = np.argsort(-predicted[:, positive])
            chance, weights = predicted[order, positive], self.truth.weights[among][order]
            threshold = (np.cumsum(chance * weights) / (chance @ weights + np.cumsum(weights))).max()
            return np.where(np.arange(2) == positive, 1 - threshold, threshold)
        options, row = (
            [(prior.mean() / prior) ** power for power in (0, 0.25, 0.5, 0.75, 1)],
            self.truth.weights[None, among],
        )
        return max(
            options, key=lambda f: measure("f1", self.truth[among], predicted, (predicted * f).argmax(1), row)[0]
        )

    def _clearly_better(
        self, each: Mapping[str, np.ndarray], factors: Mapping[str, np.ndarray], among: np.ndarray
    ) -> str | None:
        """Return a candidate that beats the blend on the metric itself by two standard errors, if one does."""
        truth = self.truth[among]
        draws, sign = truth.draws()[:41], -1 if self.metric in LOWER_IS_BETTER else 1
        values = {
            name: sign * measure(self.metric, truth, each[name], (each[name] * factors[name]).argmax(1), draws)
            for name in ("model", *self.eligible)
        }
        best = max(self.eligible, key=lambda name: values[name][0])
        gain = summarise(values[best] - values["model"])
        return best if gain.value > 2 * gain.standard_error else None


def _mixed(each: Mapping[str, np.ndarray], shares: Mapping[str, float]) -> np.ndarray:
    return np.sum([share * each[name] for name, share in shares.items()], 0)
