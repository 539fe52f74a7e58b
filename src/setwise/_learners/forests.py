"""Decision trees as arrays: how they are stored, evaluated and exported, whatever library grew them."""

from dataclasses import dataclass, replace

import numpy as np

from setwise._arrays import Array, take
from setwise._arrays.operations import is_traced
from setwise._columns.view import View
from setwise._jit import is_worth_compiling, map_threads
from setwise._learners.learner import Member
from setwise._learners.starts import Start
from setwise._records import record

# Where a threshold stands between two values of the training sets. Not at a half: that is where the next price lies.
_BETWEEN = 2 * 5**0.5 - 4
# Values that differ by less than this share of their size may differ by rounding alone.
_LEAST_GAP = 2.0**-18


@record("forest", "roots columns feature threshold missing_right children leaves")
@dataclass(frozen=True, eq=False)
class Forest:
    """Decision trees whose leaves add up.

    Attributes:
        roots: Each tree's first node. A node number below zero, ~k, means leaf k.
        columns: For each tree, the first output that its leaves add to.
        feature, threshold: A node sends a set to ``children[node, 0]`` if its statistic is at most the threshold.
        missing_right: Whether an undefined statistic goes to ``children[node, 1]``.
        leaves: float32 of shape (leaves, outputs of one tree).
    """

    roots: np.ndarray
    columns: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_right: np.ndarray
    children: np.ndarray
    leaves: np.ndarray

    def __post_init__(self) -> None:
        nodes = np.arange(len(self.feature))[:, None]
        if not ((self.children < 0) | (self.children > nodes)).all():
            raise ValueError("a tree has a cycle")

    @classmethod
    def joined(cls, forests: list["Forest"]) -> "Forest":
        nodes, leaves = (np.cumsum([0, *(len(getattr(f, name)) for f in forests)]) for name in ("feature", "leaves"))
        moved = [
            {**vars(forest), "roots": _moved(forest.roots, node, leaf), "children": _moved(forest.children, node, leaf)}
            for forest, node, leaf in zip(forests, nodes, leaves, strict=False)
        ]
        return cls(**{name: np.concatenate([each[name] for each in moved]) for name in moved[0]})

    def add_to(self, out: np.ndarray, statistics: np.ndarray) -> None:
        """Add the leaves that each set reaches, tree by tree."""
        if is_worth_compiling(20 * len(statistics) * len(self.roots) + out.size * len(self.roots)):
            from setwise._arrays.kernels import descend

            descend(np.ascontiguousarray(statistics), *vars(self).values(), out)
            return
        sets, trees = np.divmod(np.arange(len(statistics) * len(self.roots)), len(self.roots))
        nodes = self.roots[trees]
        while len(walking := np.flatnonzero(nodes >= 0)):
            node = nodes[walking]
            value = statistics[sets[walking], self.feature[node]]
            right = np.where(np.isnan(value), self.missing_right[node], value > self.threshold[node])
            nodes[walking] = self.children[node, right.astype(np.int64)]
        outputs = self.columns[trees, None] + np.arange(self.leaves.shape[1])
        np.add.at(out, (sets[:, None], outputs), self.leaves[~nodes].astype(np.float64))

    def export(self, statistics: Array, n_outputs: int) -> Array:
        """Walk all trees at once, a level at a time. Leaves follow the inner nodes, and lead back to themselves."""
        inner, n_leaves = len(self.feature), len(self.leaves)
        level, links = (np.where(numbers < 0, ~numbers + inner, numbers) for numbers in (self.roots, self.children))
        links = np.concatenate([links, np.repeat(np.arange(inner, inner + n_leaves, dtype=np.int32), 2).reshape(-1, 2)])
        feature, threshold, missing_right, following = (
            statistics.like(part, part.dtype)
            for part in (
                np.pad(self.feature, (0, n_leaves)),
                np.pad(self.threshold, (0, n_leaves)),
                np.pad(self.missing_right, (0, n_leaves)).astype(np.int32),
                links.ravel().astype(np.int32),
            )
        )
        node = np.isnan(statistics[:, [0]]).astype(np.int32) * 0 + level.astype(np.int32)
        while len(level := level[level < inner]):
            value = statistics.op("GatherElements", feature[node], axis=1, example=threshold[node].example)
            right = np.where(np.isnan(value), missing_right[node], value > threshold[node])
            node, level = following[node * 2 + right], links[level].ravel()
        leaves = take(self.leaves, node - inner).astype(np.float64)
        if self.leaves.shape[1] == n_outputs:
            return np.sum(leaves, axis=1)
        return leaves.reshape(-1, len(self.columns)) @ np.eye(n_outputs)[self.columns]


class Cuts:
    """Moves thresholds into the gaps between the training sets' values, where no rounding can carry one across."""

    def __init__(self, statistics: np.ndarray, threads: int = 1) -> None:
        self._statistics, self._threads = statistics, threads
        self._gaps: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def apply(self, forest: Forest) -> Forest:
        placed, order = np.empty(len(forest.threshold), np.float32), np.argsort(forest.feature, kind="stable")
        features, starts = np.unique(forest.feature[order], return_index=True)
        gaps = map_threads(self._of, features.tolist(), self._threads)
        for (above, cuts), nodes in zip(gaps, np.split(order, starts[1:]), strict=False):
            placed[nodes] = cuts[np.searchsorted(above, forest.threshold[nodes], side="right")]
        return replace(forest, threshold=placed)

    def _of(self, feature: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the value just above each gap, and each gap's cut. Past the last, only missing values go right."""
        if feature not in self._gaps:
            values = np.unique(self._statistics[:, feature]).astype(np.float64)
            low, high = values[:-1], values[1:]
            wide = high - low > _LEAST_GAP * np.maximum(np.abs(low), 1)
            self._gaps[feature] = high[wide], np.append((low + _BETWEEN * (high - low))[wide], np.inf)
        return self._gaps[feature]


@record("trees", "forests bias logarithmic start")
@dataclass(frozen=True, eq=False)
class Trees(Member):
    """The sum of some forests, a bias and any ``start``, or its exponential if they are ``logarithmic``."""

    forests: tuple[Forest, ...]
    bias: np.ndarray
    logarithmic: bool = False
    start: Start | None = None

    def outputs(self, view: View) -> Array:
        return self.apply(view.statistics)

    def apply(self, statistics: Array) -> Array:
        out = np.isnan(statistics[:, [0]]) * 0.0 + self.bias
        if self.start is not None:
            out = out + self.start(statistics)
        for forest in self.forests:
            if is_traced(statistics):
                out = out + forest.export(statistics, len(self.bias))
            else:
                forest.add_to(out, statistics)
        return np.exp(out) if self.logarithmic else out


def _moved(numbers: np.ndarray, nodes_before: int, leaves_before: int) -> np.ndarray:
    return np.where(numbers < 0, numbers - leaves_before, numbers + nodes_before).astype(np.int32)
