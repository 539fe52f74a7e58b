"""`fit`: the one way from data to a model, for the estimators and the command line alike."""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from setwise._files import PathLike, check_output
from setwise._model.model import Model
from setwise._render.terminal import say
from setwise._reports.fitted import how_trained, model_of
from setwise._schema.findings import warn_of
from setwise._search.budget import within_budget
from setwise._search.checkpoint import load_checkpoint, resumed
from setwise._search.extensive import for_one_atom, with_growth_decided
from setwise._search.ledger import Checkpoint, Ledger, fingerprint
from setwise._search.plan import check_options, make_plan
from setwise._search.portfolio import DEFAULT_BUDGET
from setwise._search.search import Search, search
from setwise._search.totals import in_totals
from setwise._sets import Sets, schema_of
from setwise._tasks.registry import guess_task
from setwise._tasks.targets import answers_of
from setwise._tasks.task import ClassWeight
from setwise._training.control import controlled
from setwise._training.options import Options
from setwise._training.problem import Problem
from setwise._training.processes import ProcessGroup
from setwise._training.setup import make_problem
from setwise.errors import SetwiseWarning


@dataclass(frozen=True)
class Data:
    """What is learned from. Whatever is None is taken from the sets."""

    sets: Sets
    y: ArrayLike | None = None
    sample_weight: ArrayLike | None = None
    groups: ArrayLike | None = None
    validation: tuple[Sets, ArrayLike | None] | None = None


@dataclass(frozen=True)
class Files:
    """What a fit writes, and the ``inputs`` that it must not overwrite."""

    model: PathLike | None = None
    report: PathLike | None = None
    checkpoint: PathLike | None = None
    resume: bool = True
    inputs: Sequence[PathLike | None] = field(default_factory=tuple)


def fit(
    read: Callable[[Mapping[str, list[str]]], Data],
    options: Options,
    files: Files,
    *,
    task: str | Callable[[np.ndarray], str] | None,
    class_weight: ClassWeight = None,
    verbose: bool = True,
    time_limit: float | None = None,
    processes: ProcessGroup | None = None,
    on_search: Callable[[Search], None] = lambda found: None,
    **limits: Any,
) -> Model:
    """Read, search, score and write. ``read`` is given columns to add to the data flags, as `with_columns` does.

    ``task`` is a name, or a function of the target that gives one, or None for a guess.
    ``on_search`` is shown the finished search.
    """
    began, leads = time.monotonic(), processes is None or processes.rank == 0
    tell = (lambda text: say(text, error=True)) if verbose and leads else lambda text: None
    check_options(options, limits.get("device", "cpu"))
    taken = list(files.inputs)
    for path in filter(None, (files.model, files.checkpoint, files.report)):
        check_output(path, inputs=taken)
        taken.append(path)
    checkpoint = Path(files.checkpoint) if files.checkpoint else None
    stored = load_checkpoint(checkpoint) if checkpoint and files.resume and checkpoint.exists() else None
    data = read({})
    if stored and (flags := stored.data_flags(data.sets)):
        data = read(flags)
    if stored:
        data = replace(data, sets=stored.keeping_its_columns(data.sets))
    sets, target = data.sets, answers_of(data.sets, data.y)[0]
    has_events = sets.roles.event is not None
    if task in (None, "auto") and sets.schema and sets.schema.question and not (options.metric or has_events):
        task = "regression" if target.dtype.kind == "f" else "classification"  # The outcome's type says which.
    task = task(target) if callable(task) else guess_task(target, task, options.metric, has_events=has_events)
    if sets.schema and sets.schema.nesting:
        from setwise._reading.database_summary import overview

        tell("\n".join(overview(sets)))
    elif files.model:
        tables = "".join(f", and {table.offsets[-1]:,} rows of '{name}'" for name, table in sets.tables.items())
        tell(f"Read {len(sets):,} sets, {sets.offsets[-1]:,} rows, {len(sets.columns)} columns{tables}.")
    if files.model:
        unit = " for each row" if sets.roles.per_element else ""
        tell(f"Task: {task} of '{', '.join(sets.roles.target)}'{unit} (--task changes it).")
        if files.resume and not stored:
            tell(f"There is no checkpoint at '{checkpoint}', so the fit starts from the beginning.")
    with controlled(
        "Fitting", verbose=verbose, time_limit=time_limit, began=began, processes=processes, **limits
    ) as control:
        problem = make_problem(
            sets,
            data.y,
            task,
            options.seed,
            metric=options.metric,
            sample_weight=data.sample_weight,
            class_weight=class_weight,
            groups=data.groups,
            validation=data.validation,
            split=options.split,
            effort=float(np.clip(2 * (options.budget or DEFAULT_BUDGET) / DEFAULT_BUDGET, 1, 20)),
            threads=control.threads,
        )
        problem = within_budget(with_growth_decided(problem), options)
        for finding in (finding for finding in problem.findings if finding.code == "extensive"):
            tell(str(finding))
        warn_of((finding for finding in problem.findings if leads and finding not in sets.findings), stacklevel=3)
        if stored and checkpoint:
            state, problem = resumed(stored, checkpoint, problem, options)
        else:
            state = _fresh(problem, options, checkpoint if leads else None)
        ledger = Ledger(state, checkpoint if leads else None)
        found = in_totals(search(for_one_atom(problem), ledger, control), problem)
        how = how_trained(found, ledger.state.entries, options, class_weight)
        fitted = model_of(found, state.schema or schema_of(problem.training.source.sets), how, ledger.state.entries)
        model = fitted.model
        if not leads:
            return model
        if files.model:
            model.save(files.model)
    if not found.complete:
        again = f" To finish, resume from '{checkpoint}' (--resume)." if checkpoint else ""
        why = "was interrupted" if control.interrupted else "reached its time limit"
        warnings.warn(f"The fit {why}, so this is the best model so far.{again}", SetwiseWarning, stacklevel=3)
    elif checkpoint:
        checkpoint.unlink(missing_ok=True)
    on_search(found)
    if files.report:
        from setwise._reports.page import write_report

        write_report(fitted, files.report)
    return model


def _fresh(problem: Problem, options: Options, checkpoint: Path | None) -> Checkpoint:
    """Return the state of a new fit, having moved an earlier one's checkpoint out of its way."""
    plan = make_plan(problem, options)
    if checkpoint and checkpoint.exists():
        aside = next(path for k in count(1) if not (path := Path(f"{checkpoint}.{k}")).exists())
        checkpoint.rename(aside)
        message = f"'{checkpoint}' held an unfinished fit, and is kept as '{aside}'."
        warnings.warn(
            f"{message} To go on with that one, rename it back and pass --resume.", SetwiseWarning, stacklevel=4
        )
    data = fingerprint(problem, preprocessing=problem.preprocessing) if checkpoint else ""
    schema, folds = schema_of(problem.training.source.sets), problem.folds(plan.n_folds)
    return Checkpoint(data, options, plan, problem.preprocessing, (), folds, problem.sample, schema)


def with_columns(flags: Mapping[str, Any], more: Mapping[str, list[str]]) -> dict[str, Any]:
    """Return the data flags with more columns in some of them."""
    joined = dict(flags)
    for flag, names in more.items():
        given = flags.get(flag) or []
        joined[flag] = [*(map(str.strip, given.split(",")) if isinstance(given, str) else given), *names]
    return joined
