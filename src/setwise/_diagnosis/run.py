"""`diagnose`."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from setwise._diagnosis.questions import ASK
from setwise._diagnosis.results import QUESTIONS, Diagnosis, Finding
from setwise._diagnosis.scorer import FoldScorer, OutOfTime
from setwise._files import PathLike, check_output
from setwise._schema.findings import warn_of
from setwise._search.pool.pool import Pool
from setwise._sources.arrays import as_sets
from setwise._tasks.registry import TASKS, guess_task
from setwise._tasks.targets import target_of
from setwise._training.control import controlled
from setwise._training.options import Options
from setwise._training.samples import sample_of
from setwise._training.setup import make_problem
from setwise.errors import InputError, LimitError, check_word

_LEAST_GROUPS = 40


def diagnose(
    sets: Any,
    y: ArrayLike | None = None,
    *,
    task: str | None = None,
    min_gain: float = 0.05,
    questions: Sequence[str] = tuple(QUESTIONS),
    time_limit: float | None = None,
    seed: int = 0,
    threads: int | None = None,
    device: str = "cpu",
    report: PathLike | None = None,
    verbose: bool = True,
) -> Diagnosis:
    """Find out whether a table needs pairs, width and learned features, and whether a model carries over in size.

    Each answer compares trained models on the same held-out sets. ``yes`` means that the gain is at least
    ``min_gain`` and its 95% interval excludes zero. ``no`` means that the interval excludes ``min_gain``. For
    ``size_transfer`` the gain is that of training on large sets, so there ``yes`` is the one that rules a gain out.

    Args:
        sets: Whatever the estimators take. Groups stay on one side of every split.
        y: The target. By default the sets' own.
        task: As for ``setwise fit``, if the target is one class or numbers. By default guessed from the target.
        min_gain: The share of the error that is worth having.
        questions: Which of ``pairs``, ``width``, ``feature_learning`` and ``size_transfer`` to ask.
        time_limit: Seconds after which the remaining questions are left inconclusive, as by Ctrl-C.
        report: Where to write an HTML page with the curves.
        verbose: Whether to show a progress bar.

    Examples:
        >>> sets = list(np.random.default_rng(0).normal(size=(60, 4, 1)))
        >>> diagnosis = diagnose(sets, [rows.mean() for rows in sets], questions="size_transfer", verbose=False)
        >>> diagnosis.size_transfer.headline  # All these sets have one size.
        'inconclusive (all of one size)'
    """
    sets, seed = as_sets(sets), Options(seed=seed).seed
    if task is None and sets.roles.event:
        task = guess_task(target_of(sets, y), None, None, has_events=True)
    undiagnosed = TASKS[task].undiagnosed if task in TASKS else None
    if sets.roles.per_element or undiagnosed:
        what = undiagnosed or "a target for each row"
        raise InputError(f"diagnose does not take {what}, only one class or numbers for each set. Use fit.")
    target, questions = target_of(sets, y), [questions] if isinstance(questions, str) else list(questions)
    if not 0 < min_gain < 1:
        raise InputError(f"min_gain is a share of the error, between 0 and 1; got {min_gain}. For 5%, give 0.05.")
    for key in questions:
        check_word("A question", key, tuple(QUESTIONS))
    if report:
        check_output(report)
    task, sample = guess_task(target, task, None), sample_of(sets, np.random.default_rng(seed))
    findings = {key: Finding.unanswered("not asked", "This question was left out.") for key in QUESTIONS}
    with (
        controlled("Diagnosing", threads=threads, device=device, time_limit=time_limit, verbose=verbose) as control,
        Pool(control) as pool,
    ):
        problem = make_problem(sets[sample], target[sample], task, seed)
        warn_of(finding for finding in problem.findings if finding not in sets.findings)
        scorer, n_groups = FoldScorer(problem, pool, min_gain), len(np.unique(problem.training.truth.groups))
        asked = [key for key in ASK if key in questions]
        ends = np.cumsum([0] + [ASK[key][1] * len(scorer.splits) for key in asked])
        for key, first, last in zip(asked, ends, ends[1:], strict=False):
            rounds = count(first + 1)
            scorer.on_round = lambda name: control.show(min(next(rounds), last) / ends[-1], f"{key}: {name}")  # noqa: B023
            findings[key] = _answer(key, scorer, n_groups)
        control.show(1.0, "")
    error = "log_loss" if problem.task.labels else "rmse"
    options = _options(findings)
    diagnosis = Diagnosis(**findings, error=error, min_gain=min_gain, n_sets=len(sample), options=options)
    if report:
        from setwise._diagnosis.report import write_report

        write_report(diagnosis, report)
    return diagnosis


def _answer(key: str, scorer: FoldScorer, n_groups: int) -> Finding:
    if n_groups < _LEAST_GROUPS:
        needs = f"A comparison needs {_LEAST_GROUPS} independent sets or groups, and there are {n_groups}."
        return Finding.unanswered("too few sets", needs)
    try:
        return ASK[key][0](scorer)
    except OutOfTime:
        return Finding.unanswered("out of time", "The run was stopped before this question was answered.")
    except LimitError as error:
        return Finding.unanswered("sets too large", str(error))


def _options(findings: dict[str, Finding]) -> dict[str, Any]:
    """Name one network only where it is known to be right and beats the baselines. Otherwise ``auto`` is safer."""
    pairs, width = findings["pairs"], findings["width"]
    model = {"yes": "pairwise", "no": "deepsets"}.get(str(pairs.verdict))
    if model not in pairs.errors or pairs.errors[model] > min(pairs.errors["trees"], pairs.errors["linear"]):
        return {"model": "auto"}
    if model == "deepsets" and isinstance(width.verdict, int):
        return {"model": model, "width": 2 * width.verdict}
    return {"model": model}
