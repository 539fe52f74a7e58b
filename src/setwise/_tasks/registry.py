"""The tasks by name, and the guess at which one a target poses."""

import numpy as np

from setwise._schema.findings import Findings
from setwise._tasks.classification import Classification
from setwise._tasks.multilabel import Multilabel
from setwise._tasks.regression import Regression
from setwise._tasks.survival.task import Survival
from setwise._tasks.task import Task
from setwise.errors import InputError, check_word

TASKS: dict[str, type[Task]] = {task.name: task for task in (Classification, Regression, Multilabel, Survival)}
_MOST_GUESSED_CLASSES = 20
_THIN_TAIL = 0.25


def guess_task(target: np.ndarray, task: str | None, metric: str | None, *, has_events: bool = False) -> str:
    """Return the task that was asked for, or that the metric implies, or else that the target suggests.

    Text and two-valued targets are classes. So are whole numbers with at most 20 values, each seen about 5 times,
    unless they fall off as counts do: those could be either, and are refused.
    """
    if task not in (None, "auto"):
        check_word("task", task, ("auto", *TASKS))
        return str(task)
    if has_events:
        return Survival.name
    for name, kind in TASKS.items():
        if metric in kind.metrics:
            return name
    if target.dtype.kind not in "iuf":
        return "classification"
    if target.size > len(target):
        return "regression"
    distinct = len(np.unique(target))
    few = distinct <= min(_MOST_GUESSED_CLASSES, len(target) / 5) and (target == np.round(target)).all()
    if few and _falls_off(target):
        Findings().add("count_or_classes", least=int(target.min()), most=int(target.max()))
    return "classification" if distinct <= 2 or few else "regression"


def _falls_off(target: np.ndarray) -> bool:
    """Return whether whole numbers grow rarer beyond the commonest, down to a thin tail, as counts do."""
    values, counts = np.unique(target, return_counts=True)
    tail = counts[counts.argmax() :]
    rises = np.diff(tail) > 2 * np.sqrt(tail[:-1] + tail[1:])
    return bool(values[0] >= 0 and len(tail) > 2 and tail[-1] < _THIN_TAIL * tail[0] and not rises.any())


def check_metric(metric: str | None, task: str | None = None) -> None:
    """Refuse a metric that no task has, or that ``task`` does not."""
    if metric is not None:
        check_word("metric", metric, tuple(dict.fromkeys(name for kind in TASKS.values() for name in kind.metrics)))
    if metric is not None and task is not None and metric not in TASKS[task].metrics:
        raise InputError(
            f"The metric '{metric}' does not apply to {task}. "
            f"Use one of {', '.join(TASKS[task].metrics)}, or change the task."
        )
