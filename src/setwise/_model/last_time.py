"""The baseline of a question: each entity's outcome is what it last was."""

import numpy as np

from setwise._schema.schema import Schema
from setwise._sets import Sets
from setwise._sources.spelling.numbers import TRUTH
from setwise._tasks.task import Task

# The weight of the constant in a probability, without which one changed outcome would make the log loss infinite.
_DOUBT = 0.1


def same_as_last_time(schema: Schema, task: Task, sets: Sets, constant: np.ndarray) -> np.ndarray | None:
    """Return its predictions, which are the ``constant`` for an entity with no past, or None if sets have no past."""
    places = {column.name: place for place, column in enumerate(sets.columns)}
    pasts = schema.nesting.past.items() if schema.nesting else ()
    last = {past.category: sets.values[:, places[name]] for name, past in pasts if not past.windows and name in places}
    if not last or not (task.labels or task.is_amount):
        return None
    is_known = ~np.isnan(next(iter(last.values())))[:, None]
    if not task.labels:
        return np.where(is_known, last[None][:, None], constant) if None in last else None
    had = np.column_stack([_had(str(label), last) for label in task.labels])
    return np.where(is_known & had.any(1, keepdims=True), (1 - _DOUBT) * had + _DOUBT * constant, constant)


def _had(label: str, last: dict[str | None, np.ndarray]) -> np.ndarray:
    """An outcome that is text has a column for each common label. A truth value or a number has one column."""
    if None in last:
        return last[None] == float(TRUTH.get(label.lower(), label))
    return last[label] == 1 if label in last else np.zeros(len(next(iter(last.values()))), bool)
