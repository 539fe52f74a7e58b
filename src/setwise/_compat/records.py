"""The one place where a stored record of format 2, and so also of format 1, becomes today's.

When a record changes, add a function to `MIGRATIONS` under its old name. Records are built from the inside out, so the
fields that it gets hold today's objects already. A new field with a default needs no migration.
"""

from collections.abc import Callable
from typing import Any

from setwise._records import build_record


def _model(first_release: bool = False, **fields: Any) -> Any:
    return build_record("model", fields)


# Each takes the old record's fields as keywords, and returns today's object.
MIGRATIONS: dict[str, Callable[..., Any]] = {
    "model": _model,
}


def upgraded(name: str, fields: dict[str, Any]) -> Any:
    """Return today's object for the record of format 2 with this name and these fields."""
    return MIGRATIONS[name](**fields) if name in MIGRATIONS else build_record(name, fields)
