"""The one place where a stored record of format 2, and so also of format 1, becomes today's.

When a record changes, add a function to `MIGRATIONS` under its old name. Records are built from the inside out, so the
fields that it gets hold today's objects already. A new field with a default needs no migration.
"""

from collections.abc import Callable
from typing import Any

from setwise._compat.seen import with_typical_values
from setwise._records import build_record
from setwise._schema.schema import Schema


def _model(first_release: bool = False, **fields: Any) -> Any:
    if fields["preprocessing"].main.seen.typical is None:
        fields["preprocessing"] = with_typical_values(fields["preprocessing"], fields["parts"])
    return build_record("model", _with_schema(**fields))


def _exported(**fields: Any) -> Any:
    return build_record("exported", _with_schema(**fields))


def _with_schema(roles: Any, **fields: Any) -> dict[str, Any]:
    """Format 2 kept the columns and roles with each table's features, and no flag on how cells are spelled."""
    tables = {name: (table.columns, table.roles) for name, table in fields["preprocessing"].tables.items()}
    classes = tuple(label for label in fields["task"].labels if isinstance(label, str))
    return fields | {"schema": Schema.of_elements(tables, classes=classes)}


def _options(**fields: Any) -> Any:
    """The model ``integer`` was a second way to ask for an integer network."""
    if fields["model"] == "integer":
        fields |= {"model": "auto", "integer": True}
    return build_record("options", fields)


# Each takes the old record's fields as keywords, and returns today's object.
MIGRATIONS: dict[str, Callable[..., Any]] = {
    "model": _model,
    "options": _options,
    "exported": _exported,
}


def upgraded(name: str, fields: dict[str, Any]) -> Any:
    """Return today's object for the record of format 2 with this name and these fields."""
    return MIGRATIONS[name](**fields) if name in MIGRATIONS else build_record(name, fields)
