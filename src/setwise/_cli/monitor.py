from typing import Any

import typer

from setwise._cli._common import EXIT_CHECK_FAILED, Data, Json, ModelFile, Report, Threads, print_json, use_threads
from setwise._cli._data import with_reader_flags
from setwise._schema.flags import files_beside


@with_reader_flags
def command(
    model: ModelFile,
    data: Data,
    reading: dict[str, Any],
    report: Report = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Say how new data differs from that of training. Exit with 1 if that matters."""
    from setwise._files import check_output
    from setwise._model.loading import load
    from setwise._reports.monitoring import monitor
    from setwise._reports.monitoring_page import show_monitoring, write_monitoring

    if report:
        check_output(report, inputs=[model, data, *files_beside(reading)])
    use_threads(threads)
    fitted = load(model)
    found = monitor(fitted, data, reading)
    if report:
        write_monitoring(found, fitted.summary.metric, report)
    if as_json:
        print_json(found.to_dict())
    else:
        show_monitoring(found, fitted.summary.metric)
    if found.matters:
        raise typer.Exit(EXIT_CHECK_FAILED)
