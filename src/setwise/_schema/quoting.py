"""Users' names and cells as messages show them."""

from collections.abc import Sequence


def shown(cell: object) -> str:
    """Quote a cell or a name, cutting a long one short."""
    text = str(cell)
    return f"'{text}'" if len(text) <= 60 else f"'{text[:57]}...'"


def listed(names: Sequence[object], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(shown, names[:most])) + more
