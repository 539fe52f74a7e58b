"""The ledger: every job that has been run, with its held-out outputs. It is also the checkpoint."""

import hashlib
import json
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from setwise._columns.histories import longest_sets
from setwise._columns.preprocessing import Preprocessing, chunks, tables_of
from setwise._learners.learner import Trained
from setwise._records import record, save_tree
from setwise._schema.schema import Schema, full_name
from setwise._search.plan import Candidate, Plan
from setwise._sets import Sets, schema_of
from setwise._training.folds import Folds
from setwise._training.options import Options
from setwise._training.problem import Problem

FORMAT_VERSION = 3
INTERVAL = 15.0


@record("job", "candidate fold")
@dataclass(frozen=True)
class Job:
    """One candidate on one fold."""

    candidate: Candidate
    fold: int


@record("checkpoint", "data options plan preprocessing entries folds sample schema")
@dataclass(frozen=True)
class Checkpoint:
    """All that a fit needs to go on, whatever the defaults of the release that resumes it.

    Attributes:
        data: The `fingerprint` of the problem.
        entries: Pairs of a `Job` and its result, which may be unfinished.
        folds, sample: Those of the `Problem`. There are no folds where the user gave validation sets.
    """

    data: str
    options: Options
    plan: Plan
    preprocessing: Preprocessing | None
    entries: tuple[tuple[Job, Trained], ...] = ()
    folds: Folds | None = None
    sample: np.ndarray | None = None
    schema: Schema | None = None

    def keeping_its_columns(self, sets: Sets) -> Sets:
        """Return the sets, in which the audit will leave out only what it left out when the fit began."""
        schema, left_out = schema_of(sets), self.schema.left_out if self.schema else {}
        names = [full_name(name, column.name) for name, table in tables_of(sets).items() for column in table.columns]
        kept = [name for name in names if name not in left_out]
        return sets._with(schema=replace(schema, keep=tuple(kept)))

    def data_flags(self, sets: Sets) -> dict[str, list[str]]:
        """Return the columns to add to each data flag, so that a table that gave ``sets`` is read as it was before."""
        before = self.preprocessing.main.columns if self.preprocessing else ()
        kinds = {column.name: column.kind for column in before}
        parsed = [column.name for column in sets.columns if column.kind in ("date", "text")]
        categorical = [name for name in parsed if not kinds or kinds.get(name) == "categorical"]
        return {"categorical": categorical} if categorical else {}

    def matched(self, problem: Problem) -> "Checkpoint | None":
        """Return the state from which a fit of this problem goes on, or None if the checkpoint is of other data."""
        return self if self.data == fingerprint(problem, preprocessing=self.preprocessing) else None


def fingerprint(problem: Problem, groups: np.ndarray | None = None, *, preprocessing: Preprocessing | None) -> str:
    """Return a hash of every name and number that training reads. By default the ``groups`` are the user's own.

    Where the checkpoint's ``preprocessing`` has running statistics, rows that several sets share are hashed once.
    """
    digest = hashlib.sha256(json.dumps([problem.task.name, *problem.task.labels]).encode())
    groups = problem.given_groups if groups is None else groups
    for part in filter(None, (problem.training, problem.validation)):
        sets = part.source.sets
        for name, table in tables_of(sets).items():
            columns = [(column.name, column.kind, column.categories) for column in table.columns]
            digest.update(json.dumps([name, columns, table.roles.positions, table.roles.time]).encode())
            values, weights = hashlib.sha256(), hashlib.sha256()
            hashed = None
            if preprocessing is not None and preprocessing.main.running:
                longest = longest_sets(table)
                digest.update(longest.tobytes())
                hashed = np.flatnonzero(longest == np.arange(len(table)))
            for chunk in (table[chunk] for chunk in chunks(table, hashed)):
                values.update(chunk.values.tobytes())
                weights.update(b"" if chunk.weights is None else chunk.weights.tobytes())
            digest.update(table.offsets.tobytes() + values.digest() + weights.digest())
        own_groups = groups[part.owners(np.arange(len(sets)))] if part is problem.training else part.truth.groups
        cutoffs = np.empty(0) if sets.cutoffs is None else sets.cutoffs
        for array in (part.truth.y, own_groups, part.loss_weights, cutoffs):
            digest.update(array.tobytes())
    return digest.hexdigest()


@dataclass
class Ledger:
    """Takes results in, and now and then writes them to ``path``."""

    state: Checkpoint
    path: Path | None = None
    _due: float = field(default_factory=lambda: time.monotonic() + INTERVAL)

    def get(self, job: Job) -> Trained | None:
        return next((result for other, result in self.state.entries if other == job), None)

    def is_done(self, job: Job) -> bool:
        return (result := self.get(job)) is not None and result.complete

    def add(self, job: Job, result: Trained) -> None:
        others = (entry for entry in self.state.entries if entry[0] != job)
        self.state = replace(self.state, entries=(*others, (job, result)))
        if time.monotonic() >= self._due:
            self.write()

    def write(self) -> None:
        began = time.monotonic()
        if self.path:
            save_tree(self.path, "checkpoint", FORMAT_VERSION, self.state)
        self._due = time.monotonic() + INTERVAL * max(1.0, 2 * (time.monotonic() - began))
