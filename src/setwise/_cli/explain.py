from typing import Annotated, Any

import typer

from setwise._cli._common import Data, Device, Json, ModelFile, Report, Threads, print_json, use_threads
from setwise._cli._data import with_reader_flags
from setwise._cli.predict import EscapeFormulas, Output
from setwise._schema.flags import files_beside


@with_reader_flags
def command(
    model: ModelFile,
    data: Data,
    output: Output,
    reading: dict[str, Any],
    only: Annotated[
        str | None, typer.Option(metavar="ID,ID", help="The sets to explain. Write an id of two columns as A/B.")
    ] = None,
    report: Report = None,
    escape_formulas: EscapeFormulas = True,
    threads: Threads = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Write each row's effect on its set's prediction. --json and --report add each set's leading columns."""
    from setwise._build.write import check_table_path, write_predictions
    from setwise._files import check_output
    from setwise._reading.read import read_sets
    from setwise._render.terminal import counted, say

    check_table_path(output)
    inputs: list[Any] = [model, data, *files_beside(reading)]
    check_output(output, inputs=inputs)
    if report:
        check_output(report, inputs=[*inputs, output])

    from setwise._model.loading import load

    use_threads(threads)
    fitted = load(model)
    sets = fitted._batch(read_sets(data, like=fitted, **reading), {"force": reading.get("force")})
    found = fitted._explained(sets, only, device)
    write_predictions(output, table := found.table(), escape_formulas=escape_formulas)
    if report:
        from setwise._reports.places import ignored_coordinates
        from setwise._reports.rows import write_explanation

        ignored = ignored_coordinates(data, found.sets, reading)
        write_explanation(found, report, chosen=only is not None, ignored=ignored)
    n_sets, n_rows = len(found.sets), len(table["effect"])
    if as_json:
        sizes = {"sets": n_sets, "rows": n_rows}
        print_json({"output": str(output), **sizes, "columns": list(table), "leading_columns": found.by_set()})
    else:
        page = f", and {report}" if report else ""
        say(f"Wrote the effects of {counted(n_rows, 'row')} in {counted(n_sets, 'set')} to {output}{page}.")
