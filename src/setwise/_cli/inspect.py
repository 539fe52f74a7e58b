from pathlib import Path
from typing import Annotated, Any

import typer

from setwise._cli._common import Data, Json, Report, print_json
from setwise._cli._data import with_data_flags
from setwise._schema.flags import DataFlags, files_beside


@with_data_flags
def command(
    data: Data,
    reading: dict[str, Any],
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE.toml", help="Write a database's schema, to edit.")
    ] = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Show how a file is read: its sets, columns and missing values, or a database's tables; and every guess."""
    from setwise._reading.read import asks_for_database
    from setwise._sources.databases.files import holds_several_tables

    summary: Any
    if output or report or asks_for_database(data, DataFlags(**reading)) or holds_several_tables(Path(data), reading):
        summary = _database(data, reading, output, report)
    else:
        from setwise._reading.summary import summarise

        summary = summarise(data, **reading)
    if as_json:
        print_json(summary.to_dict())
    else:
        summary.show()


def _database(data: str, reading: dict[str, Any], output: Path | None, report: Path | None) -> Any:
    from setwise._files import check_output
    from setwise._reading.database_summary import summarise_database

    inputs = [data, *files_beside(reading)]
    for path in filter(None, (output, report)):
        check_output(path, inputs=inputs)
        inputs.append(path)
    summary = summarise_database(data, **reading)
    if output:
        summary.write_schema(output)
    if report:
        from setwise._reports.database import write_database

        write_database(summary.schema, summary.rows(), report)
    return summary
