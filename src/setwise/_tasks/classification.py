"""One label out of several."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from setwise._arrays import Array, Segments
from setwise._build.align import match_labels
from setwise._records import record
from setwise._schema.findings import Finding, warn_of
from setwise._tasks.losses import Loss, Softmax, softmax
from setwise._tasks.task import ClassWeight, Task, WeightedTargets
from setwise.errors import InputError, LimitError, check_word

MOST_CLASSES = 1000
# The logit of a class that the training sets lack, relative to the others.
ABSENT = -10.0
# A loss by which choices are made takes no probability to be below this, so that one set cannot decide them.
LEAST_CHANCE = 1e-4
LEAST_OF_A_CLASS = 10
_MORE = "Raise --members, or add sets."


@record("classification", "metric classes positive")
@dataclass(frozen=True, eq=False)
class Classification(Task):
    """Outputs are logits, and ``y`` is a place among ``classes``. Of two, ``positive`` is the one that F1 is about."""

    name = "classification"
    output_name = "probabilities"
    link_name = "softmax"
    lower_is_better = ("log_loss",)
    metrics = ("accuracy", "auc", "log_loss", "balanced_accuracy", "f1", "average_precision")
    temperatures = np.geomspace(0.35, 8, 13)

    classes: tuple[Any, ...]
    positive: int = 1

    @classmethod
    def of(cls, target: np.ndarray, metric: str | None, class_weight: ClassWeight = None) -> Self:
        classes, y = _classes(one_label_each(target))
        (one,) = match_labels(np.array([1]), classes)
        positive = 1 if len(classes) != 2 else int(one) if one >= 0 else int(2 * y.sum() <= len(y))
        default = "balanced_accuracy" if class_weight == "balanced" else "accuracy"
        return cls(metric or default, tuple(classes.tolist()), positive)

    @staticmethod
    def gathered(target: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
        """One-hot columns are one label, which is the name of the column that holds the 1."""
        if target.size == len(target) or not is_binary(target) or (target.sum(1) != 1).any():
            return target
        return np.array(names if len(names) == target.shape[1] else range(target.shape[1]))[target.argmax(1)]

    def for_rows(self, y: np.ndarray, owners: np.ndarray, weights: Any) -> Task:
        chosen, rows = np.bincount(owners, (y == self.positive) * weights), np.bincount(owners)
        is_choice = self.n_outputs == 2 and (chosen[rows > 0] == 1).all()
        return Choice(self.metric, self.classes, self.positive) if is_choice else self

    @property
    def n_outputs(self) -> int:
        return len(self.classes)

    @property
    def loss(self) -> Loss:
        return Softmax()

    @property
    def labels(self) -> tuple[Any, ...]:
        return self.classes

    @property
    def positive_class(self) -> Any:
        return self.classes[self.positive] if len(self.classes) == 2 else None

    def output_names(self, targets: tuple[str, ...]) -> list[str]:
        return [str(each) for each in self.classes]

    def encode(self, target: np.ndarray, *, lenient: bool = False) -> np.ndarray:
        """An unknown label gets the place after the last class."""
        target = one_label_each(target)
        y = match_labels(target, np.array(self.classes))
        if (unknown := y < 0).any():
            example = target[unknown].tolist()[0]
            if not (lenient and unknown.mean() < 0.5):
                raise InputError(
                    f"The label {example!r} is not among the training classes "
                    f"({', '.join(map(repr, self.classes[:8]))}{', ...' if len(self.classes) > 8 else ''}). "
                    "Correct it, or leave those sets out."
                )
            warn_of([Finding("unknown_labels", figures={"count": int(unknown.sum()), "example": example})], 3)
        return np.where(unknown, len(self.classes), y)

    def class_factors(self, class_weight: ClassWeight, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        factors = np.ones(self.n_outputs)
        if isinstance(class_weight, Mapping):
            places = match_labels(np.array(list(class_weight), object), np.array(self.classes))
            factors[places] = list(class_weight.values())
            if (places < 0).any() or not (np.isfinite(factors) & (factors >= 0)).all() or not factors.any():
                raise InputError(
                    f"class_weight must map labels among {list(self.classes)} to weights, got {class_weight}."
                )
        elif class_weight is not None:
            check_word("class_weight", class_weight, ("balanced",))
            factors /= np.bincount(y, weights)
        return factors

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y

    def as_numbers(self, y: np.ndarray) -> np.ndarray:
        return (y[:, None] == np.arange(self.n_outputs)).astype(np.float64)

    def calibration(self, fitted: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fit one slope and a bias for each class, by logistic regression under a weak prior."""
        from scipy.optimize import minimize

        mean, prior, hot = np.average(fitted, 0, weights), self.constant(y, weights), self.as_numbers(y)
        unit = np.sqrt(np.average((fitted - mean) ** 2, 0, weights).max()) + 1e-9
        centred = (fitted - mean) / unit

        def objective(guess: np.ndarray) -> tuple[float, np.ndarray]:
            chances = softmax(guess[0] * centred + prior + guess[1:])
            errors, loss = (chances - hot) * weights[:, None], -np.log(chances[np.arange(len(y)), y] + 1e-300) @ weights
            return loss + guess @ guess / 20, np.append((errors * centred).sum(), errors.sum(0)) + guess / 10

        bounds = [(0, None)] + [(None, None)] * self.n_outputs
        found = minimize(objective, np.zeros(len(bounds)), jac=True, bounds=bounds, options={"maxiter": 25}).x
        found = found * (found[0] > 0)
        return np.full(self.n_outputs, found[0] / unit), prior + found[1:] - found[0] / unit * mean

    def constant(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(np.bincount(y, weights, self.n_outputs) / weights.sum(), np.exp(ABSENT)))

    def prior_shifts(self, constants: np.ndarray) -> np.ndarray:
        """A fold that holds out many of a class trains on few of it, so its prior is against its own sets.

        Left in, that would put even a constant far below an AUC of one half.
        """
        return np.log(softmax(constants).mean(0)) - constants

    def link(self, outputs: Array) -> Array:
        return softmax(outputs)

    def unlinked(self, predicted: np.ndarray) -> np.ndarray:
        return np.log(predicted)

    def link_slopes(self, outputs: np.ndarray, asked: np.ndarray) -> np.ndarray:
        chances = softmax(outputs)
        own = np.take_along_axis(chances, asked, 1)[:, :, None]
        return own * (super().link_slopes(outputs, asked) - chances[:, None])

    def questions(self, predicted: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """The positive class of two, and else the predicted one."""
        if self.n_outputs == 2:
            return np.full((len(predicted), 1), self.positive)
        return self.decide(predicted, factors)[:, None]

    def why_unscorable(self, y: np.ndarray) -> str | None:
        return (
            None if np.ptp(y) else "The held-out sets are all of one class, so the scores say little. Raise --members."
        )

    def doubts(self, truth: WeightedTargets, predicted: np.ndarray, training: WeightedTargets, unit: str) -> list[str]:
        counts = np.bincount(truth.y, minlength=self.n_outputs)
        # With many classes a rare one weighs little, so it is all but the commonest that count.
        if (others := len(truth.y) - counts.max()) >= LEAST_OF_A_CLASS:
            return []
        label = self.classes[counts.argmax()]
        return [too_few(unit, f"of the {len(truth.y):,} held out, {others} had another label than {label!r}")]

    def losses(self, predicted: np.ndarray, y: np.ndarray) -> np.ndarray:
        return -np.log(np.maximum(predicted[np.arange(len(y)), y], LEAST_CHANCE))

    def blend_loss(self, stacked: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Callable[[np.ndarray], float]:
        """Only the true class's probability matters."""
        return super().blend_loss(stacked[np.arange(len(y)), y][:, None], np.zeros_like(y), weights)

    def decision_factors(self, predicted: np.ndarray, truth: WeightedTargets, emphasis: np.ndarray) -> np.ndarray:
        """Return what to multiply probabilities by before taking the largest."""
        if self.metric not in ("balanced_accuracy", "f1"):
            return np.ones(self.n_outputs)
        prior = np.bincount(truth.y, emphasis, self.n_outputs) + 0.5
        if self.metric == "balanced_accuracy":
            return prior.mean() / prior
        if self.n_outputs == 2:
            threshold = f1_threshold(predicted[:, self.positive], truth.weights)
            return np.where(np.arange(2) == self.positive, 1 - threshold, threshold)
        options = [(prior.mean() / prior) ** power for power in (0, 0.25, 0.5, 0.75, 1)]
        return max(options, key=lambda f: truth.merit(predicted, self.decide(predicted, f), truth.weights[None])[0])

    def decide(self, predicted: np.ndarray, factors: np.ndarray) -> np.ndarray:
        return (predicted * factors).argmax(1)

    def decide_at(self, predicted: np.ndarray, threshold: float) -> np.ndarray:
        if self.n_outputs != 2:
            return super().decide_at(predicted, threshold)
        return np.where(predicted[:, self.positive] >= threshold, self.positive, 1 - self.positive)

    def decode(self, decided: np.ndarray) -> np.ndarray:
        return np.array(self.classes)[decided]

    def columns(self, predicted: np.ndarray, decided: np.ndarray, names: tuple[str, ...]) -> dict[str, np.ndarray]:
        chances = {f"probability_{label}": predicted[:, index] for index, label in enumerate(self.classes)}
        return {"prediction": self.decode(decided)} | chances

    def measure(self, name: str, y: np.ndarray, predicted: np.ndarray, decided: np.ndarray, shares: np.ndarray) -> Any:
        if y.max() == self.n_outputs:
            predicted = np.pad(predicted, ((0, 0), (0, 1)))
        elif self.positive == 0:
            y, predicted, decided = 1 - y, predicted[:, ::-1], 1 - decided
        return super().measure(name, y, predicted, decided, shares)


@record("choice", "metric classes positive")
@dataclass(frozen=True, eq=False)
class Choice(Classification):
    """A label for each row, where every set has exactly one positive row. Its probabilities then sum to one."""

    def together(self, predicted: Array, sets: Segments) -> Array:
        chance = predicted[:, [self.positive]] + 1e-300
        chance = np.minimum(chance / np.maximum(sets.spread(sets.total(chance)), 1e-300), 1)
        return np.hstack([1 - chance, chance] if self.positive else [chance, 1 - chance])


def too_few(unit: str, count: str) -> str:
    return f"too few {unit}: {count}. Fresh sets may score far outside the standard error. {_MORE}"


def is_binary(target: np.ndarray) -> bool:
    return target.dtype.kind in "biuf" and bool(np.isin(target, (0, 1)).all())


def f1_threshold(chances: np.ndarray, weights: np.ndarray) -> float:
    """F1 is best at a threshold of half its own value. Probabilities estimate that more steadily than labels."""
    order = np.argsort(-chances)
    return float((np.cumsum((chances * weights)[order]) / (chances @ weights + np.cumsum(weights[order]))).max())


def one_label_each(target: np.ndarray) -> np.ndarray:
    if target.size != len(target):
        raise InputError(
            f"Classification takes one target, or one-hot columns, got {target.shape[1]} others. "
            "Pass --task multilabel if each is 0 or 1, or fit one model for each."
        )
    if target.dtype.kind in "fO" and any(label is None or label != label for label in target.ravel().tolist()):
        raise InputError("A label is missing (NaN or None). Give every set one, or leave those sets out.")
    return target.ravel()


def _classes(target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    try:
        classes, encoded = np.unique(target, return_inverse=True)
    except TypeError as error:
        raise InputError("The labels mix text and numbers. Give them all one type.") from error
    if not all(isinstance(label, str | int | float | np.number | np.bool_) for label in classes.tolist()):
        raise InputError(
            f"Labels must be text, numbers or booleans, got {classes.tolist()[0]!r}. Convert them to text."
        )
    if len(classes) < 2:
        raise InputError(
            f"Every set has the label {classes.tolist()[0]!r}, and there is nothing to learn from one class. "
            "Check the target column."
        )
    if len(classes) > MOST_CLASSES:
        raise LimitError(
            f"The target has {len(classes):,} classes, and the limit is {MOST_CLASSES:,}. "
            "If it is a quantity, use regression; otherwise merge rare classes."
        )
    return classes, encoded
