"""What a request to a served model holds, and how it is answered.

A model of one table takes that table's rows. Any other takes one record, with the rows of each table under its name.
"""

from typing import Any

from setwise._schema.columns import Column
from setwise._schema.paths import identifiers
from setwise._schema.schema import MAIN, full_name
from setwise._sources.formats.frames import pandas_column
from setwise.errors import InputError

# What a record calls the table that is DATA itself, and the one that names the sets to predict for.
ROWS, TARGETS = "rows", "targets"
# Each option of a request, and the value that stands for its absence.
OPTIONS = {"cutoff": "", "interval": 0.0, "force": False}
_ID = "id"


def tables_of(model: Any) -> dict[str, list[Column]]:
    """Return the columns that a request gives for each table. Ids, of whatever type, have the kind ``id``."""
    schema, found = model.schema, {}
    for name, table in schema.tables.items():
        ids = table.roles.set if schema.entity == MAIN else identifiers(schema, name)
        features = [column for column in table.columns if column.name not in ids]
        features = [column for column in features if full_name(name, column.name) not in schema.left_out]
        others = [Column(table.roles.weight)] if table.roles.weight else []
        others += [Column(table.roles.cutoff, _ID)] if name != MAIN and table.roles.cutoff else []
        found[name or ROWS] = [*(Column(each, _ID) for each in ids or ["set_id"]), *features, *others]
    return found


def answer(model: Any, request: Any, options: dict[str, Any]) -> Any:
    """Return `predict_frame` for a pandas frame, as one."""
    import pandas as pd
    import polars as pl

    reading = {name: value for name, value in options.items() if value}
    if len(model.schema.tables) == 1 and model.schema.entity == MAIN:
        return model.predict_frame(request, set=model.roles.set or "set_id", **reading)
    if len(request) != 1:
        raise InputError(f"This model takes one record with the rows of each table, and got {len(request)}.")
    record, tables = request.iloc[0], {}
    for name, columns in tables_of(model).items():
        rows = pd.DataFrame(list(record[name]), columns=[column.name for column in columns])
        tables[name] = pl.DataFrame([pandas_column(str(key), cells) for key, cells in rows.items()])
    if hasattr(record.get(TARGETS), "__len__"):
        reading["targets"] = pd.DataFrame(list(record[TARGETS]))
    if model.schema.entity == MAIN:
        found = model.predict_frame(tables.pop(ROWS), tables=tables, **reading)
    else:
        found = model.predict_frame(tables, **reading)
    return pd.DataFrame({column.name: column.to_numpy() for column in found})


def example_of(model: Any) -> tuple[Any, dict[str, Any]]:
    """Return a made-up request and its options. It holds nothing of the training data."""
    import pandas as pd

    cells = {_ID: 1, "numeric": 1.0, "date": "2024-01-01", "categorical": "a", "text": "Some words."}
    tables = {name: [{each.name: cells[each.kind] for each in columns}] for name, columns in tables_of(model).items()}
    options = dict(OPTIONS)
    if model.roles.cutoff:
        times = [c.kind for table in model.schema.tables.values() for c in table.columns if c.name == table.roles.time]
        options["cutoff"] = "2024-01-02" if "date" in times else "2"
    return pd.DataFrame(tables[ROWS] if list(tables) == [ROWS] else [tables]), options
