from pathlib import Path
from typing import Annotated, Any

import typer

from setwise._cli._common import Data, Device, Json, ModelFile, Threads, print_json, use_threads
from setwise._cli._data import with_reader_flags
from setwise._schema.flags import files_beside

Output = Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The CSV or Parquet file to write.")]
EscapeFormulas = Annotated[
    bool, typer.Option(help="In CSV, put an apostrophe before text that a spreadsheet would run.")
]


@with_reader_flags
def command(
    model: ModelFile,
    data: Data,
    output: Output,
    reading: dict[str, Any],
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
    escape_formulas: EscapeFormulas = True,
    threads: Threads = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Write one prediction for each set, or for each row if the model was fitted with --per-element."""
    from setwise._build.write import check_table_path, write_predictions
    from setwise._files import check_output
    from setwise._reading.read import read_sets
    from setwise._render.terminal import counted, say

    check_table_path(output)
    check_output(output, inputs=[model, data, *files_beside(reading)])

    from setwise._model.loading import load

    use_threads(threads)
    fitted = load(model)
    sets = read_sets(data, like=fitted, **reading)
    asked = {"interval": interval, "threshold": threshold, "embeddings": embeddings, "reasons": reasons}
    table = fitted.predict_table(sets, **asked, device=device, force=reading.get("force"))
    write_predictions(output, table, escape_formulas=escape_formulas)
    if as_json:
        print_json({"output": str(output), "sets": len(sets), "columns": list(table)})
    else:
        say(f"Wrote predictions for {counted(len(sets), 'set')} to {output}.")
