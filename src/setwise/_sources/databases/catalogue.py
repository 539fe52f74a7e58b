"""What each kind of database hands to the rest of the reader, and the limits on it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from setwise._schema.schema import Link
from setwise._sources.table import Table
from setwise.errors import LimitError

# The manual's page on databases repeats these figures.
MAX_TABLES = 5_000
MAX_LINKS = 20_000
MAX_CUTOFFS = 20_000
BATCH_ROWS = 100_000
# The column of written predictions that holds their model's checksum.
WRITTEN_BY = "setwise_model"


@dataclass(frozen=True)
class Listed:
    """A table that has not been read yet.

    Attributes:
        names: Its columns.
        open: Gives a `Table` that has at least these columns.
        key, links: What the database declares.
        is_view: A view repeats other tables, so it is used only if a flag names it.
    """

    names: Sequence[str]
    open: Callable[[Sequence[str]], Table]
    key: tuple[str, ...] = ()
    links: tuple[Link, ...] = ()
    is_view: bool = False


@dataclass(frozen=True)
class Catalogue:
    """An open database. ``source`` is what messages call it, and holds no password."""

    source: str
    tables: dict[str, Listed]


def check_count(things: Collection[object], most: int, what: str, cure: str) -> None:
    if len(things) > most:
        raise LimitError(f"There are {len(things):,} {what}, and the limit is {most:,}. {cure}")


def check_tables(names: Collection[object], source: str) -> None:
    check_count(names, MAX_TABLES, f"tables in {source}", "Copy those that matter to a database of their own.")
