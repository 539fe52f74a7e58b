"""LightGBM, a round at a time, with its trees read into a `Trees` member."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from setwise._learners.forests import Cuts, Forest, Trees
from setwise._learners.starts import Start
from setwise._tasks.losses import Objective
from setwise._tasks.task import Task
from setwise.errors import FitError

_FIELDS = re.compile(r"\n(num_leaves|split_feature|threshold|decision_type|left_child|right_child|leaf_value)=(.*)")
_BINNING = {"max_bin": 63, "bin_construct_sample_cnt": 20_000, "min_data_in_bin": 1, "feature_pre_filter": False}
# Sparse storage is sized for the whole table's share of zeros, and overflows on a subset of denser rows.
_BINNING |= {"is_enable_sparse": False}
# With these, the trees are the same on any number of threads.
_REPEATABLE = {"deterministic": True, "force_col_wise": True, "data_random_seed": 0, "verbose": -1}


class Bins:
    """Some ``columns`` of the statistics, binned once for all folds and models. No target is looked at."""

    def __init__(self, statistics: np.ndarray, columns: np.ndarray, threads: int) -> None:
        x = statistics if len(columns) == statistics.shape[1] else statistics[:, columns]
        self.columns, self.threads = columns, threads
        self._options = _BINNING | _REPEATABLE | {"num_threads": threads}
        self._whole = _lightgbm().Dataset(x, params=self._options).construct()
        self.any_varies = any(self._whole.feature_num_bin(k) > 0 for k in range(len(columns)))

    def model(self, rows: np.ndarray, weights: np.ndarray, objective: Objective, options: dict[str, Any]) -> Any:
        """Return a LightGBM model without trees, which will learn from these rows."""
        data = self._whole.subset(rows.tolist()).construct()
        data.set_label(objective.label).set_weight(weights).set_init_score(objective.start)
        return _lightgbm().Booster({"lambda_l2": 1} | self._options | options | objective.options, data)


@dataclass(frozen=True, eq=False)
class Table:
    """Training statistics, their ``rows`` among the ``bins``, targets, weights, and LightGBM's ``options``.

    ``held_out`` holds the statistics that each stage is scored on.
    """

    x: np.ndarray
    bins: Bins
    rows: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    options: dict[str, Any]
    held_out: np.ndarray


class Boosting:
    """The LightGBM models that the loss names, or else one that follows its gradient. They take rounds together."""

    def __init__(self, task: Task, table: Table, start: Start | None = None) -> None:
        y = table.y
        self._loss, self._table, self._start = task.loss, table, start
        self._cuts = Cuts(table.x, table.bins.threads)
        self._bias = task.loss.offset(task.constant(y, table.weights))
        self._unit = np.broadcast_to(task.loss.unit(y), task.n_outputs)
        # LightGBM holds targets in single precision.
        self._y, origin = task.loss.standardised(y, self._bias, self._unit)
        objectives = task.loss.objectives(self._y, origin)
        self._custom = None if objectives else self._derivatives
        if not objectives and table.bins.any_varies:  # LightGBM refuses columns that are all constant.
            custom = {"objective": "none", "num_class": task.n_outputs}
            first_scores = np.tile(origin, (len(y), 1))
            objectives = [Objective(custom, list(range(task.n_outputs)), np.zeros(len(y)), first_scores)]
        if start is not None:
            lead = (start(table.x) - self._bias) / self._unit
            lead = lead - lead[:, :1] if task.loss.is_relative else lead
            objectives = [
                replace(each, start=each.start + lead[:, each.outputs].reshape(each.start.shape)) for each in objectives
            ]
            self._bias = np.zeros_like(self._bias)
        self._models = [
            (each.outputs, table.bins.model(table.rows, table.weights, each, table.options)) for each in objectives
        ]
        self._done = [0] * len(objectives)
        self._grown: list[Forest] = []
        self._held_out = Trees((), self._bias, start=start).apply(table.held_out)

    def step(self) -> None:
        for _, model in self._models:
            model.update(fobj=self._custom)

    def stage(self) -> tuple[Trees, np.ndarray]:
        """Return all trees so far, and their held-out outputs."""
        for forest in self._new_trees():
            features = self._table.bins.columns[forest.feature].astype(np.int32)
            self._grown.append(self._cuts.apply(replace(forest, feature=features)))
            self._grown[-1].add_to(self._held_out, self._table.held_out)
        forests = (Forest.joined(self._grown),) if self._grown else ()
        outputs = np.exp(self._held_out) if self._loss.logarithmic else self._held_out.copy()
        return Trees(forests, self._bias, self._loss.logarithmic, self._start), outputs

    def _derivatives(self, scores: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
        fitted = scores.reshape(len(self._y), -1)
        slopes = self._loss.slopes(fitted, self._y) * self._table.weights[:, None]
        curvatures = self._loss.curvatures(fitted, self._y) * self._table.weights[:, None]
        return slopes.reshape(scores.shape), curvatures.reshape(scores.shape)

    def _new_trees(self) -> list[Forest]:
        """Return the trees that have been grown since the last call."""
        found = []
        for index, (columns, model) in enumerate(self._models):
            if model.current_iteration() > self._done[index]:
                text = model.model_to_string(start_iteration=self._done[index])
                found.append(read_trees(text, columns, self._unit))
                self._done[index] = model.current_iteration()
        return [Forest.joined(found)] if found else []


def read_trees(text: str, columns: Sequence[int], units: np.ndarray) -> Forest:
    """Return the trees of LightGBM's text format, which add to these ``columns`` in turn, each in its unit."""
    lines: dict[str, list[str]] = {}
    for name, cells in _FIELDS.findall(text):
        lines.setdefault(name, []).append(cells)
    field = {name: np.array(" ".join(each).split(), np.float64) for name, each in lines.items()}
    n_leaves = field["num_leaves"].astype(np.int64)
    n_nodes, owners = n_leaves - 1, np.resize(columns, len(n_leaves)).astype(np.int32)
    nodes_before, leaves_before = np.cumsum(n_nodes) - n_nodes, np.cumsum(n_leaves) - n_leaves
    children = np.column_stack([field["left_child"], field["right_child"]])
    children += np.where(children < 0, -leaves_before.repeat(n_nodes)[:, None], nodes_before.repeat(n_nodes)[:, None])
    # Bit 1 sends missing values left. Bit 3 says that training had some; if not, they count as zero.
    kind = field["decision_type"].astype(np.int64)
    return Forest(
        roots=np.where(n_nodes > 0, nodes_before, ~leaves_before).astype(np.int32),
        columns=owners,
        feature=field["split_feature"].astype(np.int32),
        threshold=field["threshold"],
        missing_right=np.where(kind & 8, kind & 2 == 0, field["threshold"] < 0),
        children=children.astype(np.int32),
        leaves=(field["leaf_value"] * units[owners].repeat(n_leaves))[:, None].astype(np.float32),
    )


def _lightgbm() -> Any:
    try:
        import lightgbm
    except OSError as error:
        raise FitError(
            f"LightGBM cannot be loaded ({error}). It needs the OpenMP runtime: install libgomp1 on Debian and "
            "Ubuntu, libgomp on Fedora and Alpine, or libomp with Homebrew. Or pass --model forest."
        ) from error
    return lightgbm
