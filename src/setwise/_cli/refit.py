from pathlib import Path
from typing import Annotated, Any

import typer

from setwise._cli._common import Data, Device, Json, ModelFile, Threads, print_json
from setwise._cli._data import with_reader_flags
from setwise._schema.flags import files_beside


@with_reader_flags
def command(
    model: ModelFile,
    data: Data,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="NEW", help="The new model's file, not MODEL.")],
    reading: dict[str, Any],
    threads: Threads = None,
    device: Device = "cpu",
    as_json: Json = False,
) -> None:
    """Train a model's question and blend on newer data, with no search, and score it beside the old one."""
    from setwise._files import check_output

    check_output(output, inputs=[model, data, *files_beside(reading)])

    from setwise._estimators.refit import refit
    from setwise._model.loading import load
    from setwise._render.terminal import print_table, say

    found = refit(load(model), data, reading, device=device, threads=threads)
    found.model.save(output)
    if as_json:
        print_json(found.to_dict() | {"output": str(output)})
        return
    header, rows = found.comparison.table(3)
    print_table(header, [["new" if name == "model" else name, *scores] for name, *scores in rows])
    say(found.method)
    say(f"Wrote {output}.")
