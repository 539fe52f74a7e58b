"""Scores a fit beside its baselines, and says in plain words which won."""

from typing import Any

import numpy as np
from scipy.special import stdtrit

from setwise._arrays import Segments
from setwise._jit import map_threads
from setwise._learners.integer.formats import size_of
from setwise._learners.networks.size import network_size
from setwise._model.summary import FitSummary
from setwise._render.terminal import print_table, say
from setwise._reports.uncertainty import inflation
from setwise._schema.findings import Finding
from setwise._search.blend import Chooser
from setwise._search.portfolio import BASELINES
from setwise._search.search import Search
from setwise._sets import schema_of
from setwise._tasks.metrics import Score, summarise


def summarise_fit(found: Search) -> tuple[FitSummary, np.ndarray, np.ndarray]:
    """Return the summary, and the model's cross-fitted predictions and decisions that it rests on."""
    problem, truth, task = found.problem, found.chooser.truth, found.problem.task
    predictions, optimistic = found.chooser.cross_fitted(problem.seed)
    if problem.per_element:
        owners = found.splits[0].scored.owners(
            np.concatenate([split.held_out for split in found.splits[: 1 if problem.validation else None]])
        )
        sets = Segments(owners, owners[-1] + 1, np.ones((len(owners), 1)))
        for name, (predicted, _) in predictions.items():
            if (agreed := task.together(predicted, sets)) is not predicted:
                predictions[name] = agreed, task.decide(agreed, found.choice.factors[name])
    draws, dropped = truth.draws(inflation=inflation(found, predictions)), _dropped(found)
    threads = problem.training.source.threads
    each_scores = map_threads(lambda each: truth.scores(*each, draws), predictions.values(), threads)
    scores = dict(zip(predictions, each_scores, strict=True)) | dropped
    baselines = [name for name in BASELINES if name in predictions]
    names = ["model", *(name for name in found.results if name not in BASELINES), *baselines[::-1]]
    compared = ["model", *baselines]
    merits = map_threads(lambda name: truth.merit(*predictions[name], draws), compared, threads)
    values = dict(zip(compared, merits, strict=True))
    rivals = [name for name in baselines if list(found.choice.shares) != [name]]
    rival = max(rivals, key=lambda name: np.nan_to_num(values[name][0], nan=-np.inf))
    gain = summarise(values["model"] - values[rival])
    n_groups = max(len(np.unique(truth.groups)), 2)
    # How many standard errors make a difference clear. A bootstrap over few groups is too narrow.
    errors = stdtrit(n_groups - 1, 0.975) * (n_groups / (n_groups - 1)) ** 0.5
    verdict, lead = _verdict(gain, rival, task.metric, errors), summarise(values["model"] - values["constant"])
    if unscorable := task.why_unscorable(truth.y):
        verdict = unscorable
    elif rival != "constant" and lead.value <= errors * lead.standard_error:
        verdict += " It is not clearly better than a constant either: these columns may say little about the target."
    doubts = task.doubts(
        truth, predictions["model"][0], problem.training.truth, "rows" if problem.per_element else "sets"
    )
    findings = [finding for finding in problem.training.source.sets.findings if not finding.rule.leaves_out]
    findings += problem.findings
    findings += [Finding("thin_estimate", figures={"reason": reason}) for reason in doubts]
    told = {str(finding): finding.without_examples() for finding in findings if finding.rule.warn}
    summary = FitSummary(
        task=task.name,
        metric=task.metric,
        n_sets=_n_sets(found),
        scores={name: scores[name] for name in names},
        positive_class=task.positive_class,
        blend=found.choice.shares,
        winner=rival if gain.value < 0 else "model",
        verdict=verdict,
        method=_method(found, optimistic, list(dropped)),
        optimistic=optimistic,
        complete=found.complete,
        n_trained=found.n_trained,
        sizes=_sizes(found),
        warnings=tuple(map(str, told.values())),
        left_out=schema_of(problem.training.source.sets).left_out,
        findings=tuple(finding.to_dict() for finding in told.values()),
    )
    return summary, *predictions["model"]


