"""`fit_model`: from a problem to a model and the evidence for it."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from setwise._estimators.checkpoint import Journal
from setwise._estimators.choose import Choice, Chooser
from setwise._estimators.control import Control
from setwise._estimators.options import Options
from setwise._estimators.problem import Problem
from setwise._estimators.quantize import network_size
from setwise._estimators.recipes import make_plan
from setwise._estimators.rounds import Round, run_rounds, splits
from setwise._estimators.train import Split
from setwise._estimators.verdict import summarise_fit
from setwise._files import PathLike
from setwise._model.metrics import Truth
from setwise._model.model import Model, Part, softmax
from setwise.errors import SetwiseWarning


@dataclass(frozen=True)
class Fit:
    """A model, and what its report draws on: the rounds, and the held-out predictions and decisions."""

    model: Model
    first_split: Split
    rounds: list[Round]
    chooser: Chooser
    choice: Choice
    predicted: np.ndarray
    decided: np.ndarray


def fit_model(
    problem: Problem, options: Options, control: Control, *, checkpoint: PathLike | None = None, resume: bool = False
) -> Fit:
    """Train the candidates, blend them, and score the blend. A checkpoint is the caller's to remove."""
    metric, plan = options.metric or problem.default_metric, make_plan(problem, options)
    all_splits = list(splits(problem, plan.n_folds, plan.n_rounds, options.seed))
    journal = Journal(checkpoint, problem.fingerprint, repr((options, plan)), writer=control.team.rank == 0)
    rounds, complete = run_rounds(plan, all_splits, metric == "mae", control, journal, journal.start(resume))
    if not complete and control.team.rank == 0:
        again = f" To finish, resume from '{checkpoint}' (--resume)." if checkpoint else ""
        why = "was interrupted" if control.interrupted else "reached its time limit"
        warnings.warn(f"The fit {why}, so this is the best model so far.{again}", SetwiseWarning, stacklevel=3)

    outputs, truth, emphasis = held_out_outputs(rounds, all_splits)
    eligible = [name for name in plan.eligible if name in outputs]
    chooser = Chooser(outputs, eligible, truth, emphasis, metric)
    choice = chooser.choose(np.arange(len(emphasis)))
    predictions, optimistic = chooser.cross_fitted(options.seed)
    summary = summarise_fit(
        problem, predictions, truth, choice, metric, len(rounds), plan.n_folds, optimistic, complete
    )
    if options.bits or options.sparsity:
        kept = {
            name: [each[name].stages[choice.stage[name]] for each in rounds] for name in plan.recipes if name in outputs
        }
        summary = replace(summary, sizes={name: network_size(members) for name, members in kept.items()})
    constant = np.mean([each["constant"].outputs[0, 0] for each in rounds], axis=0)
    source = problem.training.source
    model = Model(
        source.sets.roles,
        summary,
        tuple(problem.classes.tolist()),
        source.preprocessing,
        parts_of(rounds, choice),
        softmax(constant) if len(problem.classes) else constant,
        choice.factors["model"],
    )
    return Fit(model, all_splits[0], rounds, chooser, choice, *predictions["model"])


def parts_of(rounds: list[Round], choice: Choice) -> tuple[Part, ...]:
    """Return the chosen candidates, each with its member of the chosen stage from every round."""
    return tuple(
        Part(name, share, choice.temperature[name], tuple(each[name].stages[choice.stage[name]] for each in rounds))
        for name, share in choice.shares.items()
    )


def held_out_outputs(rounds: list[Round], all_splits: list[Split]) -> tuple[dict[str, np.ndarray], Truth, np.ndarray]:
    """Join the rounds' held-out outputs: side by side for folds, and averaged for validation sets."""
    scored, used = all_splits[0].scored, all_splits[: len(rounds)]
    stacks = {name: [each[name].outputs for each in rounds] for name in rounds[0]}
    if used[0].problem.validation is not None:
        return {name: np.mean(stack, axis=0) for name, stack in stacks.items()}, scored.truth, scored.emphasis
    held_out = np.concatenate([split.held_out for split in used])
    if scored.truth.task == "classification":
        # A fold that holds out many of a class trains on few of it, so its class prior is against its own sets. Left
        # in, that would put even a constant far below an AUC of one half.
        priors = [constant[0, 0] for constant in stacks["constant"]]
        common = np.log(np.mean([softmax(prior) for prior in priors], axis=0))
        stacks = {
            name: [out - prior + common for out, prior in zip(stack, priors, strict=True)]
            for name, stack in stacks.items()
        }
    outputs = {name: np.concatenate(stack, axis=1) for name, stack in stacks.items()}
    return outputs, scored.truth[held_out], scored.emphasis[held_out]
