"""What ``setwise fit`` does: from files to a model file, alone or under ``torchrun``."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from setwise._estimators.fit import Data, Files, fit, with_columns
from setwise._infer.roles import with_usual_targets
from setwise._model.summary import FitSummary
from setwise._process import preload_lightgbm
from setwise._reading.read import read_sets, read_within
from setwise._schema.flags import files_beside
from setwise._training.control import checked_threads
from setwise._training.options import Options
from setwise._training.processes import launched_group
from setwise.errors import InputError


def fit_files(
    data: str,
    output: Path,
    options: Options,
    *,
    reading: Mapping[str, Any],
    validation: Path | None,
    validation_reading: Mapping[str, Any],
    report: Path | None,
    resume: bool,
    device: str,
    **others: Any,
) -> FitSummary | None:
    """Read, fit and save. Returns the summary in the one process that writes."""

    def read(more: Mapping[str, list[str]]) -> Data:
        flags = with_usual_targets(with_columns(reading, more), others.get("task"))
        sets = read_within(options.budget, checked_threads(others.get("threads")), data, **flags)
        if validation is None or not sets.roles.target:
            return Data(sets)
        try:
            held_out = read_sets(validation, like=sets, target=sets.roles.target, **validation_reading)
        except InputError as error:
            if reading.get("targets") and not validation_reading.get("targets"):
                error.args = (
                    f"{error} --targets serves only the training sets: --validation-targets is for the others.",
                )
            raise
        return Data(sets, validation=(held_out, None))

    preload_lightgbm()
    inputs = [data, validation, *files_beside(reading), *files_beside(validation_reading)]
    files = Files(output, report, f"{output}.checkpoint", resume, inputs)
    with launched_group(device) as (processes, place):
        model = fit(read, options, files, device=place, processes=processes, **others)
    return None if processes.rank else model.summary
