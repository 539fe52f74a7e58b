"""A `Problem`: sets and targets that are ready to learn from, and its splits."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from setwise._columns.preprocessing import Preprocessing
from setwise._columns.view import View
from setwise._jit import cached_property
from setwise._schema.findings import Finding
from setwise._sets import rows_of
from setwise._tasks.task import Task, WeightedTargets
from setwise._training.folds import Folds, assign_folds
from setwise._training.source import Source
from setwise._training.timeline import Timeline
from setwise.errors import FitError

Function = Callable[[View], np.ndarray]

# A fold is scored on at most so many sets, or on as many as hold this many of the rarest class.
MOST_SCORED, _ENOUGH_OF_A_CLASS = 15_000, 300
# If so many of a fold's sets have their statistics made anyway, only those are scored.
_ENOUGH_SCORED = 2000
_NOTHING_TO_TRAIN_ON = "A fold has nothing to train on. Add labelled sets, or give --validation."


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

    def statistics(self, chosen: np.ndarray) -> np.ndarray:
        return self.source.statistics(chosen)[self.labelled(chosen)]


@dataclass(frozen=True, eq=False)
class Problem:
    """Training sets, any validation sets, and the bounded ``sample`` on which all learners but networks are tried.

    Attributes:
        by_set: A `WeightedTargets` with one entry a set, by whose groups and strata folds are dealt.
        timeline: If validation runs forward in time, each set's place in time.
        findings: What the audit found that a user should know.
        given_groups: Each set's group as the user gave it, before those of equal sets were joined.
        stored_folds: The folds of a checkpoint that is being resumed.
        beyond_sample: Further sets, from which the chosen learners on statistics learn in the end.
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
    beyond_sample: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    @property
    def task(self) -> Task:
        return self.training.truth.task

    @property
    def preprocessing(self) -> Preprocessing:
        return self.training.source.preprocessing

    @property
    def per_element(self) -> bool:
        return self.training.known is not None

    @cached_property
    def summarised(self) -> np.ndarray:
        """The sets whose statistics are made, once for all learners and folds."""
        if not len(self.beyond_sample):
            return self.sample
        return np.flatnonzero(np.bincount(np.concatenate([self.sample, self.beyond_sample])))

    @property
    def has_refits(self) -> bool:
        """Whether some sets are so late, or so many, that only a last fit on everything learns from them."""
        return self.timeline is not None or len(self.beyond_sample) > 0

    def statistics(self, chosen: np.ndarray) -> np.ndarray:
        """Return the statistics of the units of some `summarised` sets, given in order. Nobody may write to them."""
        if len(self.beyond_sample) and len(chosen) <= len(self.sample) and np.isin(chosen, self.sample).all():
            return self._among(self.sample_statistics(), self.sample, chosen)
        return self._among(self._every_statistic(), self.summarised, chosen)

    def sample_statistics(self) -> np.ndarray:
        """Return the sample's statistics. Of a larger matrix, only these and the held-out sets' go to workers."""
        if not len(self.beyond_sample):
            return self._every_statistic()
        return self.training.source.cached(
            "sample statistics", lambda: self._among(self._every_statistic(), self.summarised, self.sample)
        )

    def _every_statistic(self) -> np.ndarray:
        data = self.training
        is_large = len(self.beyond_sample) > 0
        return data.source.cached("statistics", lambda: data.statistics(self.summarised), private=is_large)

    def _among(self, statistics: np.ndarray, of_sets: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        if len(chosen) == len(of_sets):
            return statistics
        return statistics[np.searchsorted(self.training.units(of_sets), self.training.units(chosen))]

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
                yield Split(
                    self, folds.train(fold), self.training, self._scored(folds.held_out(fold)), self._seed(fold)
                )
            elif self.validation:
                everything, held_out = (np.arange(len(part.source.sets)) for part in (self.training, self.validation))
                yield Split(self, everything, self.validation, held_out, self._seed(fold))

    def _scored(self, held_out: np.ndarray) -> np.ndarray:
        """Return a sample of a fold's held-out sets that is large enough to choose and to score on."""
        strata = np.bincount(self.by_set.task.strata(self.by_set.y))
        for_rarest = int(_ENOUGH_OF_A_CLASS * strata.sum() / strata[strata > 0].min())
        at_hand = held_out[np.isin(held_out, self.summarised)]
        if len(at_hand) >= max(_ENOUGH_SCORED, for_rarest / 3):
            held_out = at_hand
        order = np.random.default_rng([self.seed, 4]).permutation(held_out)
        return np.sort(order[: max(MOST_SCORED, for_rarest)])

    def _seed(self, fold: int) -> int:
        return int(np.random.default_rng([self.seed, 2, fold]).integers(2**31))


@dataclass(frozen=True, eq=False)
class Split:
    """One fold: the training sets to learn from, and the sets of ``scored`` to predict.

    The ``final`` one trains on every set, and what it predicts is of no use.
    """

    problem: Problem
    train: np.ndarray
    scored: Labelled
    held_out: np.ndarray
    seed: int
    final: bool = False

    @property
    def summarised_train(self) -> np.ndarray:
        """The sets that a learner on statistics learns from, if it can take more than the sample."""
        return self.train[np.isin(self.train, self.problem.summarised if self.final else self.problem.sample)]

    def training_statistics(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return those sets' statistics, targets and weights, with a row for each unit."""
        data, chosen = self.problem.training, self.summarised_train
        units = data.units(chosen)
        if not len(units):
            raise FitError(_NOTHING_TO_TRAIN_ON)
        weights = data.loss_weights[units] + 1e-12
        return self.problem.statistics(chosen), data.truth.y[units], weights / weights.mean()

    def held_out_statistics(self) -> np.ndarray:
        problem = self.problem
        at_hand = self.scored is problem.training and np.isin(self.held_out, problem.summarised).all()
        if at_hand and not len(problem.beyond_sample):
            return problem.statistics(self.held_out)
        statistics = problem.statistics if at_hand else self.scored.statistics
        return self.scored.source.cached(("held out", self.held_out.tobytes()), lambda: statistics(self.held_out))

    def sampled(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the places of the training units among those of the sample, their targets, and their weights."""
        data, sample = self.problem.training, self.problem.sample
        inside = np.isin(sample, self.train)[data.owners(sample)]
        if not inside.any():
            raise FitError(_NOTHING_TO_TRAIN_ON)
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