def _dropped(found: Search) -> dict[str, dict[str, Score]]:
    """Return the scores of the candidates that were dropped, on the folds that they were screened on."""
    results = {name: each for name, each in found.results.items() if name not in found.chooser.outputs}
    if not results:
        return {}
    splits = found.splits[: min(map(len, results.values()))]
    chooser = Chooser.of(results | {"constant": found.results["constant"]}, ["constant"], splits)
    predictions, draws = chooser.cross_fitted(found.problem.seed)[0], chooser.truth.draws()
    return {name: chooser.truth.scores(*predictions[name], draws) for name in results}


def _n_sets(found: Search) -> int:
    return sum(len(split.held_out) for split in found.splits[: 1 if found.problem.validation else None])


def _sizes(found: Search) -> dict[str, dict[str, Any]]:
    """Return the sizes of a quantized or sparse network and of its float twin."""
    names = [name for name in found.chooser.outputs if name not in BASELINES]
    if "integer" in names:
        mean_size = float(found.problem.training.source.masses.mean())
        return {name: size_of(found.members(name)[0], mean_size) for name in names}
    first = found.members(names[0])[0] if names else None
    wanted = "float" in names or getattr(first, "bits", None)
    return {name: network_size(found.members(name)) for name in names} if wanted else {}


def show_summary(summary: FitSummary) -> None:
    """Print the scores, the choice and the verdict."""
    print_table(*summary.table(3))
    say(summary.method, style="dim")
    if summary.sizes:
        print_table(*summary.size_table())
    if "integer" in summary.sizes:
        print_table(*summary.format_table())
    for note in summary.size_notes():
        say(note, style="dim")
    say(summary.choice)
    say(summary.verdict, style="bold")
    for finding in summary.findings:
        if finding["code"] == "thin_estimate":  # The others were raised before training began.
            say(f"Warning: {finding['message']}", style="yellow")


def _verdict(gain: Score, rival: str, metric: str, errors: float) -> str:
    if not np.isfinite(gain.value + gain.standard_error):
        return f"There are too few independent held-out sets or groups to name a winner by {metric}."
    margin = Score(abs(gain.value), gain.standard_error)
    if gain.value == 0:
        return f"The model ties with the best baseline, {rival}, in {metric}."
    if margin.value <= errors * margin.standard_error:
        side = "lead" if gain.value > 0 else "lag"
        return f"The model ties with the best baseline, {rival}: its {side} of {margin} in {metric} is within noise."
    if gain.value > 0:
        return f"The model wins: it beats the best baseline, {rival}, by {margin} in {metric}."
    advice = f" Fit with --model {rival}." if rival not in ("constant", "repeat") else ""
    return f"The baseline {rival} wins: it beats the model by {margin} in {metric}.{advice}"


def _method(found: Search, optimistic: bool, dropped: list[str]) -> str:
    problem, n_rounds = found.problem, len(found.splits)
    parted = problem.timeline is not None and problem.timeline.is_parted
    where = "validation sets" if problem.validation else f"held-out sets ({n_rounds} of {found.n_folds} folds)"
    rows = f"{len(found.chooser.weights):,} rows of " if problem.per_element else ""
    if problem.timeline is not None:
        where = f"sets of the latest {f'{n_rounds} periods' if n_rounds > 1 and not parted else 'period'}"
    text = f"Estimates ± one standard error, on {rows}{_n_sets(found):,} {where}."
    if problem.timeline is not None:
        if parted:
            text += " Validation ran forward in time and on other ids, since an id's windows may overlap"
            text += "." if schema_of(problem.training.source.sets).horizon else " (--horizon says how long they are)."
        else:
            text += " Validation ran forward in time: each period was predicted from earlier ones alone."
        text += " The final model was then trained on all periods." if found.refits else ""
    if len(problem.sample) < len(problem.training.source.sets):
        text += f" All learners but networks were tried on a sample of {len(problem.sample):,} sets,"
        share = "all " if found.n_trained == len(problem.training.source.sets) else ""
        text += f" and the model learnt from {share}{found.n_trained:,}."
    if "repeat" in found.results:
        text += " The baseline repeat predicts the outcome of the last window."
    text += "".join(f" {finding}" for finding in problem.findings if finding.code == "equal_sets")
    if dropped:
        text += f" Dropped after the first folds, and scored on those alone: {', '.join(dropped)}."
    if optimistic:
        return f"{text} They are optimistic: those sets form one group, and so also chose the model."
    return f"{text} No set is scored by a model that was trained on it, or by a blend that it helped to choose."
