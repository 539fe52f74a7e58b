"""What ``setwise fit`` does: from files to a model file, alone or under ``torchrun``."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from setwise._estimators.control import controlled
from setwise._estimators.fit import fit_model
from setwise._estimators.options import Options
from setwise._estimators.problem import guess_task, pose
from setwise._estimators.team import launched_team
from setwise._files import check_output
from setwise._model.summary import FitSummary
from setwise._model.targets import target_of
from setwise._render.terminal import say
from setwise._sets import Sets
from setwise._tables import read_sets


def fit_files(
    data: Path,
    output: Path,
    options: Options,
    *,
    reading: Mapping[str, Any],
    validation: Path | None,
    validation_reading: Mapping[str, Any],
    task: str | None,
    class_weight: str | None,
    report: Path | None,
    resume: bool,
    device: str,
    threads: int | None,
    time_limit: float | None,
) -> FitSummary | None:
    """Read, fit and save. Returns the summary in the one process that writes."""
    checkpoint = Path(f"{output}.checkpoint")
    taken = [data, validation, reading.get("targets"), validation_reading.get("targets")]
    for path in filter(None, (output, checkpoint, report)):
        check_output(path, inputs=taken)
        taken.append(path)
    with launched_team(device) as (team, place):
        sets = read_sets(data, **reading)
        target = target_of(sets, None)
        held_out = None if validation is None else (_read_like(validation, sets, validation_reading), None)
        task = guess_task(target, task, options.metric)
        options.check_metric(task)
        if team.rank == 0:
            name = ", ".join(sets.roles.target)
            say(f"Read {len(sets):,} sets, {len(sets.values):,} rows, {len(sets.columns)} columns.", error=True)
            say(f"Task: {task} of '{name}' (--task changes it).", error=True)
            if resume and not checkpoint.exists():
                say(f"There is no checkpoint at '{checkpoint}', so the fit starts from the beginning.", error=True)
        with controlled("Fitting", threads=threads, device=place, time_limit=time_limit, team=team) as control:
            problem = pose(sets, target, task, options.seed, class_weight=class_weight, validation=held_out)
            fit = fit_model(problem, options, control, checkpoint=checkpoint, resume=resume)
            if team.rank:
                return None
            fit.model.save(output)
    if fit.model.summary.complete:
        checkpoint.unlink(missing_ok=True)
    if report:
        from setwise._estimators.report import write_report

        write_report(fit, report, control.device)
    return fit.model.summary


def _read_like(path: Path, sets: Sets, reading: Mapping[str, Any]) -> Sets:
    return read_sets(path, like=sets, target=sets.roles.target, **reading)
