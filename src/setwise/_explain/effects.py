"""Each row's push on its set's prediction, for any blend of any members."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from setwise._audit.novelty import Novelty
from setwise._columns.preprocessing import Preprocessing
from setwise._columns.view import View
from setwise._explain.networks import traced_network
from setwise._explain.removals import Value, removal_effects
from setwise._explain.tables import only_rows, put_together, taken_apart, weights_of
from setwise._learners.learner import Member
from setwise._learners.networks.member import Network
from setwise._sets import Sets
from setwise._tasks.task import Task

if TYPE_CHECKING:
    from setwise._model.parts import Part

_STEPS = 24


@dataclass(frozen=True)
class ExplainedModel:
    """The model to explain. ``usual`` is its best constant prediction, and ``factors`` its rule for deciding."""

    preprocessing: Preprocessing
    task: Task
    parts: Sequence["Part"]
    usual: np.ndarray
    factors: np.ndarray
    predict: Callable[[View], np.ndarray]


def _traced(
    member: Member, view: View, slopes: np.ndarray, usual: np.ndarray
) -> tuple[dict[int, np.ndarray], Value | None]:
    """Trace ``slopes @ (outputs - usual)`` to rows. ``slopes`` has the shape (sets, questions, outputs).

    Returns the effects that the member knows for the rows of some tables, and the rest, which is to be measured.
    """
    if isinstance(member, Network) and member.shape.kind.is_pooled:
        return traced_network(member, view, slopes)

    def value(part: View, owners: np.ndarray) -> np.ndarray:
        return np.einsum("sqo,so->sq", slopes[owners], part.at_given_size(member.outputs(part)) - usual)

    return {}, value


def row_effects(subject: ExplainedModel, sets: Sets, novelty: Novelty) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the predictions for a bounded chunk of sets, and each table's effects, of shape (rows, questions)."""
    preprocessing, given = subject.preprocessing, taken_apart(subject.preprocessing, sets)
    counted = [(weights_of(table) > 0) | table.roles.per_element for table in given]
    tables = [
        table if kept.all() else only_rows(table, np.flatnonzero(kept), weights_of(table)[kept])
        for table, kept in zip(given, counted, strict=True)
    ]
    view = preprocessing.view(put_together(preprocessing, tables, sets.cutoffs))
    novelty.add(sets, view)
    predicted, found = (_of_elements if view.per_element else _of_sets)(subject, tables, view)
    effects = [np.zeros((len(kept), found[0].shape[1])) for kept in counted]
    for whole, kept, part in zip(effects, counted, found, strict=True):
        whole[kept] = part
    return predicted, effects


def _of_sets(subject: ExplainedModel, tables: list[Sets], view: View) -> tuple[np.ndarray, list[np.ndarray]]:
    task, usual = subject.task, subject.task.unlinked(subject.usual)
    outputs = [
        np.mean([member.outputs(view) for member in part.members], 0) / part.temperature + part.offset
        for part in subject.parts
    ]
    predicted = np.sum([part.share * task.link(out) for part, out in zip(subject.parts, outputs, strict=True)], 0)
    asked, rests = subject.task.questions(predicted, subject.factors), []
    growth = np.take_along_axis(view.at_given_size(np.ones_like(predicted)), asked, 1)
    effects = [np.zeros((len(table.values), asked.shape[1])) for table in tables]
    for part, out in zip(subject.parts, outputs, strict=True):
        slopes = _link_slopes(task, usual, out, asked) * part.share / (len(part.members) * part.temperature)
        for member in part.members:
            known, unknown = _traced(member, view, slopes, (usual - part.offset) * part.temperature)
            if unknown:
                rests.append(unknown)
            for table, rows in known.items():
                effects[table] += rows * view.tables[table].sets.spread(growth)

    def rest(part: View, owners: np.ndarray) -> np.ndarray:
        return np.sum([each(part, owners) for each in rests], 0)

    if rests:
        # What a classifier says of an empty set is arbitrary, and could leave the rows nothing to explain.
        measured = removal_effects(rest, subject.preprocessing, tables, view, from_empty=task.is_amount)
        effects = [known + more for known, more in zip(effects, measured, strict=True)]
    return view.at_given_size(predicted), effects


def _of_elements(subject: ExplainedModel, tables: list[Sets], view: View) -> tuple[np.ndarray, list[np.ndarray]]:
    """A row's effect is its own prediction less the usual one. Rows of further tables push their set's mean."""
    predicted = subject.predict(view)
    own = np.take_along_axis(predicted - subject.usual, subject.task.questions(predicted, subject.factors), 1)
    predicted = view.main.sets.mean(predicted)
    asked = subject.task.questions(predicted, subject.factors)

    def mean(part: View, owners: np.ndarray) -> np.ndarray:
        return np.take_along_axis(part.main.sets.mean(subject.predict(part) - subject.usual), asked[owners], 1)

    further = removal_effects(mean, subject.preprocessing, tables, view, from_empty=False)[1:] if tables[1:] else []
    return predicted, [own, *further]


def _link_slopes(task: Task, start: np.ndarray, end: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """Return the link's mean gradient on the way between two outputs, which a sure model does not flatten."""
    nodes, weights = np.polynomial.legendre.leggauss(_STEPS)
    slopes = np.zeros((*asked.shape, task.n_outputs))
    for node, weight in zip(nodes, weights, strict=True):
        slopes += weight / 2 * task.link_slopes(start + (node + 1) / 2 * (end - start), asked)
    return slopes
