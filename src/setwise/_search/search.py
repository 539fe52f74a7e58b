"""`search`: from a problem and a plan to a blend of trained candidates."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from setwise._learners.learner import Trained
from setwise._learners.registry import LEARNERS
from setwise._model.parts import Part
from setwise._search.blend import Choice, Chooser
from setwise._search.ledger import Job, Ledger
from setwise._search.scheduler import Scheduler
from setwise._search.workers import Workers
from setwise._training.control import Control
from setwise._training.problem import Problem, Split


@dataclass(frozen=True)
class Search:
    """What a search found.

    Attributes:
        splits: The folds that the ``chooser`` holds.
        results: Each candidate's on the first folds: fewer for a dropped one, and maybe more for a cheap one.
        refits: The chosen candidates that were trained once more, on every set.
        n_trained: The number of sets that the chosen candidates learnt from.
    """

    problem: Problem
    n_folds: int
    splits: list[Split]
    results: dict[str, list[Trained]]
    refits: dict[str, Trained]
    chooser: Chooser
    choice: Choice
    complete: bool
    n_trained: int

    def parts(self, *, first_fold: bool = False) -> tuple[Part, ...]:
        """Return the chosen candidates, each with its members of the chosen stage."""
        parts = []
        for name, share in self.choice.shares.items():
            members = self.members(name)[: 1 if first_fold else None]
            members = [self.refits[name].stages[-1]] if name in self.refits and not first_fold else members
            temperature = self.choice.temperature[name]
            parts.append(
                Part(name, share, temperature, type(members[0]).merged(members), self.chooser.offset(temperature))
            )
        return tuple(parts)

    def members(self, name: str) -> list[Any]:
        return [result.stages[min(self.choice.stage[name], len(result.stages) - 1)] for result in self.results[name]]


def search(problem: Problem, ledger: Ledger, control: Control) -> Search:
    """A stopped search returns the folds that all its candidates finished, or as much of the first as exists."""
    splits = list(problem.splits(ledger.state.plan.n_folds))
    scheduler, refits = Scheduler(problem, splits, ledger), {}
    everything = replace(splits[0], train=np.arange(len(problem.training.source.sets)), final=True)
    everything = replace(everything, held_out=everything.held_out[:1]) if problem.validation is None else everything
    progress = _Progress(scheduler, control)
    with Workers([*splits, everything], ledger, control) as workers:
        complete = all(workers.run(progress.expect(jobs), progress.show) for jobs in scheduler.waves())
        chooser = scheduler.chooser()
        choice = chooser.choose()
        if complete and problem.has_refits:
            complete = workers.run(jobs := progress.expect(scheduler.refits(choice)), progress.show)
            refits = {job.candidate.name: result for job in jobs if (result := ledger.get(job)) and result.complete}
    if complete:
        control.show(1.0, "")
    else:
        ledger.write()
    results = scheduler.results()
    used = splits[: min(len(results[name]) for name in chooser.outputs)]
    learnt_from = [
        LEARNERS[scheduler.current(name)[0].learner].sets_used(split)
        for name in choice.shares
        for split in ([everything] if name in refits else splits[: len(results[name])])
    ]
    n_trained = int(np.count_nonzero(np.bincount(np.concatenate(learnt_from))))
    return Search(problem, len(splits), used, results, refits, chooser, choice, complete, n_trained)


class _Progress:
    """Shows the share of the modelled work that is done, the time left, and the best score so far."""

    def __init__(self, scheduler: Scheduler, control: Control) -> None:
        self.scheduler, self.control, self.began = scheduler, control, time.monotonic()
        self.seconds, self.done, self.scores = (
            dict[tuple[int, int], float](),
            dict[tuple[int, int], float](),
            dict[str, float](),
        )
        self.jobs: list[Job] = []
        self.total = self.shown = 0.0

    def expect(self, jobs: list[Job]) -> list[Job]:
        plan, first = self.scheduler.plan, not self.jobs
        self.jobs += jobs
        self.seconds |= {(id(job.candidate), job.fold): self.scheduler.seconds(job) for job in jobs}
        self.total = sum(self.seconds.values()) + 1e-9
        if first:
            self.total = max(
                min(self.total * plan.n_rounds / self.scheduler.screened, plan.seconds or np.inf), self.total
            )
        return jobs

    def show(self, job: Job, fraction: float) -> None:
        self.done[id(job.candidate), job.fold] = fraction
        if 0 < fraction < 1 and time.monotonic() < self.shown + 0.2:
            return
        self.shown, ledger = time.monotonic(), self.scheduler.ledger
        self.done |= {(id(each.candidate), each.fold): 1.0 for each in self.jobs if ledger.is_done(each)}
        share = min(sum(part * self.seconds.get(key, 0) for key, part in self.done.items()) / self.total, 1)
        notes = [
            f"{job.candidate.name}, round {job.fold + 1}" if job.fold >= 0 else f"{job.candidate.name}, on every set"
        ]
        notes += [f"about {(self.shown - self.began) * (1 - share) / share:.0f} s left"] if share > 0.05 else []
        self.control.show(share, "; ".join(notes + self._best()))

    def _best(self) -> list[str]:
        """That is the best candidate's last stage on the first fold, which is only a rough guide."""
        split, task = self.scheduler.splits[0], self.scheduler.problem.task
        for job, result in self.scheduler.ledger.state.entries:
            if job.fold == 0 and result.complete and job.candidate.name not in self.scores:
                truth, predicted = split.scored.truth[split.scored.units(split.held_out)], task.link(result.outputs[-1])
                decided = task.decide(predicted, task.decision_factors(predicted, truth, truth.weights))
                self.scores[job.candidate.name] = truth.merit(predicted, decided, truth.weights[None])[0]
        finite = [score for score in self.scores.values() if np.isfinite(score)]
        return (
            [f"best {task.metric} so far {max(finite) * (-1 if task.metric in task.lower_is_better else 1):.3g}"]
            if finite
            else []
        )
