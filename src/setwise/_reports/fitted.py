"""From a finished search to a `Model`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import islice

import numpy as np

from setwise._audit.profiles import profile_of_elements
from setwise._columns.preprocessing import chunks, tables_of
from setwise._explain.facts import Wording, facts_of
from setwise._explain.tables import taken_apart
from setwise._explain.usual import Usual
from setwise._jit import map_threads
from setwise._learners.learner import Trained
from setwise._model.how_trained import HowTrained
from setwise._model.model import Model
from setwise._reports.spreads import Calibration, calibrate
from setwise._reports.verdict import summarise_fit
from setwise._schema.profile import TableProfile
from setwise._schema.schema import Schema
from setwise._search.ledger import Job
from setwise._search.resizing import for_other_sizes
from setwise._search.search import Search
from setwise._sets import Sets
from setwise._tasks.task import ClassWeight
from setwise._training.options import Options

_MOST_SETS, _MOST_CHUNKS = 3000, 2


@dataclass(frozen=True)
class Fit:
    """A model, the search that found it, its held-out predictions and decisions, and the jobs that were run."""

    model: Model
    search: Search
    predicted: np.ndarray
    decided: np.ndarray
    jobs: Sequence[tuple[Job, Trained]]
    calibration: Calibration | None


def how_trained(
    found: Search, jobs: Sequence[tuple[Job, Trained]], options: Options, class_weight: ClassWeight
) -> HowTrained:
    latest = {job.candidate.name: job.candidate for job, result in jobs if job.fold == 0 and result.stages}
    chosen = [latest[name].stopped_at(found.choice.stage[name]) for name in found.choice.shares]
    if isinstance(class_weight, Mapping):
        class_weight = {np.asarray(label).item(): weight for label, weight in class_weight.items()}
    return HowTrained({each.name: (each.learner, each.settings) for each in chosen}, asdict(options), class_weight)


def model_of(found: Search, schema: Schema, how: HowTrained, jobs: Sequence[tuple[Job, Trained]]) -> Fit:
    """Score and calibrate what was found, and keep what reasons, ``monitor`` and ``refit`` need of its training."""
    task, sets = found.problem.task, found.problem.training.source.sets
    summary, predicted, decided = summarise_fit(found)
    calibration = calibrate(found, predicted)
    classes = tuple(label for label in task.labels if isinstance(label, str))
    model = Model(
        replace(schema, classes=classes, profiles=schema.profiles if schema.nesting else _profiles(sets)),
        summary,
        task,
        for_other_sizes(found, Options(**how.options)),
        found.parts(),
        task.link(np.mean([member.value for member in found.members("constant")], axis=0)),
        found.choice.factors["model"],
        _spreads=calibration.spreads if calibration else (),
        _how_trained=replace(how, last_cutoff=None if sets.cutoffs is None else float(sets.cutoffs.max())),
    )
    usual = _usual(model, _sample(sets), found.problem.training.source.threads)
    return Fit(replace(model, _usual=usual), found, predicted, decided, jobs, calibration)


def _profiles(sets: Sets) -> dict[str, TableProfile]:
    """Describe tables of elements. A database's were described as they were read."""
    found = {name: profile_of_elements(table) for name, table in tables_of(sets).items()}
    return {name: profile for name, profile in found.items() if profile}


def _sample(sets: Sets) -> Sets:
    """Return a bounded number of the sets, in order of time."""
    shuffled = np.random.default_rng(0).permutation(len(sets))[:_MOST_SETS]
    chosen = np.sort(np.concatenate(list(islice(chunks(sets, shuffled), _MOST_CHUNKS))))
    return sets[chosen if sets.cutoffs is None else chosen[np.argsort(sets.cutoffs[chosen], kind="stable")]]


def _usual(model: Model, sample: Sets, threads: int) -> Usual | None:
    preprocessing = model._preprocessing
    if model.roles.per_element:
        return None
    # Even a small sample gives two threads work. The parts never depend on the threads, so neither does rounding.
    parts = [sample[half] for chunk in chunks(sample) for half in np.array_split(chunk, 2) if len(half)]
    predicted = np.concatenate(
        map_threads(lambda part: model._predicted(part, preprocessing.view(part)), parts, threads)
    )
    tables = taken_apart(preprocessing, sample)
    return Usual.fit(facts_of(preprocessing, tables), tables, predicted, Wording(preprocessing, model.schema))
