"""Scores a fit beside its baselines, and says in plain words which won."""

from collections.abc import Mapping

import numpy as np
from scipy.special import stdtrit

from setwise._estimators.choose import Choice
from setwise._estimators.problem import Problem
from setwise._estimators.rounds import BASELINES
from setwise._model.metrics import LOWER_IS_BETTER, Score, Truth, all_scores, measure, summarise
from setwise._model.summary import FitSummary
from setwise._render.terminal import print_table, say


def summarise_fit(
    problem: Problem,
    predictions: Mapping[str, tuple[np.ndarray, np.ndarray]],
    truth: Truth,
    choice: Choice,
    metric: str,
    n_rounds: int,
    n_folds: int,
    optimistic: bool,
    complete: bool,
) -> FitSummary:
    """Return the summary of cross-fitted ``predictions``, each a pair of values and decided classes."""
    draws, sign = truth.draws(), -1 if metric in LOWER_IS_BETTER else 1
    names = ["model", *(name for name in predictions if name not in ("model", *BASELINES)), *BASELINES[::-1]]
    scores = {name: all_scores(truth, *predictions[name], draws) for name in names}
    values = {name: sign * measure(metric, truth, *predictions[name], draws) for name in ("model", *BASELINES)}
    rivals = [name for name in BASELINES if list(choice.shares) != [name]]
    rival = max(rivals, key=lambda name: np.nan_to_num(values[name][0], nan=-np.inf))
    gain = summarise(values["model"] - values[rival])
    n_groups = max(len(np.unique(truth.groups)), 2)
    # How many standard errors make a difference clear. A bootstrap over few groups is too narrow.
    errors = stdtrit(n_groups - 1, 0.975) * (n_groups / (n_groups - 1)) ** 0.5
    verdict, lead = _verdict(gain, rival, metric, errors), summarise(values["model"] - values["constant"])
    if len(problem.classes) and len(np.unique(truth.y)) < 2:
        verdict = "The held-out sets are all of one class, so the scores say little. Raise --members."
    elif rival != "constant" and lead.value <= errors * lead.standard_error:
        verdict += " It is not clearly better than a constant either: these columns may say little about the target."
    method = _method(problem, len(truth.y), n_rounds, n_folds, optimistic)
    winner = rival if gain.value < 0 else "model"
    positive = problem.classes.tolist()[truth.positive] if len(problem.classes) == 2 else None
    return FitSummary(
        problem.task,
        metric,
        len(truth.y),
        scores,
        positive,
        choice.shares,
        winner,
        verdict,
        method,
        optimistic or problem.overlaps,
        complete,
    )


def show_summary(summary: FitSummary) -> None:
    """Print the scores, the choice and the verdict."""
    print_table(*summary.table(3))
    say(summary.method, style="dim")
    if summary.sizes:
        print_table(*summary.size_table())
        for size in summary.sizes.values():
            if size["grids"]:
                grids = ", ".join(sorted(set(size["grids"].values())))
                say(f"Weights lie on the grids {grids}. Biases, accumulators and activations are float32.", style="dim")
    say(summary.choice)
    say(summary.verdict, style="bold")


def _verdict(gain: Score, rival: str, metric: str, errors: float) -> str:
    if not np.isfinite(gain.value + gain.standard_error):
        return f"There are too few independent held-out sets or groups to name a winner by {metric}."
    margin = Score(abs(gain.value), gain.standard_error)
    clear = margin.value > errors * margin.standard_error
    noise = "." if clear else ", which is within noise."
    if gain.value == 0:
        return f"The model ties with the best baseline, {rival}, in {metric}."
    if gain.value > 0:
        return f"The model wins: it beats the best baseline, {rival}, by {margin} in {metric}{noise}"
    advice = f" Fit with --model {rival}." if clear and rival != "constant" else ""
    return f"The baseline {rival} wins: it beats the model by {margin} in {metric}{noise}{advice}"


def _method(problem: Problem, n_sets: int, n_rounds: int, n_folds: int, optimistic: bool) -> str:
    folds = f"held-out sets ({n_rounds} of {n_folds} folds)"
    text = (
        f"Estimates ± one standard error, on {n_sets:,} {folds if problem.validation is None else 'validation sets'}."
    )
    if len(problem.sample) < len(problem.training.emphasis):
        text += f" The baselines were fitted on a sample of {len(problem.sample):,} sets."
    if problem.overlaps:
        return f"{text} They are optimistic: the validation sets share sets or groups with the training sets."
    if optimistic:
        return f"{text} They are optimistic: those sets form one group, and so also chose the model."
    return f"{text} No set is scored by a model or a choice that it took part in."
