"""A given blend trained again, with no search: once without some held-out sets, and once on every set."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from setwise._learners.registry import LEARNERS
from setwise._model.how_trained import HowTrained
from setwise._search.blend import Chooser
from setwise._search.ledger import Checkpoint, Job, Ledger
from setwise._search.plan import Candidate, Plan, n_folds_of
from setwise._search.scheduler import EVERYTHING
from setwise._search.search import Search
from setwise._search.workers import Workers
from setwise._training.control import Control
from setwise._training.options import Options
from setwise._training.problem import Problem
from setwise.errors import FitError

_EARLIER = 1  # The fold of the jobs that learn only from given sets.


class _GivenBlend(Chooser):
    """Keeps the ``shares``. Only the calibration and the rule for deciding follow the held-out sets."""

    shares: dict[str, float]

    def _shares(self, *_: Any, **__: Any) -> dict[str, float]:
        return self.shares

    def _clearly_better(self, *_: Any, **__: Any) -> None:
        return None


def train_again(
    problem: Problem, how: HowTrained, shares: Mapping[str, float], earlier: np.ndarray | None, control: Control
) -> tuple[Search, Search, Ledger]:
    """Return the blend with its members trained on every set, the same trained on the ``earlier`` sets, and the jobs.

    Without ``earlier``, those are the training sets of the first fold, which scores and calibrates the blend.
    """
    options = Options(**how.options).resolved()
    n_folds = n_folds_of(problem, options)
    chosen = [Candidate(name, learner, settings, True) for name, (learner, settings) in how.learners.items()]
    constant = Candidate("constant", "constant", None, False)
    first = next(problem.splits(n_folds))
    splits = {0: first, EVERYTHING: replace(first, train=np.arange(len(problem.training.source.sets)), final=True)}
    if earlier is not None and not np.array_equal(earlier, first.train):
        splits[_EARLIER] = replace(first, train=earlier, final=True)
    jobs = [Job(constant, 0), *(Job(each, fold) for fold in splits for each in chosen)]
    ledger = Ledger(Checkpoint("", options, Plan(n_folds, 1, (constant, *chosen)), problem.preprocessing))

    def show(job: Job, fraction: float) -> None:
        control.show(sum(map(ledger.is_done, jobs)) / len(jobs), job.candidate.name)

    with Workers(splits, ledger, control) as workers:
        if not workers.run(jobs, show):
            raise FitError("The refit was stopped, and wrote nothing. Run it again.")
    done = {(job.candidate.name, job.fold): result for job, result in ledger.state.entries}
    results = {each.name: [done[each.name, 0]] for each in (constant, *chosen)}
    for name in shares:  # Training ran up to the stage that the fit chose, so the last one is the only one.
        whole = results[name][0]
        results[name] = [replace(whole, stages=whole.stages[-1:], outputs=whole.outputs[-1:])]
    chooser = _GivenBlend.of(results, list(shares), [first])
    chooser.shares = dict(shares)  # type: ignore[attr-defined]
    n_trained = max(len(LEARNERS[each.learner].sets_used(splits[EVERYTHING])) for each in chosen)
    scored = Search(problem, n_folds, [first], results, {}, chooser, chooser.choose(), True, n_trained)

    def trained_in(fold: int) -> Search:
        return replace(scored, refits={name: done[name, fold] for name in shares})

    return trained_in(EVERYTHING), trained_in(_EARLIER if _EARLIER in splits else 0), ledger
