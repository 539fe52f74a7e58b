"""What may be asked beside a prediction: a decision at a threshold, reasons, or an interval."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np

from setwise._tasks.intervals import Spread, conformal_quantile
from setwise._tasks.task import Task
from setwise.errors import InputError

_MOST_REASONS = 20


def check_threshold(task: Task, threshold: float | None) -> None:
    if threshold is None:
        return
    task.decide_at(np.empty((0, task.n_outputs)), threshold)  # A task without probabilities refuses.
    if not 0 <= threshold <= 1:
        raise InputError(f"A threshold is a probability from 0 to 1, got {threshold:g}. For 30%, give 0.3.")


def check_reasons(count: int) -> None:
    if not (isinstance(count, Integral) and 0 <= count <= _MOST_REASONS):
        raise InputError(f"reasons is a whole number from 0 to {_MOST_REASONS}, got {count!r}.")


def decided(task: Task, predicted: np.ndarray, factors: np.ndarray, threshold: float | None) -> np.ndarray:
    """Return the model's own decisions, or else the positive class wherever it has at least that probability."""
    return task.decide(predicted, factors) if threshold is None else task.decide_at(predicted, threshold)


def check_interval(task: Task, spreads: Sequence[Spread], level: float) -> None:
    if not task.is_amount:
        raise InputError("Intervals are for regression. This model's probabilities already say how sure it is.")
    if not spreads:
        raise InputError(
            "This model is from an earlier release, which kept no held-out errors. Refit it for intervals."
        )
    conformal_quantile(spreads[0].scores, level)


def half_widths(spreads: Sequence[Spread], features: np.ndarray, predicted: np.ndarray, level: float) -> np.ndarray:
    return np.column_stack([each.half_width(features, p, level) for each, p in zip(spreads, predicted.T, strict=True)])


def interval_columns(
    task: Task, predicted: np.ndarray, half: np.ndarray, names: tuple[str, ...]
) -> dict[str, np.ndarray]:
    """Return ``lower`` and ``upper``, named as the predictions are. The link keeps them above the target's floor."""
    ends = {"lower": task.link(predicted - half), "upper": predicted + half}
    return {
        side + name.removeprefix("prediction"): column
        for side, end in ends.items()
        for name, column in task.columns(end, end, names).items()
    }
