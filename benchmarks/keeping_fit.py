"""A `setwise` process that also keeps what its search found: `python benchmarks/keeping_fit.py FILE fit ...`.

suite.py runs it. The keeping starts once the command has ended, and its seconds go to FILE.seconds, to be subtracted.
"""

import json
import pickle
import sys
import time
import traceback
from dataclasses import replace
from pathlib import Path

from setwise._cli import main


def modelled_seconds(found, jobs):
    """Return each candidate's work on one core, over all its jobs."""
    from setwise._search.plan import training_size

    n_train, seconds = training_size(found.problem, found.n_folds), {}
    for job, result in jobs:
        candidate = job.candidate
        seconds.setdefault(candidate.name, candidate.setup_seconds(found.problem))
        seconds[candidate.name] += candidate.seconds(found.problem, n_train) * result.effort
    return seconds


def as_data(chooser, choice):
    """Return the arguments of a `Chooser` that holds only each candidate's chosen stage."""
    outputs = {name: stages[[choice.stage[name]]] for name, stages in chooser.outputs.items()}
    return {"outputs": outputs, "eligible": chooser.eligible, "truth": chooser.truth, "weights": chooser.weights}


def kept_of(found, jobs):
    """Return the held-out outputs of the final race and of the screening, and each candidate as a lone part."""
    from setwise._search.blend import Chooser

    candidates = {job.candidate.name: job.candidate for job, _ in jobs}
    eligible = [name for name in found.results if candidates[name].eligible]
    n_screened = min(map(len, found.results.values()))
    screening = Chooser.of(found.results, eligible, found.splits[:n_screened])
    first_choice, parts = screening.choose(), {}
    for name in eligible:
        chooser, choice = (found.chooser, found.choice) if name in found.chooser.outputs else (screening, first_choice)
        parts[name] = replace(found, chooser=chooser, choice=replace(choice, shares={name: 1.0})).parts()
    return {
        "learners": {name: candidates[name].learner for name in eligible},
        "seconds": modelled_seconds(found, jobs),
        "final": as_data(found.chooser, found.choice),
        "screening": as_data(screening, first_choice),
        "parts": parts,
    }


def fit_and_keep(path):
    import setwise._estimators.fit as fitting

    model_of, fits = fitting.model_of, []

    def remembered(*arguments, **keywords):
        fits.append(model_of(*arguments, **keywords))
        return fits[-1]

    fitting.model_of = remembered
    try:
        main()
    except SystemExit as stop:
        if stop.code:
            raise
    wall, cpu = time.perf_counter(), time.process_time()
    try:
        path.write_bytes(pickle.dumps(kept_of(fits[-1].search, fits[-1].jobs)))
    except Exception:  # The fit is worth its score even so.
        traceback.print_exc()
    path.with_suffix(".seconds").write_text(json.dumps([time.perf_counter() - wall, time.process_time() - cpu]))


if __name__ == "__main__":
    fit_and_keep(Path(sys.argv.pop(1)))
