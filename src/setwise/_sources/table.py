"""What each format hands to the rest of the reader: named columns, loaded on request, one row per element."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from setwise._schema.columns import Roles
from setwise._schema.findings import Findings
from setwise._schema.quoting import listed
from setwise._sources.names import USUAL_SETS, Finder
from setwise.errors import InputError, SetwiseError

# Two columns that a loaded frame may carry besides the user's. No cleaned name starts with a space.
ROW = " row"  # The row of the source that this one came from, where that is not its position.
PRESENT = " present"  # False in the one row that stands in for an empty set.
# The set column of a format that has one entry a set and no ids.
DEFAULT_SET = "set_id"

Place = Callable[[int], str]  # Says where the row with this index is.


@dataclass
class Reading:
    """The reader options of one call (see `read_sets`), and what was found on the way."""

    format: str | None = None
    separator: str | None = None
    decimal_comma: bool | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | None = None
    missing: tuple[str, ...] = ()
    padding: float | None = None
    date_format: str | None = None
    # Flags that were given for another file: that of training, or DATA. They settle what this file leaves open.
    usual: dict[str, Any] = field(default_factory=dict)
    expected: tuple[str, ...] = ()  # Names that the caller gave for the set column: a row with one is a header.
    takes_vectors: bool = True  # False for a model that has no vector among its columns.
    array_width: int = 0  # The number of a model's columns, if they are those of a bare array.
    as_words: tuple[str, ...] = ()  # Names of columns whose cells are never taken for lists.
    findings: Findings = field(default_factory=Findings)
    cleanup: ExitStack = field(default_factory=ExitStack)  # Closed when the call ends.


def row_place(row: int) -> str:
    return f"row {row + 1}"


@dataclass(frozen=True)
class Matrix:
    """``read(i)`` gives these columns for the source's set ``i``, in numbers that ``dtype`` can hold."""

    names: list[str]
    dtype: np.dtype
    read: Callable[[int], np.ndarray]


@dataclass
class Table:
    """An opened source.

    Attributes:
        source: What messages call it.
        names: Its columns, stripped and distinct.
        load: ``load(names, text)`` yields frames with those columns. Those in ``text`` must keep their spelling.
        place: Says where the source's row with this index is.
        defaults: The roles that the format itself gives.
        categorical: Columns that the format declares categorical.
        dates: Columns that the format declares dates, each with its ``strftime`` format or None.
        strings: Columns that the format declares words, whatever they look like.
        suspects: Columns that are seldom meant as features, each with the code of the finding that says why.
        optional: Columns that are features only if asked for by name.
        nested: Whether the source has one entry a set.
        numbered: Whether its first column is `DEFAULT_SET`, made up by counting those entries.
        streamed: Whether ``load`` yields bounded batches. If not, it yields one frame.
        headerless: Whether columns are named by position.
        decimal_comma: The decimal mark that the format suggests for text such as 1,234, or None if it suggests none.
        as_vectors: For a table whose lists are equally long, gives it with each list as one element's vector.
        collections: For each list column, the name that it shares with the lists of the same elements.
        paths: For each field of a record, its name after the record's and a dot, by which it may be asked for too.
        elsewhere: Columns that may be labels here, and are features only in another table made from this source.
        per_file: Whether each set is a file.
        coordinates: Columns that say where a row lies, and travel with it without being features.
        matrix: A faster way to the columns that the source holds as one array a set.
        head: The first given cells of the columns that hold text.
        typed: Whether the source tells the text 1 from the number.
        reading: How its cells are spelled, if not as those of DATA are.
        release: Frees what a table that is not streamed keeps in order to be loaded again.
    """

    source: str
    names: list[str]
    load: Callable[[Sequence[str], Collection[str]], Iterable[pl.DataFrame]]
    place: Place = row_place
    defaults: Roles = field(default_factory=Roles)
    categorical: tuple[str, ...] = ()
    dates: dict[str, str | None] = field(default_factory=dict)
    strings: tuple[str, ...] = ()
    suspects: dict[str, str] = field(default_factory=dict)
    optional: tuple[str, ...] = ()
    nested: bool = False
    numbered: bool = False
    streamed: bool = False
    headerless: bool = False
    decimal_comma: bool | None = False
    as_vectors: Callable[[], "Table"] | None = None
    collections: dict[str, str] = field(default_factory=dict)
    paths: dict[str, str] = field(default_factory=dict)
    elsewhere: frozenset[str] = frozenset()
    per_file: bool = False
    coordinates: tuple[str, ...] = ()
    matrix: Matrix | None = None
    head: dict[str, list[str]] = field(default_factory=dict)
    typed: bool = False
    reading: Reading | None = None
    release: Callable[[], object] = lambda: None

    def usual_set(self) -> tuple[str, ...]:
        """Return the columns by which the format names sets, or else the column that has one of the usual names."""
        finder = Finder(self.names, self.source)
        names = self.defaults.set or tuple(filter(None, map(finder.get, USUAL_SETS)))[:1]
        if not names:
            raise InputError(
                f"Which column of {self.source} says what set a row belongs to? Pass --set. "
                f"Its columns are {listed(self.names, 12)}."
            )
        return names


def select(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Take these columns, and `ROW` and `PRESENT` if the frame has them."""
    extra = [name for name in (ROW, PRESENT) if name in frame and name not in names]
    return pl.DataFrame([frame.get_column(name) for name in (*names, *extra)])


def quoted(source: Path) -> str:
    return f"'{source}'"


@contextmanager
def library_errors(source: str, kind: str) -> Iterator[None]:
    """Turn whatever another library's parser raises on a damaged file into one clear error."""
    try:
        yield
    except (SetwiseError, MemoryError):
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
        raise InputError(
            f"Cannot read {source} as {kind}: {cause}. Check that it is whole, or save it again."
        ) from error
