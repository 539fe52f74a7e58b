"""The parts of a blend."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from setwise._arrays import Array
from setwise._columns.preprocessing import Preprocessing
from setwise._columns.view import View
from setwise._learners import registry  # noqa: F401  A file may hold the members of any learner.
from setwise._learners.learner import Member
from setwise._records import record
from setwise._schema.schema import Schema
from setwise._sets import Roles
from setwise._tasks.task import Task


@record("part", "name share temperature members offset")
@dataclass(frozen=True)
class Part:
    """One candidate's share in a model: the mean output of its members, which were trained on different folds.

    That mean is divided by ``temperature``, and ``offset`` is added, which calibrates logits.
    """

    name: str
    share: float
    temperature: float
    members: tuple[Member, ...]
    offset: np.ndarray | float = 0.0


@dataclass(frozen=True)
class Fitted:
    """What a `Model` computes with, as its export is given it."""

    schema: Schema
    task: Task
    preprocessing: Preprocessing
    parts: tuple[Part, ...]
    class_factors: np.ndarray
    constant: np.ndarray

    @property
    def roles(self) -> Roles:
        return self.preprocessing.main.roles


def blended(parts: Sequence[Part], task: Task, view: View) -> Array:
    """Return the parts' weighted mean prediction."""
    terms = []
    for part in parts:
        first, *others = (member.outputs(view) for member in part.members)
        outputs = sum(others, first) * (1 / (len(part.members) * part.temperature))
        terms.append(task.link(outputs + part.offset if np.any(part.offset) else outputs) * part.share)
    return task.together(view.at_given_size(sum(terms[1:], terms[0])), view.main.sets)
