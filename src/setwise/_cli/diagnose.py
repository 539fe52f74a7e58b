from typing import Annotated, Any

import typer

from setwise._cli._common import EXIT_UNDECIDED, Data, Device, Json, Report, Seed, Task, Threads, TimeLimit, print_json
from setwise._cli._data import with_data_flags
from setwise._schema.flags import files_beside


@with_data_flags
def command(
    data: Data,
    reading: dict[str, Any],
    task: Task = None,
    min_gain: Annotated[float, typer.Option(help="The share of the error that is worth having.")] = 0.05,
    questions: Annotated[
        str, typer.Option(metavar="A,B", help="Which questions to ask.")
    ] = "pairs,width,feature_learning,size_transfer",
    seed: Seed = 0,
    threads: Threads = None,
    device: Device = "cpu",
    time_limit: TimeLimit = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Find out which network a table needs."""
    from setwise._diagnosis.report import fit_command, write_report
    from setwise._diagnosis.run import diagnose
    from setwise._files import check_output
    from setwise._infer.roles import with_usual_targets
    from setwise._reading.read import read_sets
    from setwise._render.terminal import say

    if report:
        check_output(report, inputs=[data, *files_beside(reading)])
    diagnosis = diagnose(
        read_sets(data, **with_usual_targets(reading, task)),
        task=task,
        min_gain=min_gain,
        questions=[key.strip() for key in questions.split(",")],
        time_limit=time_limit,
        seed=seed,
        threads=threads,
        device=device,
    )
    advice = fit_command(diagnosis, data, reading | {"task": task})
    if as_json:
        print_json(diagnosis.to_dict() | {"command": advice})
    else:
        say(f"\n{diagnosis}\n\nNext:\n  {advice}")
    if report:
        write_report(diagnosis, report, advice)
    if any(finding.reason == "out of time" for finding in diagnosis.findings.values()):
        raise typer.Exit(EXIT_UNDECIDED)
