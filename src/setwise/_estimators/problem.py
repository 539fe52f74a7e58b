"""A user's sets, targets and weights, checked and made ready to learn from."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from setwise._estimators.options import check_word
from setwise._estimators.preprocessing import fit_preprocessing, sample_of
from setwise._estimators.source import Source
from setwise._model.metrics import METRICS, Truth
from setwise._model.preprocessing import chunks
from setwise._model.targets import checked_groups, checked_numbers, checked_sample_weights, class_numbers, target_of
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
    """Training sets, any validation sets, and the sample that preprocessing and baselines are fitted on."""

    classes: np.ndarray
    training: Labelled
    validation: Labelled | None
    sample: np.ndarray
    sample_summary: np.ndarray

    @property
    def task(self) -> str:
        return self.training.truth.task

    @property
    def n_outputs(self) -> int:
        return len(self.classes) or self.training.truth.y.shape[1]

    def fingerprint(self) -> str:
        """Return a hash of every number that training reads."""
        digest = hashlib.sha256(repr((self.training.source.sets.columns, self.classes.tolist())).encode())
        for part in filter(None, (self.training, self.validation)):
            sets = part.source.sets
            for array in (sets.offsets, sets.values, sets.weights, part.truth.y, part.truth.groups, part.emphasis):
                for start in range(0, 0 if array is None else len(array), 2**20):
                    digest.update(
                        np.ascontiguousarray(array[start : start + 2**20]).data.cast("B") if array.size else b""
                    )  # type: ignore[index, union-attr]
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

    sample = sample_of(sets, np.random.default_rng(seed))
    preprocessing = fit_preprocessing(sets[sample])
    training, held_out = labelled(sets, Truth(encoded, weights, numbers)), None
    if validation is not None:
        other, given = validation[0], target_of(*validation)
        known = class_numbers(given, classes) if len(classes) else checked_numbers(given, encoded.shape[1])
        held_out = labelled(other, Truth(known, np.ones(len(other)), checked_groups(other.groups, len(other))))
    summary = np.concatenate([training.source.take(chunk)[0].summary for chunk in chunks(sets, sample)])
    return Problem(classes, training, held_out, sample, summary)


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
