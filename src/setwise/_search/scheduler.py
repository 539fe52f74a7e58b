"""Decides what to train next. It reads nothing but the plan and the ledger, so neither time nor threads affect it.

Every candidate is first screened on two folds. Those that are clearly losing, and add nothing to a blend, are dropped.
The rest of the budget makes the networks that were cut short longer, and then goes into further folds.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from setwise._learners.learner import Trained
from setwise._learners.registry import LEARNERS
from setwise._search.blend import Choice, Chooser
from setwise._search.ledger import Job, Ledger
from setwise._search.plan import SCREENED_FOLDS, Candidate, training_size
from setwise._search.portfolio import BASELINES, NETWORKS
from setwise._training.problem import Problem, Split

# A candidate is losing if its loss is this many standard errors above the best one's, and its share in a blend is less.
_LOSING, _SMALL_SHARE = 2.0, 0.1
# Training again from the start pays only if it is this many times as long.
_LEAST_LENGTHENING = 1.6
_LARGE_SHARE = 0.2
# Modelled seconds for one fold.
_COSTLY = 1.5
# The fold of a job that trains on every set.
EVERYTHING = -1


class Scheduler:
    """``versions`` holds each candidate's settings so far, the latest last. ``kept`` names those still in the race."""

    def __init__(self, problem: Problem, splits: Sequence[Split], ledger: Ledger) -> None:
        self.problem, self.splits, self.ledger, self.plan = problem, splits, ledger, ledger.state.plan
        self.n_train = training_size(problem, self.plan.n_folds)
        self.versions = {candidate.name: [candidate] for candidate in self.plan.candidates}
        self.kept = [candidate.name for candidate in self.plan.candidates if candidate.eligible]
        self._trimmed: dict[str, Candidate] = {}
        self.screened = min(SCREENED_FOLDS, self.plan.n_rounds)

    def waves(self) -> Iterator[list[Job]]:
        """Yield lists of jobs. Each must be in the ledger before the next is asked for."""
        plan, screened = self.plan, self.screened
        yield (jobs := [Job(candidate, fold) for candidate in plan.candidates for fold in range(screened)])
        left = np.inf if plan.seconds is None else plan.seconds - sum(map(self.seconds, jobs))
        left -= sum(candidate.setup_seconds(self.problem) for candidate in plan.candidates)
        if plan.seconds or plan.n_rounds > screened:
            chooser = self.chooser()
            self.kept = _contenders(chooser, choice := chooser.choose())
            # Networks that do equally well add little to each other, so of the costly ones the leader stands for all.
            rivals = [
                name
                for name in self.kept
                if name in NETWORKS and self.seconds(Job(self.versions[name][0], 0)) > _COSTLY
            ]
            behind = sorted(rivals, key=lambda name: chooser.chosen_losses(name, choice) @ chooser.weights)[1:]
            self.kept = [name for name in self.kept if name not in behind or choice.shares.get(name, 0) >= _LARGE_SHARE]
            if plan.seconds:
                self._lengthen(0.85 * left / (screened + (self.problem.timeline is not None)), choice)
            # On further folds, a costly learner goes only one stage past the one at which it did best.
            costly = (c for c, *longer in self.versions.values() if not longer and self.seconds(Job(c, 0)) > _COSTLY)
            self._trimmed = {c.name: c.stopped_at(choice.stage[c.name] + 1) for c in costly if c.name in choice.stage}
        running = [each[-1] for name, each in self.versions.items() if name in (*self.kept, *BASELINES, "float")]
        jobs = [Job(c, fold) for c in running for fold in range(screened) if len(self.versions[c.name]) > 1]
        left -= sum(map(self.seconds, jobs))
        left -= sum(self.seconds(Job(c, EVERYTHING)) for c in running) if self.problem.timeline is not None else 0
        running = [self._trimmed.get(c.name, c) for c in running]
        for fold in range(screened, plan.n_rounds):
            if sum(self.seconds(Job(c, fold)) for c in running) > left:
                # More members still help the learners that can afford them, though they no longer help to choose.
                running = [
                    c for c in running if c.name in self.kept and c.name not in NETWORKS and not self.problem.validation
                ]
            if (cost := sum(self.seconds(Job(c, fold)) for c in running)) <= left:
                jobs, left = jobs + [Job(c, fold) for c in running], left - cost
        # Long jobs start first, so that workers end together. Among folds, that order would spoil a stopped fit.
        yield sorted(jobs, key=lambda job: (job.fold // 2, -self.seconds(job)))

    def refits(self, choice: Choice) -> list[Job]:
        """Return jobs that train the chosen candidates on every set, the latest too, up to their chosen stages."""
        chosen = [self.current(name)[0].stopped_at(choice.stage[name]) for name in choice.shares]
        is_forward = self.problem.timeline is not None
        jobs = [Job(each, EVERYTHING) for each in chosen if is_forward or LEARNERS[each.learner].takes_all]
        return sorted(jobs, key=self.seconds, reverse=True)

    def seconds(self, job: Job) -> float:
        """Return a job's modelled time, given how much of it the candidate needed while it was screened."""
        done = [self.ledger.get(Job(job.candidate, fold)) for fold in range(self.screened)]
        efforts = [result.effort for result in done if result and result.complete]
        if len(efforts) < self.screened or job.candidate not in self.plan.candidates:
            return job.candidate.expected_seconds(self.problem, self.n_train)
        return job.candidate.seconds(self.problem, self.n_train) * float(np.mean(efforts))

    def current(self, name: str) -> tuple[Candidate, list[Trained]]:
        """Return the latest version of a candidate that has been screened, with its results on the first folds.

        If no fold is finished, that is whatever a stopped job left.
        """
        for candidate in self.versions[name][::-1]:
            each = [candidate] * self.screened + [self._trimmed.get(name, candidate)] * (
                self.plan.n_rounds - self.screened
            )
            found = [self.ledger.get(Job(version, fold)) for fold, version in enumerate(each)]
            count = next((fold for fold, result in enumerate(found) if not (result and result.complete)), len(found))
            if count >= self.screened:
                break
        return candidate, [result for result in found[: max(count, 1)] if result and result.stages]

    def results(self) -> dict[str, list[Trained]]:
        return {name: found for name in self.versions if (found := self.current(name)[1])}

    def chooser(self) -> Chooser:
        """Return a chooser on the folds that all candidates in the race have finished."""
        racing = {name: each for name, each in self.results().items() if name in (*self.kept, *BASELINES, "float")}
        n_rounds = min(map(len, racing.values()))
        return Chooser.of(racing, [name for name in self.kept if name in racing], self.splits[:n_rounds])

    def _lengthen(self, seconds: float, choice: Choice) -> None:
        """Share ``seconds`` a fold among the networks that were cut short, and were at their best when they ended."""
        still = {
            name: len(found[0].stages) - 1 <= choice.stage[name]
            for name, found in self.results().items()
            if name in self.kept
        }
        claims = {
            n: choice.shares.get(n, 0) for n in still if still[n] and n in NETWORKS and self.versions[n][0].wanted
        }
        claims = {
            name: share for name, share in claims.items() if share >= max(_LARGE_SHARE, 0.5 * max(claims.values()))
        }
        for name, share in claims.items():
            short = self.versions[name][0]
            longer = short.within(seconds * share / sum(claims.values()), self.problem, self.n_train)
            if longer.seconds(self.problem, self.n_train) >= _LEAST_LENGTHENING * short.seconds(
                self.problem, self.n_train
            ):
                self.versions[name].append(longer)


def _contenders(chooser: Chooser, choice: Choice) -> list[str]:
    """Return the eligible candidates that are not clearly losing, or that a blend has a use for."""
    losses = {name: chooser.chosen_losses(name, choice) * chooser.weights for name in chooser.eligible}
    best = min(losses.values(), key=np.sum)
    gaps = {name: each - best for name, each in losses.items()}
    close = {name for name, gap in gaps.items() if gap.mean() <= _LOSING * gap.std() / len(gap) ** 0.5}
    return [name for name in chooser.eligible if name in close or choice.shares.get(name, 0) >= _SMALL_SHARE]
