"""`Usual`: what the facts of the training sets usually were, which go together, and roughly what each does."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from setwise._explain.facts import Fact, Wording, values_of
from setwise._records import record
from setwise._sets import Sets

# A fact's values are parted at these quantiles. The last bin is for sets that lack it.
_QUANTILES = (0.02, 0.1, 0.25, 0.4, 0.6, 0.75, 0.9, 0.98)
_BINS = len(_QUANTILES) + 2
_ROUNDS, _RATE = 60, 0.4
# Facts are one group while their mean rank correlation is this high. Those of one column count as more alike.
_ALIKE, _SAME_COLUMN = 0.5, 0.2
_MOST_FACTS = 600
_PERIODS = 8


@record("usual", "facts values edges groups gap_groups shapes unexplained means spread")
@dataclass(frozen=True, eq=False)
class Usual:
    """Summaries of a sample of the training sets, and an additive sketch of the model's predictions for them.

    Attributes:
        values: Each fact's median, or commonest category.
        edges: Of shape (facts, bins - 2): where each fact's bins meet.
        groups: The number of each fact's group of correlated facts.
        gap_groups: Its group in a set that lacks it: a mean of no orders goes with the count of orders.
        shapes: For the facts that the sketch uses, what each bin adds to each prediction. They average zero.
        unexplained: The deviation of the predictions from the sketch.
        means: Of shape (periods, outputs): the mean predictions in successive parts of the time in training.
        spread: The deviation of each prediction.
    """

    facts: tuple[Fact, ...]
    values: np.ndarray
    edges: np.ndarray
    groups: np.ndarray
    gap_groups: np.ndarray
    shapes: dict[int, np.ndarray]
    unexplained: float
    means: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, facts: list[Fact], tables: list[Sets], predicted: np.ndarray, wording: Wording) -> Self:
        """``predicted`` holds the model's predictions for the sets of ``tables``, which are in order of time."""
        values = values_of(facts, tables)
        if len(facts) > _MOST_FACTS:
            strengths = np.abs(_standard_ranks(values).T @ (predicted - predicted.mean(0))).max(1)
            kept = np.sort(np.argsort(-strengths, kind="stable")[:_MOST_FACTS])
            facts, values = [facts[k] for k in kept], values[:, kept]
        usual, edges = np.full(len(facts), np.nan), np.full((len(facts), len(_QUANTILES)), np.inf)
        for index, fact in enumerate(facts):
            usual[index], edges[index] = _usual_and_edges(fact, values[:, index])
        shapes, unexplained = _sketch(_binned(values, edges), predicted, [_plainness(f, wording) for f in facts])
        groups, gap_groups = _grouped(values, [wording.source(fact).column for fact in facts])
        n_periods = 1 if tables[0].cutoffs is None else min(_PERIODS, len(predicted))
        means = np.array([part.mean(0) for part in np.array_split(predicted, n_periods)])
        return cls(tuple(facts), usual, edges, groups, gap_groups, shapes, unexplained, means, predicted.std(0))

    @property
    def strengths(self) -> np.ndarray:
        """How far each fact can move a prediction in the sketch."""
        return np.array(
            [np.ptp(self.shapes[k], axis=0).max() if k in self.shapes else 0.0 for k in range(len(self.facts))]
        )

    def mean_contributions(self, values: np.ndarray) -> np.ndarray:
        """Return what each fact adds to the mean of each prediction, with shape (facts, outputs). In training, none."""
        found, bins = np.zeros((len(self.facts), len(self.spread))), _binned(values, self.edges)
        for index, shape in self.shapes.items():
            found[index] = shape[bins[:, index]].mean(0)
        return found

    def contributions(self, values: np.ndarray, asked: np.ndarray) -> np.ndarray:
        """Return what each fact adds to each set's output ``asked`` in the sketch, with shape (sets, facts)."""
        found, bins = np.zeros((len(asked), len(self.facts))), _binned(values, self.edges)
        for index, shape in self.shapes.items():
            found[:, index] = shape[bins[:, index], asked]
        return found


