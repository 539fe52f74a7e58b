"""What a model keeps of its training, so that it can give reasons, be monitored and be refitted."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import islice

import numpy as np

from setwise._columns.preprocessing import chunks
from setwise._explain.facts import Wording, facts_of
from setwise._explain.tables import taken_apart
from setwise._explain.usual import Usual
from setwise._learners.learner import Trained
from setwise._model.how_trained import HowTrained
from setwise._model.model import Model
from setwise._search.ledger import Job
from setwise._search.search import Search
from setwise._sets import Sets
from setwise._tasks.task import ClassWeight
from setwise._training.options import Options

_MOST_SETS, _MOST_CHUNKS = 3000, 2


def with_training_kept(
    model: Model, found: Search, jobs: Sequence[tuple[Job, Trained]], options: Options, class_weight: ClassWeight
) -> Model:
    """Return the model with summaries of its training sets, and with the settings of its blend."""
    sets = found.problem.training.source.sets
    latest = {job.candidate.name: job.candidate for job, result in jobs if job.fold == 0 and result.stages}
    chosen = [latest[name].stopped_at(found.choice.stage[name]) for name in found.choice.shares]
    if isinstance(class_weight, Mapping):
        class_weight = {np.asarray(label).item(): weight for label, weight in class_weight.items()}
    how = HowTrained(
        learners={candidate.name: (candidate.learner, candidate.settings) for candidate in chosen},
        options=asdict(options),
        class_weight=class_weight,
        last_cutoff=None if sets.cutoffs is None else float(sets.cutoffs.max()),
    )
    return replace(model, _how_trained=how, _usual=_usual(model, _sample(sets)))


def _sample(sets: Sets) -> Sets:
    """Return a bounded number of the sets, in order of time."""
    shuffled = np.random.default_rng(0).permutation(len(sets))[:_MOST_SETS]
    chosen = np.sort(np.concatenate(list(islice(chunks(sets, shuffled), _MOST_CHUNKS))))
    return sets[chosen if sets.cutoffs is None else chosen[np.argsort(sets.cutoffs[chosen], kind="stable")]]


def _usual(model: Model, sample: Sets) -> Usual | None:
    preprocessing = model._preprocessing
    if model.roles.per_element:
        return None
    parts = [sample[chunk] for chunk in chunks(sample)]
    predicted = np.concatenate([model._predicted(part, preprocessing.view(part)) for part in parts])
    tables = taken_apart(preprocessing, sample)
    return Usual.fit(facts_of(preprocessing, tables), tables, predicted, Wording(preprocessing, model.schema))
