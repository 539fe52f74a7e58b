"""What a column holds, and which part it plays."""

from dataclasses import dataclass

from setwise._records import record

# Missing wherever they stand. Case matters here: Na is sodium.
MISSING_LABELS = ("", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "null", "NULL", "Null", "?", "#N/A", "<NA>", "\\N")
MISSING_CATEGORIES = (*MISSING_LABELS, "None")


@record("column", "name kind categories date_format day_first hashed meaning markers currency")
@dataclass(frozen=True)
class Column:
    """One feature column, and what its cells in `Sets.values` mean.

    A ``numeric`` cell is the number, and a ``date`` is seconds since 1970 in UTC. A ``categorical`` or ``text`` cell is
    an index into ``categories``, the column's distinct strings.

    Attributes:
        date_format: The ``strftime`` format by which dates were read, if one was given.
        day_first: Whether 01/02/2024 was read as the first of February; None if no date was written so.
        hashed: Whether the categories were too many to list. They are then buckets, called ``#0``, ``#1``, ...
        meaning: What such cells stand for, where a kind of column knows more than that they are numbers or words.
        markers: The numbers, or the midnights of the days, that mean missing, as -999 and 9999-12-31 often do.
        currency: The sign that stood beside its numbers.
    """

    name: str
    kind: str = "numeric"
    categories: tuple[str, ...] = ()
    date_format: str | None = None
    day_first: bool | None = None
    hashed: bool = False
    meaning: str = ""
    markers: tuple[float, ...] = ()
    currency: str = ""


@record(
    "roles",
    "set target weight group positions time cutoff sample_weight per_element momentum cell formula extensive "
    "event event_values",
)
@dataclass(frozen=True)
class Roles:
    """Which of a table's columns play which part. ``positions``, ``time``, ``momentum`` and ``cell`` are also features.

    ``extensive`` says, for each target of sets that `repeats`, whether it is in proportion to the number of atoms.
    ``event`` is the last of ``target``, after a duration. ``event_values`` are its cells that the user named as events.
    """

    set: tuple[str, ...] = ()
    target: tuple[str, ...] = ()
    weight: str | None = None
    group: str | None = None
    positions: tuple[str, ...] = ()
    time: str | None = None
    cutoff: str | None = None
    sample_weight: str | None = None
    per_element: bool = False
    momentum: tuple[str, ...] = ()
    cell: tuple[str, ...] = ()
    formula: str | None = None
    extensive: tuple[bool, ...] = ()
    event: str | None = None
    event_values: tuple[str, ...] = ()

    @property
    def repeats(self) -> bool:
        """Whether a set is a unit of a material, and means the same as any multiple of it."""
        return bool(self.cell or self.formula)

    @property
    def geometry(self) -> tuple[str, ...]:
        """The columns that mean something only together."""
        return (*self.positions, *self.cell, *self.momentum)
