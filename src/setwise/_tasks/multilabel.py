"""Several labels, each of which a set has or lacks."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from setwise._arrays import Array
from setwise._build.align import match_labels
from setwise._records import record
from setwise._tasks.classification import LEAST_CHANCE, LEAST_OF_A_CLASS, Classification, f1_threshold, too_few
from setwise._tasks.losses import Logistic, Loss, sigmoid
from setwise._tasks.task import ClassWeight, Task, WeightedTargets
from setwise.errors import InputError

_BINARY = Classification("auc", (0, 1))


@record("multilabel", "metric count")
@dataclass(frozen=True, eq=False)
class Multilabel(Task):
    """Outputs are one logit for each label. A metric is the mean over the labels for which it is defined."""

    name = "multilabel"
    output_name = "probabilities"
    link_name = "sigmoid"
    lower_is_better = ("log_loss",)
    metrics = ("auc", "average_precision", "log_loss", "f1", "accuracy", "balanced_accuracy")
    temperatures = Classification.temperatures
    undiagnosed = "several labels"

    count: int

    @classmethod
    def of(cls, target: np.ndarray, metric: str | None, class_weight: ClassWeight = None) -> Self:
        return cls(metric or "auc", target.size // len(target))

    @property
    def n_outputs(self) -> int:
        return self.count

    @property
    def loss(self) -> Loss:
        return Logistic()

    @property
    def labels(self) -> tuple[Any, ...]:
        return tuple(range(self.count))

    def encode(self, target: np.ndarray, *, lenient: bool = False) -> np.ndarray:
        y = match_labels(target, np.array([0, 1])).reshape(len(target), -1)
        if (y < 0).any():
            wrong = target.reshape(y.shape)[y < 0].tolist()[0]
            raise InputError(
                f"A multilabel target holds {wrong!r}. Give each label a column of 0 and 1, or of no and yes."
            )
        if y.shape[1] != self.count:
            raise InputError(f"The model predicts {self.count} labels, got {y.shape[1]}. Give the same ones.")
        return y.astype(np.float64)

    def strata(self, y: np.ndarray) -> np.ndarray:
        """Return the rarest label that each set has."""
        return (y * (np.argsort(np.argsort(-y.sum(0), kind="stable")) + 1)).max(1).astype(np.int64)

    def calibration(self, fitted: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sides = (np.column_stack([-column, column]) for column in fitted.T)
        each = [_BINARY.calibration(both, own, weights) for both, own in zip(sides, y.T.astype(np.int64), strict=True)]
        return np.array([2 * slope[0] for slope, _ in each]), np.array([bias[1] - bias[0] for _, bias in each])

    def constant(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.unlinked(np.clip(np.average(y, 0, weights), LEAST_CHANCE, 1 - LEAST_CHANCE))

    def prior_shifts(self, constants: np.ndarray) -> np.ndarray:
        return constants.mean(0) - constants

    def link(self, outputs: Array) -> Array:
        return sigmoid(outputs)

    def unlinked(self, predicted: np.ndarray) -> np.ndarray:
        return np.log(predicted / (1 - predicted))

    def link_slopes(self, outputs: np.ndarray, asked: np.ndarray) -> np.ndarray:
        chances = sigmoid(outputs)
        return super().link_slopes(outputs, asked) * (chances * (1 - chances))[:, None]

    def main_question(self, predicted: np.ndarray, factors: np.ndarray) -> np.ndarray:
        return predicted.argmax(1)

    def doubts(self, truth: WeightedTargets, predicted: np.ndarray, training: WeightedTargets, unit: str) -> list[str]:
        """A metric is a mean over labels, which a few rare ones hardly move."""
        scarce = int((np.minimum(truth.y.sum(0), (1 - truth.y).sum(0)) < LEAST_OF_A_CLASS).sum())
        count = f"{scarce} of the {self.count} labels have, or lack, fewer than {LEAST_OF_A_CLASS} of those held out"
        return [too_few(unit, count)] if 2 * scarce >= self.count else []

    def losses(self, predicted: np.ndarray, y: np.ndarray) -> np.ndarray:
        return -np.log(np.maximum(np.abs(1 - y - predicted), LEAST_CHANCE)).sum(1)

    def decision_factors(self, predicted: np.ndarray, truth: WeightedTargets, emphasis: np.ndarray) -> np.ndarray:
        """Return each label's threshold."""
        if self.metric == "f1":
            return np.array([f1_threshold(chances, truth.weights) for chances in predicted.T])
        return np.average(truth.y, 0, emphasis) if self.metric == "balanced_accuracy" else np.full(self.count, 0.5)

    def decide(self, predicted: np.ndarray, factors: np.ndarray) -> np.ndarray:
        return (predicted > factors).astype(np.int64)

    def decide_at(self, predicted: np.ndarray, threshold: float) -> np.ndarray:
        return (predicted >= threshold).astype(np.int64)

    def decode(self, decided: np.ndarray) -> np.ndarray:
        return decided

    def columns(self, predicted: np.ndarray, decided: np.ndarray, names: tuple[str, ...]) -> dict[str, np.ndarray]:
        keys, parts = (
            names if len(names) == self.count else self.labels,
            {"probability": predicted, "prediction": decided},
        )
        return {f"{kind}_{key}": part[:, k] for kind, part in parts.items() for k, key in enumerate(keys)}

    def measure(self, name: str, y: np.ndarray, predicted: np.ndarray, decided: np.ndarray, shares: np.ndarray) -> Any:
        labels = zip(y.T.astype(np.int64), predicted.T, decided.T, strict=True)
        each = np.array([_BINARY.measure(name, own, np.column_stack([1 - p, p]), d, shares) for own, p, d in labels])
        return np.nansum(each, 0) / np.isfinite(each).sum(0)
