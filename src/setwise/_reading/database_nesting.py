"""Deciding a database's `Nesting`: the outcome's past, the summaries that help, and the latest rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from setwise._build.nested.database import Database, numbers
from setwise._build.nested.names import Namer
from setwise._build.nested.sets import subjects_of
from setwise._build.nested.summaries import Subjects, column_of
from setwise._infer.database.candidates import Candidates
from setwise._infer.database.schema import IGNORED
from setwise._infer.database.screen import choose_blocks
from setwise._questions.asking import PAST_HALF_LIVES, PAST_WINDOWS
from setwise._questions.cutoffs import known_times, stopped_at
from setwise._reading.database_first import Opened, origin_of
from setwise._reading.database_wanted import WantedSets
from setwise._schema.horizon import Horizon
from setwise._schema.nesting import DOWN, Block, Nesting, Past, Recent
from setwise._schema.paths import clock_of, features, place
from setwise._schema.quoting import shown
from setwise._tasks.survival.task import residuals_of
from setwise.errors import InputError

_UNHELPFUL = "did not help in the screen of summaries"
_MOST_COLUMNS = 250  # Summaries that a default budget keeps.
_MOST_RECENT = 2
_EFFORT_FOR_RECENT = 0.25  # The share of the default budget below which latest rows cost more than they bring.
_MOST_PAST_CLASSES = 6


def nested(
    opened: Opened, database: Database, asked: WantedSets, flags: Any, effort: float, threads: int
) -> tuple[Database, Subjects, np.ndarray]:
    """Return the database under a schema with its `Nesting`, the sets' rows, and their past outcomes."""
    schema, target = database.schema, asked.target
    assert target is not None
    last_cutoff = None if asked.cutoffs is None else float(asked.cutoffs.max())
    unit = _unit(database, asked, opened.dated)
    nesting = Nesting((), {}, {}, unit, opened.dated, last_cutoff, origin_of(database, flags))
    subjects = subjects_of(database, nesting, asked.rows, asked.cutoffs)
    pasts = _pasts(opened, database, target)
    past = opened.past(subjects, pasts)

    candidates = Candidates(database, last_cutoff)
    first = residuals_of(target) if asked.roles.event else target.reshape(len(target), -1)[:, 0]
    most_columns = int(_MOST_COLUMNS * effort**0.5)
    blocks = choose_blocks(database, candidates, subjects, first, past, most_columns, effort, threads)
    if not blocks and not pasts:
        raise InputError(f"There is nothing to learn from: {shown(schema.entity)} has no columns or linked tables.")
    namer = Namer(schema, unit, opened.dated)
    named_pasts = {namer.past(each): each for each in pasts}
    recent = _recent(candidates, blocks, namer) if effort >= _EFFORT_FOR_RECENT else {}
    nesting = replace(nesting, blocks=tuple(blocks), past=named_pasts, recent=recent)

    measured = nesting.measured(schema.entity)
    is_wide = any(_needs_doubles(database, *each) for each in measured)
    nesting = replace(nesting, is_wide=is_wide, live=_live(database, nesting))
    every = [(table, column.name) for table in schema.tables for column in features(schema, table)]
    left_out = schema.left_out | {place(*each): _UNHELPFUL for each in every if each not in measured}
    return database.under(replace(schema, nesting=nesting, left_out=left_out)), subjects, past


def _recent(candidates: Candidates, blocks: list[Block], namer: Namer) -> dict[str, Recent]:
    """Return a further table for each of the most useful children. ``blocks`` has the most useful first."""
    children = [block.path[0] for block in blocks if len(block.path) == 1 and block.path[0].move == DOWN]
    useful = {block.path for block in blocks}
    found = {namer.rows([step]): candidates.recent(step, useful) for step in children[:_MOST_RECENT]}
    return {name: recent for name, recent in found.items() if recent.blocks}


def _live(database: Database, nesting: Nesting) -> tuple[str, ...]:
    if nesting.last_cutoff is None:
        return ()
    tables = {clock_of(database.schema, block.chain[-1].table) for block in nesting.blocks if block.chain}
    dated = sorted(table for table in tables if table and table != database.schema.entity)
    return tuple(table for table in dated if stopped_at(database, table, nesting.last_cutoff, nesting.unit) is None)


def _needs_doubles(database: Database, table: str, column: str) -> bool:
    """Whether a column's numbers lie so far from zero that float32 would lose a thousandth of their deviation."""
    if column_of(database, table, column).kind != "numeric":
        return False
    cells = numbers(database.frames[table][column])
    cells = cells[np.isfinite(cells)]
    return bool(len(cells) and 0 < cells.std() < 1e-4 * np.abs(np.median(cells)))


def _unit(database: Database, asked: WantedSets, dated: bool) -> float:
    """Return the horizon. Without one, windows are measured in sixteenths of the time that the rows span."""
    if database.schema.horizon:
        horizon = Horizon.parse(database.schema.horizon)
        horizon.check_suits(dated)
        return horizon.length
    times = known_times(database, database.frames)
    times = times if asked.cutoffs is None else times[times < asked.cutoffs.max()]
    unit = float(np.ptp(times)) / 16 if len(times) else 0.0
    return (float(np.ceil(unit / 86_400) * 86_400) if dated and unit > 86_400 else unit) or 1.0


def _pasts(opened: Opened, database: Database, target: np.ndarray) -> list[Past]:
    """An outcome that reads a column which knows the future has no past that a cutoff could have known."""
    if opened.asking is None:
        return []
    read = {place(table, name) for table, names in opened.asking.outcome.columns.items() for name in names}
    before = opened.database.schema.left_out
    if any(name in read and (name not in before or why == IGNORED) for name, why in database.schema.left_out.items()):
        return []
    categories: list[str | None] = [None]
    if target.dtype.kind == "U":
        labels, counts = np.unique(target, return_counts=True)
        categories = labels[np.argsort(-counts, kind="stable")][:_MOST_PAST_CLASSES].tolist()
    pasts = [Past(windows, category) for windows in (*PAST_WINDOWS, 0) for category in categories]
    return pasts + [Past(windows, category, fading=True) for windows in PAST_HALF_LIVES for category in categories]
