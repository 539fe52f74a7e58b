"""`Nesting`: the columns that are made from a database for each set, as data from which their names are written."""

from collections.abc import Iterator
from dataclasses import dataclass

from setwise._records import record

UP, DOWN, LATEST = "up", "down", "latest"
PERIODS, TREND = 16, 16


@record("step", "move table columns parent")
@dataclass(frozen=True)
class Step:
    """A move along the link from ``columns`` of ``table`` to ``parent``.

    `UP` goes from a row to its parent, `DOWN` from a parent to all its rows, and `LATEST` to the last of those.
    """

    move: str
    table: str
    columns: tuple[str, ...]
    parent: str

    @property
    def end(self) -> str:
        return self.parent if self.move == UP else self.table


@record("measure", "column category lookup")
@dataclass(frozen=True)
class Measure:
    """A number for each row: a column's value, or whether it is ``category``. ``lookup`` reads it in a parent row.

    A date is measured in days from its row's time, and a text by its length.
    """

    column: str
    category: str | None = None
    lookup: Step | None = None


@record("window", "kind size")
@dataclass(frozen=True)
class Window:
    """Which rows count: ``all``, those of the ``last`` ``size`` horizons, the last ``size`` ``rows`` with their ties,
    or all of them ``fading`` with a half-life of ``size`` horizons."""

    kind: str = "all"
    size: float = 0


@record("summary", "statistic measure window")
@dataclass(frozen=True)
class Summary:
    """One column of a set.

    Of one row, ``statistic`` is ``value``, ``age`` or ``exists``. Of many it is ``count``, ``sum``, ``mean``, ``max``,
    ``min``, ``since last``, ``since first``, ``span``, or one of these:

    - ``active``: the number of periods that have a row, of which `PERIODS` make a horizon.
    - ``rate``: the count for each horizon since the first row.
    - ``trend``: a fading count over one that fades `TREND` times as slowly.
    - ``each``: the count for each row of the table before the last on the path.
    """

    statistic: str
    measure: Measure | None = None
    window: Window = Window()

    def is_total(self, timed: bool) -> bool:
        """Whether it grows with an account. Under cutoffs, one over all time grows with the calendar too."""
        return self.statistic in ("count", "sum", "active") and not (timed and self.window.kind == "all")


@record("block", "path summaries")
@dataclass(frozen=True)
class Block:
    """The summaries of what ``path`` reaches: one row, or all the rows that its closing `DOWN` steps lead to."""

    path: tuple[Step, ...]
    summaries: tuple[Summary, ...]

    @property
    def chain(self) -> tuple[Step, ...]:
        return tuple(step for step in self.path if step.move == DOWN)

    @property
    def anchor(self) -> tuple[Step, ...]:
        """The steps to the one row from which the chain starts."""
        return self.path[: len(self.path) - len(self.chain)]


@record("past", "windows category fading")
@dataclass(frozen=True)
class Past:
    """The outcome's mean in the last ``windows`` horizons, or with 0 its latest known value.

    Of an outcome that is text, it is the share of ``category``. A true outcome counts as 1.
    A ``fading`` mean skips the windows without an outcome, and its weights halve with each ``windows`` others.
    """

    windows: int
    category: str | None = None
    fading: bool = False


@record("recent", "step blocks")
@dataclass(frozen=True)
class Recent:
    """A further table of the sets: the latest rows that ``step`` leads to, each described by ``blocks``."""

    step: Step
    blocks: tuple[Block, ...]


@record("nesting", "blocks past recent unit dated last_cutoff origin is_wide live")
@dataclass(frozen=True)
class Nesting:
    """The main table has one row a set: the columns of ``past``, then of the cutoff, then of ``blocks``.

    Attributes:
        past: The outcome's own earlier values by their columns' names, the last window first.
        unit: The length of one horizon, in seconds or in the times' own unit.
        dated: Whether times are dates, and not plain numbers.
        last_cutoff: The latest cutoff in training, or None if sets have none.
        origin: The entity's column that holds each set's cutoff, if one does.
        is_wide: Whether cells are float64, since some column's would not survive float32.
        live: The summarised tables that still had new rows at the last cutoff, and so must go on having them.
    """

    blocks: tuple[Block, ...]
    past: dict[str, Past]
    recent: dict[str, Recent]
    unit: float
    dated: bool
    last_cutoff: float | None
    origin: str | None = None
    is_wide: bool = False
    live: tuple[str, ...] = ()

    @property
    def timed(self) -> bool:
        return self.last_cutoff is not None

    def every_block(self, entity: str) -> Iterator[tuple[str, Block]]:
        """Yield the blocks of the main table and of the further ones, each with the table at which it ends."""
        starts = [(entity, self.blocks), *((recent.step.table, recent.blocks) for recent in self.recent.values())]
        for start, blocks in starts:
            for block in blocks:
                yield block.path[-1].end if block.path else start, block

    def measured(self, entity: str) -> set[tuple[str, str]]:
        """Return the table and column of each measure."""
        return {
            (measure.lookup.parent if measure.lookup else table, measure.column)
            for table, block in self.every_block(entity)
            for measure in filter(None, (summary.measure for summary in block.summaries))
        }
