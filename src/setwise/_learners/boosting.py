"""LightGBM, a round at a time, with its trees read into a `Trees` member."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from setwise._learners.forests import Cuts, Forest, Trees
from setwise._learners.starts import Start
from setwise._tasks.losses import Objective
from setwise._tasks.task import Task
from setwise.errors import FitError

_FIELDS = re.compile(r"^(split_feature|threshold|decision_type|left_child|right_child|leaf_value)=(.*)$", re.MULTILINE)
_OPTIONS = {"max_bin": 63, "bin_construct_sample_cnt": 20_000, "lambda_l2": 1, "min_data_in_bin": 1, "verbose": -1}
# With these, the trees are the same on any number of threads.
_REPEATABLE = {"deterministic": True, "force_col_wise": True}


@dataclass(frozen=True, eq=False)
class Table:
    """Statistics, the ``columns`` of them that trees may use, targets, weights, and LightGBM's ``options``."""

    x: np.ndarray
    columns: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    options: dict[str, Any]


class Boosting:
    """The LightGBM models that the loss names, or else one that follows its gradient. They take rounds together."""

    def __init__(self, task: Task, table: Table, start: Start | None = None) -> None:
        lightgbm, y = _lightgbm(), table.y
        x = table.x if len(table.columns) == table.x.shape[1] else table.x[:, table.columns]
        self._loss, self._table, self._start, self._cuts = task.loss, table, start, Cuts(table.x)
        self._bias = task.loss.offset(task.constant(y, table.weights))
        self._unit = np.broadcast_to(task.loss.unit(y), task.n_outputs)
        # LightGBM holds targets in single precision.
        self._y, origin = task.loss.standardised(y, self._bias, self._unit)
        objectives = task.loss.objectives(self._y, origin)
        self._custom = None if objectives else self._derivatives
        if not objectives and len(np.unique(np.nan_to_num(x), axis=0)) > 1:  # It refuses columns that are all constant.
            custom = {"objective": "none", "num_class": task.n_outputs, "feature_pre_filter": False}
            first_scores = np.tile(origin, (len(y), 1))
            objectives = [Objective(custom, list(range(task.n_outputs)), np.zeros(len(y)), first_scores)]
        if start is not None:
            lead = (start(table.x) - self._bias) / self._unit
            lead = lead - lead[:, :1] if task.loss.is_relative else lead
            objectives = [
                replace(each, start=each.start + lead[:, each.outputs].reshape(each.start.shape)) for each in objectives
            ]
            self._bias = np.zeros_like(self._bias)
        self._models = []
        for each in objectives:
            options = _OPTIONS | table.options | _REPEATABLE | each.options
            data = lightgbm.Dataset(x, each.label, weight=table.weights, init_score=each.start, params=options)
            self._models.append((each.outputs, lightgbm.Booster(options, data)))
        self._done = [0] * len(objectives)
        self._grown: list[Forest] = []

    def step(self) -> None:
        for _, model in self._models:
            model.update(fobj=self._custom)

    def member(self) -> Trees:
        """Return all trees so far."""
        for forest in self._new_trees():
            features = self._table.columns[forest.feature].astype(np.int32)
            self._grown.append(self._cuts.apply(replace(forest, feature=features)))
        forests = (Forest.joined(self._grown),) if self._grown else ()
        return Trees(forests, self._bias, self._loss.logarithmic, self._start)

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
                texts = model.model_to_string(start_iteration=self._done[index]).split("\nTree=")[1:]
                owners = columns * (len(texts) // len(columns))
                found += [read_tree(text, k, self._unit[k]) for text, k in zip(texts, owners, strict=True)]
                self._done[index] = model.current_iteration()
        return [Forest.joined(found)] if found else []


def read_tree(text: str, column: int, unit: float) -> Forest:
    """Return one tree of LightGBM's text format."""
    field = {name: np.array(cells.split(), np.float64) for name, cells in _FIELDS.findall(text)}
    # Bit 1 sends missing values left. Bit 3 says that training had some; if not, they count as zero.
    kind = field["decision_type"].astype(np.int64)
    return Forest(
        roots=np.array([0 if len(kind) else -1], np.int32),
        columns=np.array([column], np.int32),
        feature=field["split_feature"].astype(np.int32),
        threshold=field["threshold"],
        missing_right=np.where(kind & 8, kind & 2 == 0, field["threshold"] < 0),
        children=np.column_stack([field["left_child"], field["right_child"]]).astype(np.int32),
        leaves=(field["leaf_value"][:, None] * unit).astype(np.float32),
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
