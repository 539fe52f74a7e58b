"""From a user's sets, targets and weights to a `Problem`: every check, the audit, and the preprocessing."""

from dataclasses import replace
from typing import Any

import numpy as np

from setwise._audit.copies import Signatures, with_copies_together
from setwise._audit.leaks import find_leaks
from setwise._audit.leaving import leave_out, like_training, unless_kept
from setwise._audit.near_copies import with_near_copies_together
from setwise._audit.validation import check_no_overlap, closed_before, unshared
from setwise._audit.windows import finished, horizon_of
from setwise._columns.preprocessing import Preprocessing, tables_of
from setwise._columns.running import overlap_heavily
from setwise._schema.findings import Finding, Findings
from setwise._sets import Sets, id_numbers, offsets_from_sizes, schema_of
from setwise._tasks.registry import TASKS, check_metric
from setwise._tasks.regression import Regression
from setwise._tasks.targets import answers_of, by_id, checked_groups, checked_sample_weights, target_names
from setwise._tasks.task import ClassWeight, Task, WeightedTargets
from setwise._training import samples
from setwise._training.problem import Labelled, Problem
from setwise._training.source import Source
from setwise._training.timeline import Timeline
from setwise.errors import InputError

# With fewer groups than this, forward validation parts the ids instead.
_MANY_GROUPS = 20


def make_problem(
    sets: Sets,
    y: Any,
    task_name: str,
    seed: int,
    *,
    metric: str | None = None,
    sample_weight: Any = None,
    class_weight: ClassWeight = None,
    groups: Any = None,
    validation: tuple[Sets, Any] | None = None,
    split: str | None = None,
    effort: float = 1.0,
    threads: int = 1,
) -> Problem:
    """Return the problem. ``effort`` scales the bound on its sample."""
    check_metric(metric, task_name)
    if class_weight is not None and task_name != "classification":
        Findings().add("option_does_not_apply", option="--class-weight", what=task_name)
    if sets.roles.per_element and sets.cutoffs is not None:
        raise InputError("--per-element cannot be combined with --cutoff, which repeats rows. Use --split time.")
    kind, names = TASKS[task_name], target_names(sets, y)
    if sets.roles.event and y is None and not kind.takes_events:
        raise InputError(f"The target is a duration with an event, not {task_name}. Use SetSurvival, or no --task.")
    target, known = answers_of(sets, y)
    named = sets.groups if groups is None else np.asarray(by_id(groups, sets, "groups"))
    target, weights, numbers = (
        kind.gathered(target, names),
        checked_sample_weights(sample_weight, sets),
        checked_groups(named, sets),
    )
    found = Findings()
    kept = weights != 0
    if known is not None:
        kept &= np.bincount(sets.set_index[known], minlength=len(sets)) > 0
    if sets.cutoffs is not None:
        kept &= _with_usable_windows(sets, kind.of(target, metric, class_weight), target, validation, found)
    elif schema_of(sets).horizon and not schema_of(sets).nesting:
        found.add("horizon_without_cutoffs")
    if not kept.all():
        target, known = _kept_answers(sets, target, known, kept)
        sets, weights, numbers = sets[kept], weights[kept], numbers[kept]
        named = None if named is None else named[kept]
    if len(sets) < 2:
        raise InputError("Got 1 sample, a single set, and fitting needs several. Check the column that names the sets.")
    if validation is not None and split is not None:
        found.add("option_does_not_apply", option="--split", what="a fit with --validation, which is its split")
    last, random = samples.last_times(sets), np.random.default_rng(seed)
    timeline = _timeline(sets, last, split, numbers, seed) if validation is None else None
    if validation is None and timeline is None and np.ptp(numbers) == 0:
        raise InputError("All sets are in one group, so none can be held out. Drop --group, or give --validation.")
    task = kind.of(target, metric, class_weight)
    encoded, leaks = task.encode(target), find_leaks(sets, target if known is None else _for_every_row(target, known))
    told = [finding for finding in sets.findings if finding.rule.leaves_out]
    findings = unless_kept([*told, *leaks], schema_of(sets).keep)
    sets = leave_out(sets, findings)
    findings += found
    if (negative := weights < 0).any():
        findings.append(Finding("negative_weights", figures={"count": int(negative.sum()), "total": len(sets)}))
    if known is not None:
        task = task.for_rows(encoded, sets.set_index[known], 1 if sets.weights is None else sets.weights[known])
    given_groups = numbers
    if validation is None and timeline is None:
        signatures = Signatures(sets)
        numbers, copies = with_copies_together(signatures, numbers, encoded if known is None else None)
        findings += copies
        if known is None:
            numbers, copies = with_near_copies_together(signatures, numbers, task.as_numbers(encoded))
            findings += copies

    # Ages count back from the latest row in training, so the sample must hold it.
    sample = np.union1d(samples.sample_of(sets, random), np.nan_to_num(last, nan=-np.inf).argmax(0))
    # A database's sets come summarised, and hold only a few recent rows.
    running = not schema_of(sets).nesting and overlap_heavily(tables_of(sets))
    fitted = Preprocessing.fit(sets[samples.with_rare_cells(sets, sample)], running=running, threads=threads)
    truth = truth_of(sets, task, encoded, known, weights, numbers)
    factors = task.class_factors(class_weight, encoded, truth.weights)
    training, held_out = _labelled(Source(sets, fitted), truth, known, factors), None
    by_set = (
        truth
        if known is None
        else WeightedTargets(Regression("rmse", np.ones(1)), abs(weights)[:, None], abs(weights), numbers)
    )
    width = len(fitted.scales.centre) * (1 if known is None else sets.sizes.mean())
    sample = samples.statistics_sample(
        by_set.task.strata(by_set.y), width / effort, random, int(samples.MOST_SETS * effort)
    )
    if validation is not None:
        other, given = like_training(validation[0], sets), validation[1]
        answers, mask = answers_of(other, given, names)
        answers = task.encode(kind.gathered(answers, names))
        fitted.view(other[:1])  # Refuses sets that lack a table, a column or their cutoffs.
        found = Findings()
        usable = unshared(sets, other, named, found)
        if mask is None:
            usable &= finished(other, task.as_numbers(answers), found)
            check_no_overlap(sets, other, task.as_numbers(encoded), task.as_numbers(answers), found)
        findings += found
        answers, mask = _kept_answers(other, answers, mask, usable)
        other = other if usable.all() else other[usable]
        theirs = truth_of(other, task, answers, mask, checked_sample_weights(None, other), checked_groups(None, other))
        held_out = _labelled(Source(other, fitted), theirs, mask, factors)
    return Problem(training, held_out, sample, by_set, timeline, tuple(findings), seed, given_groups)


