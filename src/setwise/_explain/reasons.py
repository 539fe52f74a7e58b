"""Each set's reasons: how far the whole blend's prediction falls when a group of correlated facts is made usual.

The sketch in `Usual` only picks the few groups that are worth a prediction, and the fact that names each.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from setwise._columns.features import Features
from setwise._explain.columns import row_draws, typical_cells
from setwise._explain.effects import ExplainedModel
from setwise._explain.facts import Fact, Wording, values_of
from setwise._explain.tables import put_together, taken_apart, weights_of
from setwise._explain.usual import Usual
from setwise._sets import Sets

# An effect of less than this part of the predictions' deviation in training is no reason.
_NEGLIGIBLE = 0.005
_CLOSE, _WITHIN_A_BIN = 0.2, 0.05


def reasons_for(
    subject: ExplainedModel, usual: Usual, wording: Wording, sets: Sets, predicted: np.ndarray, count: int
) -> np.ndarray:
    """Return up to ``count`` reasons for each of a bounded chunk of sets, the strongest first, and then None."""
    found = np.full((len(sets), count), None, object)
    if not usual.facts or not len(sets):
        return found
    tables, every = taken_apart(subject.preprocessing, sets), np.arange(len(sets))
    values, asked = values_of(usual.facts, tables), subject.task.main_question(predicted, subject.factors)
    homes = np.where(np.isnan(values), usual.gap_groups, usual.groups)
    is_whole = np.array([fact.statistic == "whole" for fact in usual.facts])
    is_unusual = is_whole | ~np.isclose(values, usual.values, 1e-6, 0, equal_nan=True)
    guesses = usual.contributions(values, asked) - usual.contributions(usual.values[None], asked)
    # What the sketch is blind to: a difference within one of its bins, and a text or a shape.
    unseen = is_unusual * (_WITHIN_A_BIN * usual.strengths + is_whole * usual.unexplained + 1e-12)
    promise = np.zeros((len(sets), usual.groups.max() + 1))
    np.add.at(promise, (every[:, None], homes), np.abs(guesses) + unseen)

    changes = [_Changes(table, features) for table, features in zip(tables, wording.features, strict=True)]
    effects, namers = [], []
    for group in _worth_trying(promise, count).T:
        chosen = (homes == group[:, None]) & is_unusual
        changed = [each.made_usual(number, usual, values, chosen) for number, each in enumerate(changes)]
        tried, effect = np.flatnonzero(chosen.any(1)), np.zeros(len(sets))
        if len(tried):
            view = subject.preprocessing.view(put_together(subject.preprocessing, changed, sets.cutoffs)[tried])
            effect[tried] = (predicted[tried] - subject.predict(view))[np.arange(len(tried)), asked[tried]]
        effects.append(effect)
        namers.append(np.where(chosen, guesses * np.sign(effect)[:, None] + unseen, -np.inf).argmax(1))

    sentences = _Sentences(usual, wording)
    order = np.argsort(-np.abs(effects), 0, kind="stable")[:count]
    for rank, tries in enumerate(order):
        effect, namer = np.array(effects)[tries, every], np.array(namers)[tries, every]
        for index in np.flatnonzero(np.abs(effect) > _NEGLIGIBLE * usual.spread[asked]).tolist():
            found[index, rank] = sentences.of(namer[index], values[index, namer[index]], effect[index])
    return found


def _worth_trying(promise: np.ndarray, count: int) -> np.ndarray:
    """Return each set's ``count`` most promising groups, and the next if it comes close to them, or else -1."""
    groups = np.argsort(-promise, 1, kind="stable")[:, : count + 1]
    if groups.shape[1] > count:
        best, spare = np.take_along_axis(promise, groups[:, [0, count]], 1).T
        groups[spare < _CLOSE * best, count] = -1
    return groups


class _Changes:
    """Makes facts of one table usual."""

    def __init__(self, table: Sets, features: Features) -> None:
        self.table, self.features, self.owners = table, features, table.set_index
        self._draws = row_draws(table)  # They settle ties, so that the rows' order does not.
        self._usual_cells: dict[int, np.ndarray] = {}

    def made_usual(self, number: int, usual: Usual, values: np.ndarray, chosen: np.ndarray) -> Sets:
        """Return the table with each set's ``chosen`` facts made usual. It is the model's table ``number``."""
        cells, weights = self.table.values.copy(), self.table.weights
        for index in np.flatnonzero(chosen.any(0)):
            fact, target = usual.facts[index], usual.values[index]
            if fact.table != number:
                continue
            rows = np.flatnonzero(chosen[self.owners, index])
            own = values[self.owners[rows], index]
            if fact.statistic == "count":
                weights = weights_of(self.table).copy()
                weights[rows] *= target / np.maximum(own, 1e-300)
            elif fact.statistic == "recency":
                cells[rows, fact.place] += np.nan_to_num(own - target)
            elif fact.statistic in ("value", "category"):
                cells[rows, fact.place] = target
            else:
                for place in self._places(fact):
                    cells[rows, place] = self._usual_rows(fact, place)[rows]
        return replace(self.table, values=cells, weights=weights)

    def _places(self, fact: Fact) -> Sequence[int]:
        names, positions = [column.name for column in self.table.columns], self.features.roles.positions
        return [names.index(name) for name in positions] if names[fact.place] in positions else [fact.place]

    def _usual_rows(self, fact: Fact, place: int) -> np.ndarray:
        """Return cells that are spread in each set as they were in all of training, and keep their order."""
        if place not in self._usual_cells:
            if fact.statistic == "whole":
                cells = typical_cells(self.table, self.features)[:, place]
            else:
                ranks, quantiles = np.empty(len(self.owners)), self.features.seen.typical[:, place]
                ranks[np.lexsort((self._draws, self.table.values[:, place], self.owners))] = np.arange(len(ranks))
                shares = (ranks - self.table.offsets[self.owners] + 0.5) / self.table.sizes[self.owners]
                cells = quantiles[(shares * len(quantiles)).astype(np.int64)]
            self._usual_cells[place] = cells
        return self._usual_cells[place]


class _Sentences:
    def __init__(self, usual: Usual, wording: Wording) -> None:
        self.facts, self.wording = usual.facts, wording
        self.names = [wording.name(fact) for fact in usual.facts]
        self.usually = [wording.value(fact, value) for fact, value in zip(usual.facts, usual.values, strict=True)]

    def of(self, index: int, value: float, effect: float) -> str:
        moved = f"{effect:+,.0f}" if abs(effect) >= 10 else f"{effect:+.2g}"
        if self.facts[index].statistic == "whole":
            return f"{self.names[index]}, {moved}"
        stated = self.wording.value(self.facts[index], value)
        return f"{self.names[index]}: {stated} (usually {self.usually[index]}), {moved}"
