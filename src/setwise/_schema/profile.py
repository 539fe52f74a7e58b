"""What the tables of training were like, to hold new ones against. It has no row, id or category's text."""

from dataclasses import dataclass, field

from setwise._records import record

# The least and the greatest value that something had in the periods of training.
Range = tuple[float, float]


@record("column_profile", "missing magnitudes quartiles medians categories others")
@dataclass(frozen=True)
class ColumnProfile:
    """One column.

    Attributes:
        missing: The share of missing cells.
        magnitudes: A low, the middle and a high size of the numbers that are not zero, if there were enough.
        quartiles, medians: Of the numbers: over all periods, and in each.
        categories: The least share of each common category, by its hash.
        others: The greatest share of all other categories together.
    """

    missing: Range
    magnitudes: tuple[float, ...] = ()
    quartiles: tuple[float, ...] = ()
    medians: tuple[float, ...] = ()
    categories: dict[str, float] = field(default_factory=dict)
    others: float = 0.0


@record("pace", "counts end silence lag")
@dataclass(frozen=True)
class Pace:
    """How a database's table got its rows.

    Attributes:
        counts: Its rows in each horizon before ``end``, the latest first.
        silence: The most moments at which other tables had rows while it had none.
        lag: How long before ``end`` its last row was.
    """

    counts: tuple[int, ...]
    end: float
    silence: int
    lag: float


@record("table_profile", "period columns doubled unlinked dangling pace size")
@dataclass(frozen=True)
class TableProfile:
    """One table. Its latest rows were parted into periods of ``period`` rows, or it is taken whole if that is 0.

    Attributes:
        doubled: The greatest share of the distinct rows, keys apart, that stood an even number of times.
        unlinked: For each link, the greatest share of a period's rows that lead to no parent.
        dangling: For each link, the share of all rows that name a parent which is not there.
        size: In a table of elements, the mean number of rows in a set.
    """

    period: int
    columns: dict[str, ColumnProfile]
    doubled: float
    unlinked: dict[str, float]
    dangling: dict[str, float]
    pace: Pace | None = None
    size: tuple[float, ...] = ()
