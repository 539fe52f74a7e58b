"""The summaries that are worth trying: every path from the entity, and what can be said of the rows at its end."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from setwise._build.nested.database import Database
from setwise._build.nested.summaries import labels_of
from setwise._schema.nesting import DOWN, LATEST, UP, Block, Measure, Recent, Step, Summary, Window
from setwise._schema.paths import features, has_time, is_usable, steps_down, steps_up

ALL, LAST_ROW, LAST_ROWS = Window(), Window("rows", 1), Window("rows", 5)
# Windows and half-lives are in horizons.
SHORT, LAST, LONG = Window("last", 0.25), Window("last", 1), Window("last", 4)
FAST, FADING, SLOW, SLOWEST = (Window("fading", size) for size in (0.125, 0.5, 2, 8))

_COUNTS = (SHORT, LAST, LONG, ALL, FAST, FADING, SLOW, SLOWEST)
# The rhythm of an entity's own rows: how far back its last few lie, how they are spread, and whether they speed up.
_RHYTHM = (
    *(("since first", window) for window in (Window("rows", 2), LAST_ROWS)),
    *(("active", window) for window in (ALL, FADING, SLOW)),
    *(("rate", ALL), ("trend", FAST), ("trend", FADING)),
)
_OF_NUMBERS = (
    *(("mean", window) for window in (LAST_ROW, LAST_ROWS, LAST, LONG, ALL, FADING, SLOW, SLOWEST)),
    *(("sum", LAST), ("sum", LONG), ("sum", FADING), ("max", ALL), ("min", ALL)),
)
_OF_CATEGORIES = (
    *(("mean", window) for window in (LAST_ROW, LONG, ALL, SLOW)),
    *(("sum", window) for window in (LAST, LONG, FADING)),
)
# What is looked up, and what a sibling has, gets fewer summaries.
_BRIEF = (("mean", LAST_ROW), ("mean", LONG), ("mean", FADING))
_TIMELESS = (("mean", ALL), ("sum", ALL), ("max", ALL), ("min", ALL), ("mean", LAST_ROW))

_CATEGORIES = 6  # Shares are kept of this many categories of a column.
_FEWEST_OWNERS = 5  # A category is named in a model only if this many sets have it.
_MOST_MEASURES = 60


class Candidates:
    """``before`` is the last cutoff, or None without cutoffs. Common categories are those of the rows before it."""

    def __init__(self, database: Database, before: float | None) -> None:
        self.database = database
        self.schema = database.schema
        self.before = before

    def first(self) -> list[Block]:
        """Return the entity's row, its parents, children, grandchildren, siblings and theirs, the nearest first."""
        entity = self.schema.entity
        parents = [(step,) for step in self._up(entity)]
        children = [(step,) for step in self._down(entity)]
        # The other parents of an entity's latest row, such as the team that a driver last drove for.
        partners = [
            (replace(child, move=LATEST), step)
            for (child,) in children
            for step in self._up(child.table)
            if step.columns != child.columns and step.parent != entity and has_time(self.schema, child.table)
        ]
        partners = list({path[-1].parent: path for path in sorted(partners, key=self._size)}.values())
        paths = [(), *parents, *children]
        paths += [deeper for path in (*children, *parents) for deeper in self._deeper(path)]
        # What became of an entity's siblings, such as the votes on its author's other posts, foretells its own fate.
        siblings = [path for path in paths if len(path) == 2 and path[0].move == UP and path[1].table == entity]
        paths += [deeper for path in siblings if path[1].move == DOWN for deeper in self._deeper(path)]
        paths += [each for path in partners for each in (path, *self._deeper(path))]
        return [block for block in map(self._block, paths) if block.summaries]

    def deeper(self, block: Block) -> list[Block]:
        """Return the blocks that lie one link beyond this one."""
        return [each for each in map(self._block, self._deeper(block.path)) if each.summaries]

    def recent(self, step: Step, useful: Collection[tuple[Step, ...]]) -> Recent:
        """Describe each of a child table's rows by its columns, its parents', and its children on ``useful`` paths."""
        own = self._one_row(step.table)
        blocks = [Block((), own)]
        blocks += [Block((up,), self._one_row(up.parent)) for up in self._up(step.table) if up.columns != step.columns]
        blocks += [self._counted(down) for down in self._down(step.table) if (step, down) in useful]
        return Recent(step, tuple(block for block in blocks if block.summaries))

    def _counted(self, step: Step) -> Block:
        numbers = [column for column in features(self.schema, step.table) if column.kind == "numeric"][:2]
        return Block((step,), (Summary("count"), *(Summary("mean", Measure(column.name)) for column in numbers)))

    def _size(self, path: tuple[Step, ...]) -> int:
        return self.database.frames[path[0].table].height

    def _up(self, table: str) -> list[Step]:
        return [step for step in steps_up(self.schema, table) if is_usable(self.schema, step)]

    def _down(self, table: str) -> list[Step]:
        return [step for step in steps_down(self.schema, table) if is_usable(self.schema, step)]

    def _deeper(self, path: tuple[Step, ...]) -> Iterator[tuple[Step, ...]]:
        if not path:
            return
        last = path[-1]
        for step in self._down(last.end):
            if last.move == UP or step.table != self.schema.entity or step.table == last.table:
                yield (*path, step)
        if all(step.move == UP for step in path):
            yield from ((*path, step) for step in self._up(last.end))

    def _block(self, path: tuple[Step, ...]) -> Block:
        block = Block(path, ())
        if block.chain:
            return Block(path, tuple(self._many_rows(block)))
        summaries = self._one_row(path[-1].end if path else self.schema.entity)
        return Block(path, (Summary("exists"), *summaries) if path else summaries)

    def _one_row(self, table: str) -> tuple[Summary, ...]:
        timed = self.before is not None
        summaries = [Summary("age")] if timed and has_time(self.schema, table) else []
        for column in features(self.schema, table):
            summaries.append(Summary("age" if timed and column.kind == "date" else "value", Measure(column.name)))
        return tuple(summaries)

    def _many_rows(self, block: Block) -> Iterator[Summary]:
        last = block.chain[-1]
        has_times = any(has_time(self.schema, step.table) for step in block.chain)
        timed = has_times and self.before is not None
        if timed:
            yield from (Summary("count", None, window) for window in ((LAST, LONG, ALL) if block.anchor else _COUNTS))
            yield from (Summary("since last"), Summary("since first"))
            yield from (Summary(statistic, None, window) for statistic, window in _RHYTHM if not block.anchor)
        else:
            yield Summary("count")
            yield from [Summary("span")] if has_times else []
        if len(block.chain) > 1:
            can_fade = timed and any(has_time(self.schema, step.table) for step in block.chain[:-1])
            yield from (Summary("each", None, window) for window in ((ALL, SLOW) if can_fade else (ALL,)))
        for measure in self._measures(block, last)[:_MOST_MEASURES]:
            if not timed:
                kinds = _TIMELESS[:2] if measure.category else _TIMELESS[: 5 if has_times else 4]
            elif measure.lookup or block.anchor:
                kinds = _BRIEF
            else:
                kinds = _OF_CATEGORIES if measure.category else _OF_NUMBERS
            yield from (Summary(statistic, measure, window) for statistic, window in kinds)

    def _measures(self, block: Block, last: Step) -> list[Measure]:
        reach = self.database.reach(block.chain)
        is_early = reach.times < self.before if self.before is not None else True
        rows = np.flatnonzero((reach.owners >= 0) & is_early)
        lookups = [] if block.anchor else [step for step in self._up(last.table) if step.columns != last.columns]
        measures = []
        for lookup in (None, *lookups):
            table = lookup.parent if lookup else last.table
            found = self.database.parents(lookup)[rows] if lookup else rows
            owners = reach.owners[rows][found >= 0]
            for column in features(self.schema, table):
                cells = self.database.frames[table][column.name].gather(found[found >= 0])
                if column.kind == "categorical":
                    measures += [Measure(column.name, category, lookup) for category in _common(cells, owners)]
                elif cells.count():
                    measures.append(Measure(column.name, None, lookup))
        return measures


def _common(cells: pl.Series, owners: np.ndarray) -> list[str]:
    """Return the categories that the most owners have. One that every row has says nothing."""
    step = len(cells) // 200_000 + 1
    pairs = pl.DataFrame({"label": labels_of(cells.gather_every(step)), "owner": owners[::step]})
    if pairs["label"].n_unique() < 2:
        return []
    counts = pairs.drop_nulls().unique().group_by("label").len().filter(pl.col("len") >= _FEWEST_OWNERS)
    return counts.sort("len", "label", descending=[True, False])["label"].head(_CATEGORIES).to_list()
