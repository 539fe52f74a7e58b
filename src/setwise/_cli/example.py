from pathlib import Path
from typing import Annotated

import typer

from setwise._cli._common import Json, Seed, print_json


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="digits, purchases, or a planted problem: closest_pair.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The CSV or Parquet file to write.")],
    sets: Annotated[
        int | None, typer.Option(min=1, help="How many sets or customers. Default: 2,000, or all digits.")
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Write an example: handwritten digits, a shop's dated log, or a planted problem with a known answer."""
    import shlex

    from setwise._build.write import check_table_path, write_predictions
    from setwise._files import check_output
    from setwise._render.terminal import say
    from setwise.datasets._table import example_files

    check_table_path(output)
    files, flags, n_sets = example_files(name, output, sets, seed)
    for path in files:
        check_output(path)
    for path, table in files.items():
        write_predictions(path, table)
    fit = shlex.join(["setwise", "fit", str(output), *flags, "-o", f"{name}.setwise"])
    rows = len(next(iter(files[output].values())))
    if as_json:
        written = list(map(str, files))
        print_json({"output": str(output), "sets": n_sets, "rows": rows, "command": fit, "files": written})
    else:
        say(f"Wrote {n_sets:,} sets with {rows:,} rows to {', '.join(map(str, files))}. Next:\n  {fit}")
