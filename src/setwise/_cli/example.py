from pathlib import Path
from typing import Annotated

import typer

from setwise._cli._common import Json, Seed, print_json


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="digits, or a planted problem such as closest_pair.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The CSV or Parquet file to write.")],
    sets: Annotated[int | None, typer.Option(min=1, help="How many sets. Default: 2,000, or all digits.")] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Write an example table: handwritten digits, or a planted problem with a known answer."""
    import shlex

    from setwise._render.terminal import say
    from setwise._tables import check_table_path, write_predictions
    from setwise.datasets._table import as_table, example

    check_table_path(output)
    made = example(name, sets, seed)
    write_predictions(output, as_table(made))
    flags = "--set set_id --target target" + (f" --weight {made.roles.weight}" if made.roles.weight else "")
    fit = f"setwise fit {shlex.quote(str(output))} {flags} -o {name}.setwise"
    if as_json:
        print_json({"output": str(output), "sets": len(made), "rows": len(made.values), "command": fit})
    else:
        say(f"Wrote {len(made):,} sets with {len(made.values):,} rows to {output}. Next:\n  {fit}")
