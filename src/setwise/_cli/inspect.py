from pathlib import Path
from typing import Annotated, Any

import typer

from setwise._cli._common import Json, print_json
from setwise._cli._data import with_data_flags


@with_data_flags
def command(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A table of sets, or a folder of Parquet files.")],
    reading: dict[str, Any],
    as_json: Json = False,
) -> None:
    """Show how a file is read: its sets, columns and missing values, and every guess."""
    from setwise._tables.summary import summarise

    summary = summarise(data, **reading)
    if as_json:
        print_json(summary.to_dict())
    else:
        summary.show()
