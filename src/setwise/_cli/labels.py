from typing import Any

from setwise._cli._common import Data, Json, print_json
from setwise._cli._data import with_data_flags
from setwise._cli.predict import EscapeFormulas, Output
from setwise._schema.flags import files_beside


@with_data_flags
def command(
    data: Data,
    output: Output,
    reading: dict[str, Any],
    escape_formulas: EscapeFormulas = True,
    as_json: Json = False,
) -> None:
    """Write the sets that a question about a database gives: the entity's key, cutoff and target."""
    from setwise._build.write import check_table_path, write_predictions
    from setwise._files import check_output
    from setwise._reading.database import read_labels
    from setwise._render.terminal import counted, say

    check_table_path(output)
    check_output(output, inputs=[data, *files_beside(reading)])
    table = read_labels(data, **reading)
    write_predictions(output, table, escape_formulas=escape_formulas)
    n_sets, n_cutoffs = len(table["target"]), len(set(table["cutoff"].tolist()))
    if as_json:
        print_json({"output": str(output), "sets": n_sets, "cutoffs": n_cutoffs, "columns": list(table)})
    else:
        say(f"Wrote {counted(n_sets, 'set')} at {counted(n_cutoffs, 'cutoff')} to {output}.")
