"""`Task`: all that depends on what is predicted, and `WeightedTargets`, which predictions are held against."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from setwise._arrays import Array, Segments
from setwise._tasks.losses import Loss
from setwise._tasks.metrics import METRICS, Score, positive_or_nan, summarise
from setwise.errors import InputError

ClassWeight = str | Mapping[Any, float] | None

_DRAWS = 200
_LEAST_GROUPS = 5
_MOST_CELLS = 1_500_000


@dataclass(frozen=True, eq=False)
class Task:
    """Learners give *outputs*, such as logits. The `link` turns them into *predictions*, such as probabilities.

    ``y`` is a target as `encode` returns it. ``metric`` is what a fit optimises and is judged by.
    """

    name: ClassVar[str]
    metrics: ClassVar[tuple[str, ...]]
    lower_is_better: ClassVar[tuple[str, ...]] = ()
    # What an exported graph calls its predictions.
    output_name: ClassVar[str] = "prediction"
    # The `link` as C and QONNX files name it, if they can: identity, softmax or sigmoid.
    link_name: ClassVar[str | None] = None
    # Whether the target is a measured amount, which has residuals and intervals, and may be a nearly exact sum over
    # the rows. Any other is a noisy outcome, which may hang on one row, and against which learners regularise more.
    is_amount: ClassVar[bool] = False
    # What outputs may be divided by, to calibrate them.
    temperatures: ClassVar[np.ndarray] = np.ones(1)
    # Whether the target is a duration with its event.
    takes_events: ClassVar[bool] = False
    # If `diagnose` does not take the task, what its refusal calls the target.
    undiagnosed: ClassVar[str | None] = None

    metric: str

    @classmethod
    def of(cls, target: np.ndarray, metric: str | None, class_weight: ClassWeight = None) -> Self:
        """Return the task that a training target poses."""
        raise NotImplementedError

    @staticmethod
    def gathered(target: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
        """Return the target as `of` and `encode` take it, given the ``names`` of its columns."""
        return target

    def for_rows(self, y: np.ndarray, owners: np.ndarray, weights: Any) -> "Task":
        """Return the task for a target that belongs to rows, given the set that owns each, and its weight."""
        return self

    @property
    def n_outputs(self) -> int:
        raise NotImplementedError

    @property
    def loss(self) -> Loss:
        """What learners minimise."""
        raise NotImplementedError

    @property
    def labels(self) -> tuple[Any, ...]:
        """The classes, in the order of the predictions, if those are probabilities."""
        return ()

    @property
    def positive_class(self) -> Any:
        """Of two classes, the one that F1 is about."""
        return None

    @property
    def never_negative(self) -> list[bool]:
        """For each output, whether the link raises a negative one to zero."""
        return [False] * self.n_outputs

    def output_names(self, targets: tuple[str, ...]) -> list[str]:
        """Return the name of each class, label or target."""
        if len(targets) == self.n_outputs:
            return list(targets)
        return [f"target {k}" for k in range(self.n_outputs)] if self.n_outputs > 1 else ["target"]

    def encode(self, target: np.ndarray, *, lenient: bool = False) -> np.ndarray:
        """Check a target and return it as numbers. If ``lenient``, a few unknown labels are only warned of."""
        raise NotImplementedError

    def class_factors(self, class_weight: ClassWeight, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return what ``class_weight`` multiplies a sample weight by, in each of the `strata`."""
        return np.ones(self.strata(y).max() + 1)

    def strata(self, y: np.ndarray) -> np.ndarray:
        """Return integers that folds and samples should spread evenly."""
        return np.zeros(len(y), np.int64)

    def as_numbers(self, y: np.ndarray) -> np.ndarray:
        """Return what a learner by least squares should fit, of shape (sets, outputs)."""
        return y

    def calibration(self, fitted: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the slope and bias that turn fits of `as_numbers`, here left-out ones, into outputs."""
        return np.ones(self.n_outputs), np.zeros(self.n_outputs)

    def constant(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the best constant output."""
        raise NotImplementedError

    def prior_shifts(self, constants: np.ndarray) -> np.ndarray:
        """Return what to add to each fold's outputs, given its constant, before folds are scored together."""
        return np.zeros_like(constants)

    def link(self, outputs: Array) -> Array:
        return outputs

    def unlinked(self, predicted: np.ndarray) -> np.ndarray:
        """Return outputs that `link` turns into these predictions."""
        return predicted

    def link_slopes(self, outputs: np.ndarray, asked: np.ndarray) -> np.ndarray:
        """Return the gradients of the ``asked`` predictions, of shape (sets, questions, outputs)."""
        return (asked[:, :, None] == np.arange(self.n_outputs)).astype(np.float64)

    def questions(self, predicted: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Return which of each set's predictions to explain, of shape (sets, questions)."""
        return np.tile(np.arange(self.n_outputs), (len(predicted), 1))

    def main_question(self, predicted: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Return the one that an explanation leads with."""
        return self.questions(predicted, factors)[:, 0]

    def together(self, predicted: Array, sets: Segments) -> Array:
        """Return the predictions for rows, once those of one set have been made to agree."""
        return predicted

    def why_unscorable(self, y: np.ndarray) -> str | None:
        """Return a sentence if scores on these held-out targets say little, whatever the model."""
        return None

    def add_figures(self, page: Any, truth: "WeightedTargets", predicted: np.ndarray) -> None:
        """Add to a fit's `Page`, which already shows the errors of labels and of amounts."""

    def doubts(
        self, truth: "WeightedTargets", predicted: np.ndarray, training: "WeightedTargets", unit: str
    ) -> list[str]:
        """Return why held-out scores are less sure than their standard errors say, each as what they rest on.

        ``unit`` is what has a target: ``sets`` or ``rows``.
        """
        return []

    def losses(self, predicted: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the loss of each prediction, by which held-out sets choose."""
        raise NotImplementedError

    def blend_loss(self, stacked: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Callable[[np.ndarray], float]:
        """Return the negative log likelihood of ``stacked @ shares``, as a function of the shares."""
        return lambda shares: float(self.losses(stacked @ shares, y) @ weights)

    def decision_factors(self, predicted: np.ndarray, truth: "WeightedTargets", emphasis: np.ndarray) -> np.ndarray:
        """Return the rule of `decide` that suits the metric."""
        return np.ones(self.n_outputs)

    def constant_factors(self, factors: np.ndarray) -> np.ndarray:
        """Return the rule of `decide` for the constant baseline, given the model's."""
        return factors

    def decide(self, predicted: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Return the one answer for each prediction, encoded as ``y`` is."""
        return predicted

    def decide_at(self, predicted: np.ndarray, threshold: float) -> np.ndarray:
        """Return the positive class, or each label, wherever it has at least that probability."""
        has = f"{len(self.labels)} classes" if self.labels else "no probabilities"
        raise InputError(f"A threshold needs two classes or a multilabel model, and this one has {has}. Leave it out.")

    def decode(self, decided: np.ndarray) -> np.ndarray:
        """Return answers as the user gave the target."""
        return decided[:, 0] if decided.shape[1] == 1 else decided

    def columns(self, predicted: np.ndarray, decided: np.ndarray, names: tuple[str, ...]) -> dict[str, np.ndarray]:
        """Return the columns that ``predict`` writes. ``names`` are those of the targets, if known."""
        if decided.shape[1] == 1:
            return {"prediction": decided[:, 0]}
        keys = names if len(names) == decided.shape[1] else range(decided.shape[1])
        return {f"prediction_{key}": column for key, column in zip(keys, decided.T, strict=True)}

    def columns_at(self, predicted: np.ndarray, factors: np.ndarray, at: Sequence[float]) -> dict[str, np.ndarray]:
        """Return the columns that ``predict --at`` adds."""
        raise InputError(f"--at is for survival times, and this model's task is {self.name}. Leave it out.")

    def export_notes(self, factors: np.ndarray) -> dict[str, Any]:
        """Return what the user of an exported graph needs beside its output, for its metadata."""
        return {}

    def measure(self, name: str, y: np.ndarray, predicted: np.ndarray, decided: np.ndarray, shares: np.ndarray) -> Any:
        return METRICS[name](y, predicted, decided, shares)


@dataclass(frozen=True, eq=False)
class WeightedTargets:
    """Encoded targets with their weights, and the number of each one's group. A bootstrap draws whole groups.

    ``weights`` are never negative, and are what is learned by. With their ``signs``, they are what is scored by.
    """

    task: Task
    y: np.ndarray
    weights: np.ndarray
    groups: np.ndarray
    signs: np.ndarray | None = None

    def __getitem__(self, chosen: np.ndarray) -> "WeightedTargets":
        signs = None if self.signs is None else self.signs[chosen]
        return WeightedTargets(self.task, self.y[chosen], self.weights[chosen], self.groups[chosen], signs)

    @property
    def signed(self) -> np.ndarray:
        return self.weights if self.signs is None else self.weights * self.signs

    def draws(self, most: int = _DRAWS, *, inflation: float = 1.0) -> np.ndarray:
        """Return the signed weights, and below them the weights of each bootstrap draw, if groups suffice.

        Drawing fewer groups than there are multiplies a score's variance by ``inflation``.
        """
        names, groups = np.unique(self.groups, return_inverse=True)
        if len(names) < _LEAST_GROUPS:
            return self.signed[None]
        work = len(groups) * max(self.task.n_outputs // 10, 1)
        count = int(np.clip(_MOST_CELLS // work, 20, most))
        drawn = round(len(names) / inflation)
        times = np.random.default_rng(0).multinomial(drawn, np.full(len(names), 1 / len(names)), count)
        return np.vstack([self.signed, times[:, groups] * self.signed])

    def measure(self, name: str, predicted: np.ndarray, decided: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """Return a metric under each row of ``draws``. It is NaN under one whose sum is not positive."""
        with np.errstate(all="ignore"):
            shares = draws / positive_or_nan(draws.sum(1, keepdims=True))
            return self.task.measure(name, self.y, predicted, decided, shares)

    def merit(self, predicted: np.ndarray, decided: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """Return the task's own metric, with the sign that makes more better."""
        sign = -1 if self.task.metric in self.task.lower_is_better else 1
        return sign * self.measure(self.task.metric, predicted, decided, draws)

    def scores(self, predicted: np.ndarray, decided: np.ndarray, draws: np.ndarray) -> dict[str, Score]:
        """Return every metric of the task. Deviances are given only where one is the task's own."""
        names = [name for name in self.task.metrics if name == self.task.metric or name not in ("poisson", "tweedie")]
        return {name: summarise(self.measure(name, predicted, decided, draws)) for name in names}
