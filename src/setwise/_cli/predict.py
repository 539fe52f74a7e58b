import hashlib
from pathlib import Path
from typing import Annotated, Any

import typer

from setwise._cli._common import Data, Device, Json, ModelFile, Threads, print_json, use_threads
from setwise._cli._data import with_reader_flags
from setwise._schema.flags import comma_separated, files_beside
from setwise.errors import InputError, OutputError

Output = Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The CSV or Parquet file to write.")]
EscapeFormulas = Annotated[
    bool, typer.Option(help="In CSV, put an apostrophe before text that a spreadsheet would run.")
]


@with_reader_flags
def command(
    model: ModelFile,
    data: Data,
    output: Annotated[
        str, typer.Option("-o", "--output", metavar="FILE", help="The CSV or Parquet file, or with --into a database.")
    ],
    reading: dict[str, Any],
    into: Annotated[
        str | None, typer.Option(metavar="TABLE", help="Write to this table, in place of its rows of the same cutoff.")
    ] = None,
    interval: Annotated[
        float | None, typer.Option(metavar="LEVEL", help="Add lower and upper, which hold the target this often: 0.9.")
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="P", help="Predict the positive class, or a label, from this probability.")
    ] = None,
    reasons: Annotated[
        int, typer.Option(metavar="N", help="Add reason_1 to reason_N: what moved each prediction most.")
    ] = 0,
    embeddings: Annotated[bool, typer.Option("--embeddings", help="Add a vector that describes each set.")] = False,
    at: Annotated[
        str | None, typer.Option(metavar="T,T", help="Add a survival model's chance of outliving each of these times.")
    ] = None,
    escape_formulas: EscapeFormulas = True,
    threads: Threads = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Write one prediction for each set, or for each row if the model was fitted with --per-element."""
    from setwise._build.write import write_predictions
    from setwise._reading.read import read_sets
    from setwise._render.terminal import counted, say

    times = _times(at)
    _check_output(output, into, [model, data, *files_beside(reading)])

    from setwise._model.loading import load

    use_threads(threads)
    fitted = load(model)
    sets = read_sets(data, like=fitted, **reading)
    asked = {"interval": interval, "threshold": threshold, "embeddings": embeddings, "reasons": reasons}
    table = fitted.predict_table(sets, **asked, at=times, device=device, force=reading.get("force"))
    if into is None:
        write_predictions(output, table, escape_formulas=escape_formulas)
    else:
        _write_back(output, into, table, sets, model)
    if as_json:
        print_json({"output": into or output, "sets": len(sets), "columns": list(table)})
    else:
        say(f"Wrote predictions for {counted(len(sets), 'set')} to {f'the table {into}' if into else output}.")


def _check_output(output: str, into: str | None, inputs: list[Any]) -> None:
    from setwise._build.write import check_table_path
    from setwise._files import check_output
    from setwise._sources.databases.opening import is_database

    if into is not None:
        from setwise._build.write_back import check_destination

        check_destination(output, into)
    elif is_database(output):
        raise OutputError("-o is a database. Name the table to write with --into.")
    else:
        check_table_path(output)
        check_output(output, inputs=inputs)


def _write_back(database: str, into: str, table: dict[str, Any], sets: Any, model: Path) -> None:
    from setwise._build.identity import identity_columns
    from setwise._build.write_back import write_back

    names = list(table)[: len(identity_columns(sets))]
    cutoff = None if sets.cutoffs is None else names[-1]
    write_back(database, into, table, cutoff, hashlib.sha256(model.read_bytes()).hexdigest())


def _times(given: str | None) -> list[float]:
    try:
        return [float(word) for word in comma_separated(given)]
    except ValueError:
        raise InputError(f"--at takes numbers in the unit of the durations, as in 30,90; got {given!r}.") from None
