"""Events whose lists differ in length, as jets and muons do: each collection of lists becomes a table."""

from collections.abc import Collection
from dataclasses import replace

from setwise._infer.roles import Selection
from setwise._schema.quoting import listed, shown
from setwise._sets import Sets
from setwise._sources.table import Reading, Table

# The table of the values that an event has once. In the main table, an event without elements would lose them.
SINGLE_VALUES = "events"


def collections_of(main: Selection) -> list[str]:
    """Return the collections that have features, the main one first."""
    table, roles = main.table, main.roles
    leading = [*(roles.target * roles.per_element), *roles.positions, *roles.momentum, *main.features]
    return list(dict.fromkeys(table.collections[name] for name in leading if name in table.collections))


def loses_single_values(main: Selection, sets: Sets, reading: Reading) -> bool:
    """Return whether events without elements need the table of single values. Other sources only get a warning."""
    singles = [name for name in main.features if name not in main.table.collections]
    if not (singles and collections_of(main) and sets.cutoffs is None and (empty := int((sets.sizes == 0).sum()))):
        return False
    if not main.table.events:
        reading.doubt(
            f"{empty:,} sets have no elements, and so lose their values of {listed(singles)}. "
            "To keep them, give such columns as a table of their own, with --table."
        )
    return main.table.events


def split_collections(main: Selection, reading: Reading) -> tuple[Table, dict[str, Table]]:
    """Return the table of the main collection, and the others that have features."""
    table, roles, names = main.table, main.roles, collections_of(main)
    groups = {name or "others": [each for each in table.names if table.collections.get(each) == name] for name in names}
    own = groups.pop(next(iter(groups)))
    if singles := [name for name in main.features if name not in table.collections]:
        groups[SINGLE_VALUES] = singles
    reading.guess(
        f"Each collection of {table.source} is a table: {shown(names[0] or 'others')} the main one, beside "
        f"{listed(list(groups))} (--features picks among them)."
    )
    others = {name: _only(table, columns, roles.set) for name, columns in groups.items()}
    return replace(table, elsewhere=frozenset(table.names) - set(own)), others


def _only(table: Table, columns: Collection[str], ids: Collection[str]) -> Table:
    names = [name for name in table.names if name in columns or name in ids]
    return replace(table, names=names, optional=(), numbered=False, as_vectors=None)


def has_collection(table: Table, name: str) -> bool:
    """Whether a model's further table can be taken from the main source."""
    found = {each or "others" for each in table.collections.values()}
    return name in found or (name == SINGLE_VALUES and len(found) > 1 - table.events)
