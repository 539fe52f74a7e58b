"""`Predictor`: from tables to predictions and scores, for a fitted model and for its exported graph alike."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from setwise._audit.batch import check_batch
from setwise._audit.leaving import like_training
from setwise._audit.novelty import Novelty
from setwise._build.identity import frame_like, identity_columns, typed_like
from setwise._columns.preprocessing import MAIN, Preprocessing, chunks
from setwise._columns.view import View
from setwise._model import decisions
from setwise._model.inputs import is_table
from setwise._model.last_time import same_as_last_time
from setwise._model.summary import Evaluation
from setwise._reading.read import read_within
from setwise._schema.schema import Schema
from setwise._sets import Column, Roles, Sets
from setwise._sources.arrays import as_sets
from setwise._tasks.targets import (
    answers_of,
    checked_groups,
    checked_sample_weights,
    source_order,
    target_names,
    without_strays,
)
from setwise._tasks.task import Task
from setwise.errors import InputError

# Something more to compute from a chunk's view and predictions.
ExtraOutput = Callable[[View, np.ndarray], np.ndarray]


class Predictor:
    """A subclass has these attributes, and says in `_predicted` how a chunk of sets is computed."""

    schema: Schema
    _task: Task
    _preprocessing: Preprocessing
    _constant: np.ndarray
    _class_factors: np.ndarray

    @property
    def roles(self) -> Roles:
        """The parts that the training table's columns played."""
        return self._preprocessing.main.roles

    @property
    def task(self) -> str:
        """The task's name, such as ``classification``."""
        return self._task.name

    @property
    def columns(self) -> tuple[Column, ...]:
        """The feature columns. A category's code is its place in the column's ``categories``."""
        return self._preprocessing.main.columns

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of the probabilities. Empty in regression."""
        return np.array(self._task.labels)

    @property
    def tables(self) -> dict[str, Any]:
        """The further tables by name, each with its ``columns`` and ``roles``."""
        return {name: table for name, table in self._preprocessing.tables.items() if name != MAIN}

    def predict(self, sets: Any, *, threshold: float | None = None, device: str = "cpu", **reading: Any) -> np.ndarray:
        """Return a label a set, a number a set, or shape (n_sets, n_targets) for several targets.

        With ``threshold``, the positive class, or each label, is predicted where it has at least that probability.
        """
        decisions.check_threshold(self._task, threshold)
        predicted = self._ordered(self._batch(sets, reading), device)
        return self._task.decode(decisions.decided(self._task, predicted, self._class_factors, threshold))

    def predict_proba(self, sets: Any, *, device: str = "cpu", **reading: Any) -> np.ndarray:
        """Return probabilities of shape (n_sets, n_classes), or (n_sets, n_labels) for a multilabel model."""
        if not self._task.labels:
            raise InputError(f"A {self.task} model has no probabilities. Call predict.")
        return self._ordered(self._batch(sets, reading), device)

    def predict_table(
        self,
        sets: Any,
        *,
        interval: float | None = None,
        threshold: float | None = None,
        embeddings: bool = False,
        reasons: int = 0,
        at: Sequence[float] = (),
        device: str = "cpu",
        **reading: Any,
    ) -> dict[str, np.ndarray]:
        """Return the columns that ``setwise predict`` writes: the ids, the predictions and any probabilities.

        ``interval``, such as 0.9, adds a regression's ``lower`` and ``upper``, which hold the target about that often.
        ``embeddings`` adds `transform` as ``embedding_0``, ... ``threshold`` is as for `predict`.
        ``reasons`` adds ``reason_1``, ...: what moved each prediction most, with its usual value and its effect.
        ``at``, such as ``[30, 90]``, adds a survival model's ``survival_30`` and ``survival_90``.
        """
        decisions.check_threshold(task := self._task, threshold)
        decisions.check_reasons(reasons)
        more = self._beside(interval, embeddings)
        sets = self._batch(sets, reading)
        order: Any = source_order(sets) if self.roles.per_element else slice(None)
        predicted, *others = (each[order] for each in self._computed(sets, device, *more.values()))
        found, names = dict(zip(more, others, strict=True)), self.roles.target
        table = task.columns(predicted, decisions.decided(task, predicted, self._class_factors, threshold), names)
        if task.name == "classification" and self.schema is not None:
            table["prediction"] = typed_like(table["prediction"], self.schema.label_type)
        table |= task.columns_at(predicted, self._class_factors, at) if np.size(at) else {}
        table |= decisions.interval_columns(task, predicted, found["half"], names) if "half" in found else {}
        if reasons:
            sentences = self._reasons(sets, predicted, reasons)
            table |= {f"reason_{k + 1}": column for k, column in enumerate(sentences.T)}
        table |= {f"embedding_{k}": column for k, column in enumerate(found["vectors"].T)} if embeddings else {}
        if not self.roles.per_element:
            return identity_columns(sets, table) | table
        table = {"row": order if sets.row_numbers is None else np.asarray(sets.row_numbers)[order]} | table
        return {name: column[sets.set_index[order]] for name, column in identity_columns(sets, table).items()} | table

    def predict_frame(
        self,
        sets: Any,
        *,
        interval: float | None = None,
        threshold: float | None = None,
        embeddings: bool = False,
        reasons: int = 0,
        at: Sequence[float] = (),
        device: str = "cpu",
        **reading: Any,
    ) -> Any:
        """Return `predict_table` as a pandas frame, given one, and else as a Polars frame.

        The ids have the types that they have in the given frame, so the result merges back.
        """
        read = self._batch(sets, reading)
        asked: dict[str, Any] = {"interval": interval, "threshold": threshold, "embeddings": embeddings}
        table = self.predict_table(read, **asked, reasons=reasons, at=at, device=device, force=True)
        return frame_like(sets, read, table, targets=reading.get("targets"))

    def evaluate(
        self,
        sets: Any,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        device: str = "cpu",
        **reading: Any,
    ) -> Evaluation:
        """Score the model, and the training sets' best constant, against ``y`` or else the sets' own target.

        A question's model is also held against ``last time``: each entity's last known outcome.
        """
        from setwise._training.setup import truth_of  # Predicting needs nothing of training, nor its Numba.

        sets, task = self._labelled(sets, reading, y), self._task
        given, known = answers_of(sets, y, self.roles.target)
        target = task.encode(task.gathered(given, self.roles.target or target_names(sets, y)), lenient=True)
        truth = truth_of(
            sets, task, target, known, checked_sample_weights(sample_weight, sets), checked_groups(None, sets)
        )
        predicted = self._expected(sets, device)[slice(None) if known is None else known]
        both, draws = {"model": predicted}, truth.draws()
        if self._constant.size:
            both["constant"] = np.tile(self._constant, (len(target), 1))
            if self.roles.extensive:
                views = (self._preprocessing.view(sets[chunk]) for chunk in chunks(sets))
                both["constant"] = np.vstack([view.at_given_size(self._constant) for view in views])
            if (last := same_as_last_time(self.schema, task, sets, self._constant)) is not None:
                both["last time"] = last
        factors = dict.fromkeys(both, task.constant_factors(self._class_factors)) | {"model": self._class_factors}
        scores = {name: truth.scores(each, task.decide(each, factors[name]), draws) for name, each in both.items()}
        return Evaluation(task.name, task.metric, len(sets), scores, task.positive_class)

    def _batch(self, given: Any, reading: dict[str, Any]) -> Sets:
        """Return the sets to predict for, having refused a broken batch unless ``reading`` has ``force``."""
        sets = self._as_sets(given, reading)
        # A database's own tables were checked as they were read.
        if not reading.get("force") and self.schema.entity == MAIN:
            self._preprocessing.view(sets[:0])  # It names a table, a column or the cutoffs, if they are missing.
            check_batch(self._preprocessing, sets)
        return sets

    def _labelled(self, given: Any, reading: dict[str, Any], y: Any) -> Sets:
        """Return the sets to score: with their own target, or else those that ``y`` is for."""
        own = {"target": self.roles.target or None} if y is None else {"labelled": True}
        return without_strays(self._as_sets(given, reading, **own), y)

    def _as_sets(self, given: Any, reading: dict[str, Any], **defaults: Any) -> Sets:
        no_records = isinstance(given, list) and not given and bool(reading)
        if (is_table(given) or no_records) and (self.roles.set or "set" in reading):
            return read_within(None, 1, given, like=self, **defaults | reading)
        if unused := [name for name in reading if name != "force"]:
            raise InputError(
                f"{', '.join(unused)} applies to reading a table, and these are sets already. Leave it out."
            )
        sets = like_training(as_sets(given), self)
        return sets._with(roles=replace(sets.roles, per_element=self.roles.per_element))

    def _ordered(self, sets: Sets, device: str) -> np.ndarray:
        predicted = self._expected(sets, device)
        return predicted[source_order(sets)] if self.roles.per_element else predicted

    def _expected(self, sets: Sets, device: str) -> np.ndarray:
        """Return the probabilities, or the targets, with shape (n_sets, outputs)."""
        return self._computed(sets, device)[0]

    def _computed(self, sets: Sets, device: str, *more: ExtraOutput) -> list[np.ndarray]:
        """Return `_expected`, and then what ``more`` makes of each chunk's view and predictions."""
        self._check_device(device)
        novelty, results = Novelty(self._preprocessing), []
        for chunk in self._chunks(sets):
            view = self._preprocessing.view(part := sets[chunk])
            novelty.add(part, view)
            results.append([predicted := self._predicted(part, view), *(f(view, predicted) for f in more)])
        novelty.warn()
        return [np.concatenate(each) for each in zip(*results, strict=True)]

    def _chunks(self, sets: Sets) -> Iterable[np.ndarray]:
        return chunks(sets)

    def _check_device(self, device: str) -> None:
        """Refuse a device that cannot be used. Predictions are computed on the CPU in any case."""
        raise NotImplementedError

    def _predicted(self, sets: Sets, view: View) -> np.ndarray:
        raise NotImplementedError

    def _reasons(self, sets: Sets, predicted: np.ndarray, count: int) -> np.ndarray:
        """Return so many sentences for each set."""
        raise InputError("An exported graph gives no reasons. Use the model file that it was exported from.")

    def _beside(self, interval: float | None, embeddings: bool) -> dict[str, ExtraOutput]:
        """Return how to compute the ``half`` widths of intervals, and the ``vectors``, if they are asked for."""
        raise NotImplementedError
