"""A user's sets, targets and weights, checked and made ready to learn from."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from setwise._estimators.options import check_word
from setwise._estimators.preprocessing import fit_preprocessing
from setwise._estimators.samples import baseline_sample, sample_of, with_rare_cells
from setwise._estimators.source import Source
from setwise._model.metrics import METRICS, Truth
from setwise._model.targets import (
    checked_groups,
    checked_numbers,
    checked_sample_weights,
    class_numbers,
    in_order,
    target_of,
)
from setwise._sets import Sets
from setwise._tables import match_labels
from setwise.errors import InputError, LimitError

MOST_CLASSES = 1000
_MOST_GUESSED_CLASSES = 20

ClassWeight = str | Mapping[Any, float] | None


@dataclass(frozen=True)
class Labelled:
    """Sets to learn from or to score on.

    Attributes:
        truth: Their targets, sample weights and groups.
        emphasis: The weights in a loss: sample weights times class weights, with mean one.
    """

    source: Source
    truth: Truth
    emphasis: np.ndarray


@dataclass(frozen=True)
class Problem:
    """Training sets, any validation sets, and the sample that baselines are fitted on.

    Attributes:
        overlaps: Whether the validation sets repeat training sets or groups.
        balanced: Whether every class was given the same weight.
    """

    classes: np.ndarray
    training: Labelled
    validation: Labelled | None
    sample: np.ndarray
    sample_summary: np.ndarray
    overlaps: bool
    balanced: bool

    @property
    def task(self) -> str:
        return self.training.truth.task

    @property
    def n_outputs(self) -> int:
        return len(self.classes) or self.training.truth.y.shape[1]

    @property
    def default_metric(self) -> str:
        """Several targets may have any scales, so only a relative error can rank models on all of them."""
        if self.task == "classification":
            return "balanced_accuracy" if self.balanced else "accuracy"
        return "rmse" if self.n_outputs == 1 else "r2"

    def fingerprint(self) -> str:
        """Return a hash of every number that training reads."""
        digest = hashlib.sha256(repr((self.training.source.sets.columns, self.classes.tolist())).encode())
        for part in filter(None, (self.training, self.validation)):
            sets = part.source.sets
            weights = np.empty(0) if sets.weights is None else sets.weights
            for array in (sets.offsets, sets.values, weights, part.truth.y, part.truth.groups, part.emphasis):
                for start in range(0, len(array), 2**16):
                    digest.update(array[start : start + 2**16].tobytes())
        return digest.hexdigest()


def guess_task(target: np.ndarray, task: str | None, metric: str | None) -> str:
    """Return the task that was asked for, or that the metric implies, or else that the target suggests.

    Text and two-valued targets are classes. So are whole numbers with at most 20 values, each seen about 5 times.
    """
    if task not in (None, "auto"):
        check_word("task", task, ("auto", *METRICS))
        return str(task)
    for name, metrics in METRICS.items():
        if metric in metrics:
            return name
    if target.dtype.kind not in "iuf":
        return "classification"
    if target.size > len(target):
        return "regression"
    distinct = len(np.unique(target))
    few = distinct <= min(_MOST_GUESSED_CLASSES, len(target) / 5) and (target == np.round(target)).all()
    return "classification" if distinct <= 2 or few else "regression"


def pose(
    sets: Sets,
    y: ArrayLike | None,
    task: str,
    seed: int,
    *,
    sample_weight: ArrayLike | None = None,
    class_weight: ClassWeight = None,
    groups: ArrayLike | None = None,
    validation: tuple[Sets, ArrayLike | None] | None = None,
) -> Problem:
    """Check everything, fit the preprocessing, and return the problem."""
    target, weights = target_of(sets, y), checked_sample_weights(sample_weight, len(sets))
    numbers = checked_groups(sets.groups if groups is None else groups, len(sets))
    if not weights.all():
        kept = weights > 0
        sets, target, weights, numbers = sets[kept], target[kept], weights[kept], numbers[kept]
    if len(sets) < 2:
        raise InputError("Got 1 sample, a single set, and fitting needs several. Check the column that names the sets.")
    if validation is None and np.ptp(numbers) == 0:
        raise InputError("All sets are in one group, so none can be held out. Drop --group, or give --validation.")
    classes, encoded = _classes(target) if task == "classification" else (np.empty(0), checked_numbers(target))
    factors = _class_factors(class_weight, classes, encoded, weights)

    def labelled(sets: Sets, truth: Truth) -> Labelled:
        emphasis = truth.weights * (factors[truth.y] if len(classes) else 1)
        source = Source(sets, preprocessing)
        return Labelled(
            source, replace(truth, weights=truth.weights / truth.weights.mean()), emphasis / emphasis.mean()
        )

    random, positive = np.random.default_rng(seed), _positive_class(classes, encoded)
    preprocessing = fit_preprocessing(sets[with_rare_cells(sets, sample_of(sets, random))])
    training = labelled(sets, Truth(encoded, weights, numbers, positive))
    sample = baseline_sample(encoded, len(preprocessing.scales.centre), random)
    summary, held_out, overlaps = training.source.summaries(sample), None, False
    if validation is not None:
        other, given = validation[0], target_of(*validation)
        if len(classes):
            known = class_numbers(given, classes)
        else:
            known = checked_numbers(in_order(given, other.roles.target, sets.roles.target), encoded.shape[1])
        held_out = labelled(
            other, Truth(known, np.ones(len(other)), checked_groups(other.groups, len(other)), positive)
        )
        named = sets.groups if groups is None else np.asarray(groups)
        overlaps = _repeats(summary, held_out.source.summaries(np.arange(min(len(other), 2000)))) or (
            named is not None
            and other.groups is not None
            and bool(np.isin(other.groups.astype(str), named.astype(str)).any())
        )
    return Problem(classes, training, held_out, sample, summary, overlaps, class_weight == "balanced")


def _repeats(training: np.ndarray, validation: np.ndarray) -> bool:
    """Whether validation sets equal training sets clearly more often than training sets equal each other."""
    seen = Counter(row.tobytes() for row in training)
    by_chance = sum(count for count in seen.values() if count > 1) / len(training)
    return bool(np.mean([row.tobytes() in seen for row in validation]) > min(2 * by_chance, 0.5 + by_chance / 2) + 0.02)


def _positive_class(classes: np.ndarray, y: np.ndarray) -> int:
    if len(classes) != 2:
        return 1
    (one,) = match_labels(np.array([1]), classes)
    return int(one) if one >= 0 else int(2 * y.sum() <= len(y))


def _classes(target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if target.size != len(target):
        raise InputError(f"Classification takes one target, got {target.shape[1]}. Fit one model for each.")
    target = target.ravel()
    if any(label is None or label != label for label in target.tolist()):
        raise InputError("A label is missing (NaN or None). Give every set one, or leave those sets out.")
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


def _class_factors(class_weight: ClassWeight, classes: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    factors = np.ones(len(classes))
    if isinstance(class_weight, Mapping):
        places = match_labels(np.array(list(class_weight), object), classes)
        factors[places] = list(class_weight.values())
        if (places < 0).any() or not (np.isfinite(factors) & (factors >= 0)).all() or not factors.any():
            raise InputError(f"class_weight must map labels among {classes.tolist()} to weights, got {class_weight}.")
    elif class_weight is not None:
        check_word("class_weight", class_weight, ("balanced",))
        factors /= np.bincount(y, weights)
    return factors
