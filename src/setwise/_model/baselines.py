"""Members that see only summary statistics: a linear map, and trees stored as arrays."""

from dataclasses import dataclass

import numpy as np

from setwise._jit import kernel
from setwise._model.features import Prepared, SummaryScales


@dataclass(frozen=True)
class Linear:
    """``standardised summary @ weight + bias``. With a weight of zeros it is the constant."""

    weight: np.ndarray
    bias: np.ndarray

    def outputs(self, sets: Prepared, scales: SummaryScales, device: object = None) -> np.ndarray:
        return scales.standard(sets.summary) @ self.weight + self.bias


@dataclass(frozen=True)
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


@dataclass(frozen=True)
class Trees:
    """The sum of some forests and a bias."""

    forests: tuple[Forest, ...]
    bias: np.ndarray

    def outputs(self, sets: Prepared, scales: SummaryScales, device: object = None) -> np.ndarray:
        out = np.tile(self.bias, (len(sets), 1))
        for forest in self.forests:
            _descend(sets.summary, *vars(forest).values(), out)
        return out


@kernel(boundscheck=True)
def _descend(
    summary: np.ndarray,
    roots: np.ndarray,
    columns: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    missing_right: np.ndarray,
    children: np.ndarray,
    leaves: np.ndarray,
    out: np.ndarray,
) -> None:
    for tree in range(len(roots)):
        for s in range(len(summary)):
            node = roots[tree]
            while node >= 0:
                value = summary[s, feature[node]]
                node = children[node, int(missing_right[node] if np.isnan(value) else value > threshold[node])]
            for k in range(leaves.shape[1]):
                out[s, columns[tree] + k] += leaves[~node, k]
