from pathlib import Path
from typing import Annotated

import typer

from setwise._cli._common import Json, Seed, print_json


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="shop, digits, purchases, or a planted problem.")],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", help="A CSV or Parquet file, or shop.duckdb.")
    ],
    sets: Annotated[
        int | None, typer.Option(min=1, help="How many sets or customers. Default: 2,000, or all digits.")
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Write an example: a shop's database or dated log, handwritten digits, or a problem with a planted answer."""
    import shlex

    from setwise._build.write import check_table_path, write_predictions
    from setwise._files import check_output
    from setwise._render.terminal import say
    from setwise.datasets._shop import QUESTION, write_shop
    from setwise.datasets._table import example_files

    if name == "shop":
        tables = write_shop(output, sets, seed)
        paths, flags, n_sets = [output], QUESTION, len(tables["customers"])
        rows = sum(map(len, tables.values()))
    else:
        check_table_path(output)
        files, flags, n_sets = example_files(name, output, sets, seed)
        for path in files:
            check_output(path)
        for path, table in files.items():
            write_predictions(path, table)
        paths, rows = list(files), len(next(iter(files[output].values())))
    fit = shlex.join(["setwise", "fit", str(output), *flags, "-o", f"{name}.setwise"])
    if as_json:
        written = list(map(str, paths))
        print_json({"output": str(output), "sets": n_sets, "rows": rows, "command": fit, "files": written})
    else:
        say(f"Wrote {n_sets:,} sets with {rows:,} rows to {', '.join(map(str, paths))}. Next:\n  {fit}")