def _with_usable_windows(
    sets: Sets, task: Task, target: np.ndarray, validation: tuple[Sets, Any] | None, findings: Findings
) -> np.ndarray:
    """Return which sets' windows are finished, and close before any later validation sets begin."""
    usable = finished(sets, task.as_numbers(task.encode(target)), findings)
    return usable if validation is None else usable & closed_before(sets, validation[0], findings)


def _kept_answers(
    sets: Sets, answers: np.ndarray, known: np.ndarray | None, kept: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return what `answers_of` gives for the ``kept`` sets alone."""
    if known is None:
        return answers[kept], None
    rows = kept[sets.set_index]
    return answers[rows[known]], known[rows]


def truth_of(
    sets: Sets, task: Task, y: np.ndarray, known: np.ndarray | None, weights: np.ndarray, groups: np.ndarray
) -> WeightedTargets:
    """Return the `WeightedTargets` of sets, or of their ``known`` rows, which take their set's weight and group."""
    if known is not None:
        owners = sets.set_index[known]
        weights, groups = weights[owners] * (1 if sets.weights is None else sets.weights[known]), groups[owners]
    return WeightedTargets(task, y, abs(weights), groups, np.sign(weights) if (weights < 0).any() else None)


def _labelled(source: Source, truth: WeightedTargets, known: np.ndarray | None, factors: np.ndarray) -> Labelled:
    in_loss = truth.weights * (factors[truth.task.strata(truth.y)] if np.ptp(factors) else factors[0])
    truth = replace(truth, weights=truth.weights / truth.weights.mean())
    counts = None if known is None else np.bincount(source.sets.set_index[known], minlength=len(source.sets))
    return Labelled(
        source, truth, in_loss / in_loss.mean(), known, None if counts is None else offsets_from_sizes(counts)
    )


def _for_every_row(target: np.ndarray, known: np.ndarray) -> np.ndarray:
    numeric = target.dtype.kind in "biuf"
    whole = np.full((len(known), *target.shape[1:]), np.nan if numeric else None)
    whole[known] = target
    return whole


def _timeline(sets: Sets, last: np.ndarray, split: str | None, groups: np.ndarray, seed: int) -> Timeline | None:
    """Return the sets' places in time if validation is to run forward: their cutoffs, or else their last rows'."""
    if split != "random" and sets.cutoffs is not None and np.ptp(sets.cutoffs) > 0:
        horizon = horizon_of(sets)
        owners = groups if len(np.unique(groups)) >= _MANY_GROUPS else id_numbers(sets)
        return Timeline(sets.cutoffs, horizon.after(sets.cutoffs) if horizon else None, owners, seed)
    if split != "time":
        return None
    times = np.fmax.reduce(last, axis=1, initial=-np.inf)
    if times.max() == times.min():
        raise InputError("--split time needs sets that end at different times. Name the column of times with --time.")
    return Timeline(times, None, groups, seed)
