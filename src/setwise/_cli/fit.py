from pathlib import Path
from typing import Annotated, Any

import typer

from setwise._cli._common import Data, Device, Json, Report, Seed, Task, Threads, TimeLimit, print_json
from setwise._cli._data import with_data_flags
from setwise.errors import InputError


@with_data_flags
def command(
    data: Data,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="MODEL", help="The model file to write.")],
    reading: dict[str, Any],
    task: Task = None,
    model: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="auto, linear, trees, cuts, forest, periodic, kernel, nearest, tokens, deepsets, shallow, peaks, "
            "pairwise, distances, attention or measure.",
        ),
    ] = "auto",
    metric: Annotated[str | None, typer.Option(metavar="NAME", help="{metrics}. Default: the first.")] = None,
    validation: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Sets to choose and score on, in place of folds.")
    ] = None,
    validation_targets: Annotated[
        Path | None, typer.Option(metavar="FILE", help="As --targets, for the validation sets.")
    ] = None,
    class_weight: Annotated[
        str | None, typer.Option(metavar="balanced", help="Give every class the same total weight.")
    ] = None,
    width: Annotated[int | None, typer.Option(help="How many features a network pools.")] = None,
    epochs: Annotated[float | None, typer.Option(help="Passes for each network. Default: a budget of steps.")] = None,
    members: Annotated[int | None, typer.Option(help="Folds to train on; 1 is smallest and quickest.")] = None,
    batch_size: Annotated[int | None, typer.Option(help="The mean number of sets in a batch.")] = None,
    pooling: Annotated[
        str | None, typer.Option(metavar="NAME", help="sum, mean or max alone, to carry over to other set sizes.")
    ] = None,
    bits: Annotated[int | None, typer.Option(help="Train with weights of 2 to 8 bits, beside a float twin.")] = None,
    integer: Annotated[
        bool, typer.Option("--integer", help="Train a plain DeepSets that computes in integers, for C or an FPGA.")
    ] = False,
    max_weights: Annotated[
        int | None, typer.Option(metavar="N", help="With --integer: choose widths that need at most N weights.")
    ] = None,
    max_size: Annotated[
        int | None, typer.Option(metavar="N", help="With --integer: prove accumulators for sets of up to N rows.")
    ] = None,
    sparsity: Annotated[float, typer.Option(help="From 0 to 1: a penalty that switches whole neurons off.")] = 0.0,
    budget: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Wait this long on two cores. Default: 90 and up.")
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="time or random. Default: time where cutoffs differ.")
    ] = None,
    seed: Seed = 0,
    threads: Threads = None,
    device: Device = "cpu",
    time_limit: TimeLimit = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the jobs on this Dask scheduler's workers.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from MODEL.checkpoint.")] = False,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Fit a model that predicts a target for each set, or for each of its rows."""
    from setwise._training.options import Options

    training = width, epochs, members, batch_size, seed
    options = Options(model, metric, *training, pooling, bits, sparsity, budget, split, integer, max_weights, max_size)

    from setwise._estimators.files import fit_files
    from setwise._render.terminal import say
    from setwise._reports.verdict import show_summary

    if validation_targets and not validation:
        raise InputError("--validation-targets holds the targets of --validation. Give that file too.")
    shared = {key: reading[key] for key in ("tables", "cutoff", "skip_unlabelled") if key in reading}
    summary = fit_files(
        data,
        output,
        options,
        reading=reading,
        validation=validation,
        validation_reading=shared | {"targets": validation_targets},
        task=task,
        class_weight=class_weight,
        report=report,
        resume=resume,
        device=device,
        threads=threads,
        time_limit=time_limit,
        scheduler=scheduler,
    )
    if summary is not None and as_json:
        print_json(summary.to_dict())
    elif summary is not None:
        show_summary(summary)
        say(f"Wrote {output}" + (f" and {report}." if report else "."))
