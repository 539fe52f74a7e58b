"""The rounds of a fit: each trains every candidate on one split."""

from collections.abc import Iterator

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from setwise._estimators.baselines import fit_constant, fit_linear, fit_trees
from setwise._estimators.checkpoint import Checkpoint, Journal
from setwise._estimators.control import Control
from setwise._estimators.folds import assign_folds
from setwise._estimators.problem import Problem
from setwise._estimators.recipes import Plan
from setwise._estimators.train import Progress, Split, Trained, Trainer
from setwise._model.model import Member

BASELINES = ("constant", "linear", "trees")
_BASELINE_SECONDS = {"constant": 0.0, "linear": 0.05, "trees": 0.6}

Round = dict[str, Trained]


def splits(problem: Problem, n_folds: int, n_rounds: int, seed: int) -> Iterator[Split]:
    """Hold out one fold a round, or else train on everything and score on the validation sets."""
    everything = np.arange(len(problem.training.source.sets))
    folds = assign_folds(problem.training.truth, n_folds, seed)
    for fold in range(n_rounds):
        own_seed = int(np.random.default_rng([seed, 2, fold]).integers(2**31))
        if problem.validation is None:
            yield Split(problem, everything[folds != fold], problem.training, everything[folds == fold], own_seed)
        else:
            yield Split(problem, everything, problem.validation, np.arange(len(problem.validation.emphasis)), own_seed)


def train_baseline(name: str, split: Split, *, median: bool) -> Trained:
    """Fit a baseline on the bounded sample."""
    problem, (chosen, summary) = split.problem, split.sample
    data, n_classes = problem.training, len(problem.classes)
    y, weights = data.truth.y[chosen], data.emphasis[chosen] + 1e-12
    member: Member
    if name == "constant":
        everyone = data.truth.y[split.train], data.emphasis[split.train] + 1e-12
        member = fit_constant(summary.shape[1], *everyone, n_classes, median=median)
    elif name == "linear":
        member = fit_linear(data.source.preprocessing.scales.standard(summary), y, weights, n_classes)
    else:
        threads = torch.get_num_threads()
        with threadpool_limits(1, "openmp"):  # Boosting's threads lose more than they gain on a sample this small.
            member = fit_trees(summary, y, weights, n_classes, median=median, seed=split.seed, threads=threads)
    return Trained((member,), split.outputs([member], torch.device("cpu")))


def run_rounds(
    plan: Plan, all_splits: list[Split], median: bool, control: Control, journal: Journal, start: Checkpoint
) -> tuple[list[Round], bool]:
    """Return the rounds, and whether they are all there.

    A stopped fit returns its whole rounds or, if there is none, as much of the first as exists.
    """
    seconds = _BASELINE_SECONDS | {name: recipe.seconds for name, recipe in plan.recipes.items()}
    jobs = [(number, name) for number in range(len(all_splits)) for name in seconds]
    passed = np.cumsum([0, *(seconds[name] for _, name in jobs)]) / (len(all_splits) * sum(seconds.values()))
    done, progress, unfinished = list(start.done), start.current, []
    while len(done) < len(jobs):
        number, name = jobs[len(done)]
        note = f"{name}, round {number + 1} of {len(all_splits)}"
        control.show(passed[len(done)], note)
        # The first round's baselines and one step of a network run whatever happens, so that there is a model.
        if len(done) > len(BASELINES) and control.team.any(control.should_stop) and progress is None:
            break
        if name in BASELINES:
            done.append(train_baseline(name, all_splits[number], median=median))
        else:
            trainer = Trainer(plan.recipes[name], all_splits[number], control, progress)

            def after_step(trainer: Trainer = trainer, note: str = note) -> None:
                first, last = passed[len(done) : len(done) + 2]
                control.show(first + (last - first) * trainer.now.step / trainer.recipe.steps, note)
                journal.note(done, trainer.progress)

            if not trainer.run(after_step):
                progress, unfinished = trainer.progress(), [trainer.result()] if number == 0 else []
                break
            done.append(trainer.result())
        progress = None
        journal.note(done, _nothing)
    complete = len(done) == len(jobs)
    if complete:
        control.show(1.0, "")
    else:
        journal.note(done, lambda: progress, now=True)
    results = done + unfinished
    rounds = [
        dict(zip(seconds, results[k : k + len(seconds)], strict=False)) for k in range(0, len(results), len(seconds))
    ]
    return rounds[: max(len(done) // len(seconds), 1)], complete


def _nothing() -> Progress | None:
    return None
