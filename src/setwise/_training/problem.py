"""A `Problem`: sets and targets that are ready to learn from, and its splits."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from setwise._columns.preprocessing import Preprocessing
from setwise._columns.view import View
from setwise._schema.findings import Finding
from setwise._sets import rows_of
from setwise._tasks.task import Task, WeightedTargets
from setwise._training.folds import Folds, assign_folds
from setwise._training.source import Source
from setwise._training.timeline import Timeline
from setwise.errors import FitError

Function = Callable[[View], np.ndarray]


@dataclass(frozen=True, eq=False)
class Labelled:
    """Sets to learn from or to score on. A *unit* is what has a target: a set, or else a labelled row.

    Attributes:
        truth: One entry for each unit.
        loss_weights: Sample weights times class weights, with mean one.
        known, unit_offsets: If units are rows, a mask of them, and where each set's units start.
    """

    source: Source
    truth: WeightedTargets
    loss_weights: np.ndarray
    known: np.ndarray | None = None
    unit_offsets: np.ndarray | None = None

    def units(self, chosen: np.ndarray) -> np.ndarray:
        """Return the units of some sets."""
        return chosen if self.unit_offsets is None else rows_of(self.unit_offsets, chosen)[0]

    def labelled(self, chosen: np.ndarray) -> Any:
        """Return an index that picks those units from what a member gives for the sets."""
        return slice(None) if self.known is None else self.known[rows_of(self.source.sets.offsets, chosen)[0]]

    def owners(self, chosen: np.ndarray) -> np.ndarray:
        """Return, for each of those units, its set's place in ``chosen``."""
        counts = 1 if self.unit_offsets is None else self.unit_offsets[chosen + 1] - self.unit_offsets[chosen]
        return np.repeat(np.arange(len(chosen)), counts)

    def rows(self, function: Function, chosen: np.ndarray) -> np.ndarray:
        return self.source.stacked(function, chosen)[self.labelled(chosen)]


@dataclass(frozen=True, eq=False)
class Problem:
    """Training sets, any validation sets, and the bounded ``sample`` that all learners but networks are fitted on.

    Attributes:
        by_set: A `WeightedTargets` with one entry a set, by whose groups and strata folds are dealt.
        timeline: If validation runs forward in time, each set's place in time.
        findings: What the audit found that a user should know.
        given_groups: Each set's group as the user gave it, before those of equal sets were joined.
        stored_folds: The folds of a checkpoint that is being resumed.
    """

    training: Labelled
    validation: Labelled | None
    sample: np.ndarray
    by_set: WeightedTargets
    timeline: Timeline | None
    findings: tuple[Finding, ...]
    seed: int
    given_groups: np.ndarray
    stored_folds: Folds | None = None

    @property
    def task(self) -> Task:
        return self.training.truth.task

    @property
    def preprocessing(self) -> Preprocessing:
        return self.training.source.preprocessing

    @property
    def per_element(self) -> bool:
        return self.training.known is not None

    def sampled_units(self, n_train: float) -> float:
        """Return about how many units a learner gets from the sample, out of ``n_train`` training sets."""
        return len(self.training.units(self.sample)) * n_train / len(self.training.source.sets)

    def n_scored_rows(self, n_train: float) -> float:
        """Return about how many rows of the main table a fold is scored on."""
        sizes = self.training.source.sizes
        return float(self.validation.source.sizes.sum() if self.validation else (len(sizes) - n_train) * sizes.mean())

    def under(self, preprocessing: Any, folds: Folds | None, sample: Any) -> "Problem":
        """Return the problem with the preprocessing, folds and sample that a checkpoint's members were fitted under."""
        training, validation = (
            part and replace(part, source=Source(part.source.sets, preprocessing))
            for part in (self.training, self.validation)
        )
        return replace(self, training=training, validation=validation, stored_folds=folds, sample=sample)  # type: ignore[arg-type]

    def on_sample(self, key: Any, function: Function) -> np.ndarray:
        """Return the rows that ``function`` gives for the sample's units, computed once under ``key``."""
        return self.training.source.cached(key, lambda: self.training.rows(function, self.sample))

    def folds(self, n_folds: int) -> Folds | None:
        """Return the folds or periods, or None if there are validation sets."""
        if self.stored_folds or self.validation:
            return self.stored_folds
        return self.timeline.folds(n_folds) if self.timeline else Folds(assign_folds(self.by_set, n_folds, self.seed))

    def splits(self, n_folds: int) -> Iterator["Split"]:
        """Hold out each fold or period in turn, or else train on everything and score on the validation sets."""
        folds = self.folds(n_folds)
        if folds and folds.trained_before is not None:  # There may be fewer periods than were asked for.
            n_folds = min(n_folds, folds.n_forward)
        for fold in range(n_folds):
            if folds:
                yield Split(self, folds.train(fold), self.training, folds.held_out(fold), self._seed(fold))
            elif self.validation:
                everything, held_out = (np.arange(len(part.source.sets)) for part in (self.training, self.validation))
                yield Split(self, everything, self.validation, held_out, self._seed(fold))

    def _seed(self, fold: int) -> int:
        return int(np.random.default_rng([self.seed, 2, fold]).integers(2**31))


@dataclass(frozen=True, eq=False)
class Split:
    """One fold: the training sets to learn from, and the sets of ``scored`` to predict."""

    problem: Problem
    train: np.ndarray
    scored: Labelled
    held_out: np.ndarray
    seed: int

    def sampled(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the places of the training units among those of the sample, their targets, and their weights."""
        data, sample = self.problem.training, self.problem.sample
        inside = np.isin(sample, self.train)[data.owners(sample)]
        if not inside.any():
            raise FitError("A fold has nothing to train on. Add labelled sets, or give --validation.")
        units = data.units(sample)[inside]
        weights = data.loss_weights[units] + 1e-12
        return np.flatnonzero(inside), data.truth.y[units], weights / weights.mean()

    def training_rows(self, key: Any, function: Function) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return what ``function`` gives for the training units within the sample, their targets and their weights."""
        places, y, weights = self.sampled()
        return self.problem.on_sample(key, function)[places], y, weights

    @property
    def held_out_in_sample(self) -> np.ndarray | None:
        """The places of the held-out units among those of the sample, if that holds every set."""
        whole = self.scored is self.problem.training and len(self.problem.sample) == len(self.scored.source.sets)
        return self.scored.units(self.held_out) if whole else None

    def held_out_rows(self, key: Any, function: Function) -> np.ndarray:
        if (places := self.held_out_in_sample) is not None:
            return self.problem.on_sample(key, function)[places]
        return self.scored.rows(function, self.held_out)

    def has_peaked(self, outputs: list[np.ndarray]) -> bool:
        """Return whether the best of these stages' held-out outputs lies three stages back, or two and clearly so.

        A learner may stop then. That does not choose the stage: other folds do, so scores stay honest.
        """
        task, units = self.problem.task, self.scored.units(self.held_out)
        y, weights, temperatures = self.scored.truth.y[units], self.scored.loss_weights[units], task.temperatures[::2]
        losses = [
            min((task.losses(task.link(out / t), y) for t in temperatures), key=weights.dot) * weights
            for out in outputs
        ]
        place = int(np.argmin([each.sum() for each in losses]))
        best = losses[place]
        rise = losses[-1] - best
        clear = rise.mean() > rise.std() / len(best) ** 0.5
        return place < len(losses) - (2 if clear else 3)