def _usual_and_edges(fact: Fact, values: np.ndarray) -> tuple[float, np.ndarray]:
    known, edges = values[~np.isnan(values)], np.full(len(_QUANTILES), np.inf)
    if not len(known):
        return np.nan, edges
    distinct, counts = np.unique(known, return_counts=True)
    # Few values get a bin each, so that a rare one is not lost among the others.
    cuts = distinct[:-1] if len(distinct) < _BINS else np.quantile(known, _QUANTILES, method="lower")
    edges[: len(cuts)] = cuts
    if 2 * len(known) < len(values):
        return np.nan, edges
    return distinct[counts.argmax()] if fact.statistic == "category" else np.quantile(known, 0.5, method="lower"), edges


def _binned(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    bins = np.zeros(values.shape, np.int8)
    for edge in edges.T:
        bins += values > edge
    return np.where(np.isnan(values), _BINS - 1, bins)


def _plainness(fact: Fact, wording: Wording) -> float:
    """Of facts that say about the same, the sketch prefers the one that is easier to read."""
    is_derived = wording.schema.nesting is not None and fact.table > 0
    return 0.5 if is_derived or "half-life" in wording.source(fact).window else 1.0


def _sketch(bins: np.ndarray, predicted: np.ndarray, plainness: list[float]) -> tuple[dict[int, np.ndarray], float]:
    """Boost an additive model: each round takes a step on the one fact whose bins explain most of what is left."""
    from scipy.sparse import csc_array

    n_sets, n_facts = bins.shape
    left, shapes = predicted - predicted.mean(0), dict[int, np.ndarray]()
    cells = (bins + np.arange(n_facts) * _BINS).ravel()
    members = csc_array((np.ones(len(cells)), cells, np.arange(n_sets + 1) * n_facts), (n_facts * _BINS, n_sets))
    counts = members.sum(1).reshape(n_facts, _BINS, 1)
    for _ in range(_ROUNDS if n_facts else 0):
        means = (members @ left).reshape(n_facts, _BINS, -1) / (counts + 2)
        best = int(((means**2 * counts).sum((1, 2)) * plainness).argmax())
        step = _RATE * (means[best] - (means[best] * counts[best]).sum(0) / n_sets)
        shapes[best] = shapes.get(best, 0) + step
        left = left - step[bins[:, best]]
    return {index: shape.astype(np.float32) for index, shape in shapes.items()}, float(left.std())


def _standard_ranks(values: np.ndarray) -> np.ndarray:
    """Return each column's ranks with mean zero and norm one. A missing cell gets the mean."""
    ranks = np.zeros(values.shape)
    for index, cells in enumerate(values.T):
        known = ~np.isnan(cells)
        ordered = np.sort(cells[known])
        below, up_to = np.searchsorted(ordered, cells[known]), np.searchsorted(ordered, cells[known], "right")
        ranks[known, index] = below + up_to - len(ordered)
    return ranks / np.maximum(np.linalg.norm(ranks, axis=0), 1e-9)


def _grouped(values: np.ndarray, columns: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return each fact's group, by average linkage, and the group of the fact that best tells where it is missing."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(columns) < 2:
        return np.zeros(len(columns), np.int64), np.zeros(len(columns), np.int64)
    ranks = _standard_ranks(values)
    likeness = np.abs(ranks.T @ ranks) + _SAME_COLUMN * np.equal.outer(np.array(columns), np.array(columns))
    distances = np.maximum(1 - likeness, 0)[np.triu_indices(len(columns), 1)]
    groups = fcluster(linkage(distances, "average"), 1 - _ALIKE, "distance").astype(np.int64) - 1
    telling = np.abs(_standard_ranks(np.isnan(values).astype(np.float64)).T @ ranks)
    return groups, np.where(telling.max(1) > _ALIKE, groups[telling.argmax(1)], groups)
