"""Runs jobs, and enters their results in the ledger."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from setwise._learners.learner import Trained
from setwise._learners.registry import LEARNERS
from setwise._learners.statistics import StatisticsLearner
from setwise._search import ledger as ledgers
from setwise._search.ledger import Job, Ledger
from setwise._search.plan import Candidate
from setwise._search.pool.pool import Pool, Work
from setwise._search.portfolio import BASELINES
from setwise._training.control import Control
from setwise._training.problem import Split


class Workers:
    """Runs one wave of jobs after another on the given splits. Use it as a context manager."""

    def __init__(self, splits: Sequence[Split] | Mapping[int, Split], ledger: Ledger, control: Control) -> None:
        self.splits, self.ledger, self._pool = splits, ledger, Pool(control)
        splits[0].problem.training.source.threads = splits[0].scored.source.threads = control.threads
        splits[0].problem.training.source.is_abandoned = lambda: control.should_stop and _has_model(ledger)

    def __enter__(self) -> Self:
        self._pool.__enter__()
        return self

    def __exit__(self, *details: object) -> None:
        self._pool.__exit__(*details)

    def run(self, jobs: Sequence[Job], show: Callable[[Job, float], None]) -> bool:
        """Run the jobs that the ledger lacks, and return whether all are done.

        ``show`` is told how far each is: 0 when it starts, and 1 once the ledger has its whole result. Several jobs
        may be under way, so calls come from several threads, but one at a time and never while the ledger changes.
        """
        on_every_set = [job for job in jobs if self._needs_every_statistic(job)]
        others = [job for job in jobs if not self._needs_every_statistic(job)]
        self._run(others, show, on_threads=all(map(_suits_threads, others)) and self._pool.control.scheduler is None)
        self._run(on_every_set, show, on_threads=True)
        return not self._pool.control.processes.any(not all(map(self.ledger.is_done, jobs)))

    def _needs_every_statistic(self, job: Job) -> bool:
        """Return whether a job learns from the sets beyond the sample, whose statistics stay in this process."""
        split = self.splits[job.fold]
        return split.final and len(split.problem.beyond_sample) > 0 and _suits_threads(job)

    def _run(self, jobs: list[Job], show: Callable[[Job, float], None], *, on_threads: bool) -> None:
        left = [job for job in jobs if not self.ledger.is_done(job)]
        prepares = {job.candidate.name: partial(self._prepare, job.candidate, left) for job in left}
        works = {self._work(job, show, prepares[job.candidate.name]): job for job in left}

        def needed(work: Work) -> bool:
            return _is_needed(works[work], self.ledger)

        self._pool.run(list(works), among=len(jobs), needed=needed, on_threads=on_threads)

    def _prepare(self, candidate: Candidate, jobs: list[Job]) -> None:
        learner, problem = LEARNERS[candidate.learner], self.splits[0].problem
        learner.prepare(candidate.settings, problem)
        if isinstance(learner, StatisticsLearner) and len(problem.beyond_sample):
            problem.sample_statistics()
            for fold in {job.fold for job in jobs if job.candidate.name == candidate.name}:
                self.splits[fold].held_out_statistics()

    def _work(self, job: Job, show: Callable[[Job, float], None], prepare: Callable[[], None]) -> Work:
        ledger, candidate, split = self.ledger, job.candidate, self.splits[job.fold]
        learner, earlier = LEARNERS[candidate.learner], ledger.get(job)

        def finish(result: Trained) -> None:
            ledger.add(job, result)
            if result.complete:
                show(job, 1.0)

        def keep(progress: Any) -> None:
            ledger.add(job, Trained((), np.empty((0, 0, 0)), complete=False, progress=progress))

        return Work(
            fit=partial(learner.fit, candidate.settings, split),
            seconds=candidate.seconds(split.problem, len(split.train)),
            finish=finish,
            show=partial(show, job),
            prepare=prepare,
            progress=earlier and earlier.progress,
            keep=keep,
            # Twice between two writings of the ledger, so that each finds recent progress of every job.
            keep_every=ledgers.INTERVAL / 2 if ledger.path else float("inf"),
            kind=candidate.learner,
            family=type(candidate.settings).__name__,
        )


def _suits_threads(job: Job) -> bool:
    """These spend their time in libraries that release the GIL, so alone they need no further process."""
    return job.candidate.learner in BASELINES or LEARNERS[job.candidate.learner].takes_all


def _is_needed(job: Job, ledger: Ledger) -> bool:
    """However soon a fit is stopped, it makes a start on the first fold's baselines and on one eligible candidate."""
    usable = [other.candidate for other, result in ledger.state.entries if result.stages and other.fold == 0]
    if job.fold or job.candidate in usable:
        return False
    return job.candidate.name in BASELINES or (job.candidate.eligible and not _has_model(ledger))


def _has_model(ledger: Ledger) -> bool:
    return any(job.candidate.eligible and job.fold == 0 and result.stages for job, result in ledger.state.entries)
