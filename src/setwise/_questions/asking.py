"""`Asking`: a question put to a database. It gives the sets, their outcomes, and the outcomes' earlier values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from setwise._build.nested.database import ALWAYS, DAY, Database, at
from setwise._questions.answers import Windows, answers
from setwise._questions.chains import chain_to
from setwise._questions.cutoffs import complete, default_cutoffs, known_times, moment_text
from setwise._questions.query import Query
from setwise._schema.findings import Finding, Findings, Refusal
from setwise._schema.horizon import Horizon
from setwise._schema.nesting import Past
from setwise._schema.paths import clock_of, has_time, steps_down
from setwise._schema.question import Question
from setwise._sources.spelling import dates

PAST_WINDOWS, PAST_HALF_LIVES = (1, 2, 4, 8, 16), (1, 3)
# Default cutoffs go back until there are this many sets, and at least so many cutoffs.
ENOUGH_SETS, FEWEST_CUTOFFS = 300_000, 6
_BATCH = 2_000_000  # Pairs of an entity and a window in one query.


@dataclass(frozen=True, eq=False)
class Labels:
    """Rows of the entity, their cutoffs, and their outcomes."""

    rows: np.ndarray
    cutoffs: np.ndarray
    outcomes: pl.Series


def queries_of(question: Question, tables: Mapping[str, Sequence[str]]) -> tuple[Query, Query | None]:
    eligible = Query.parse(question.eligible, "--eligible", tables) if question.eligible else None
    return Query.parse(question.outcome, "--outcome", tables), eligible


class Asking:
    def __init__(self, database: Database, outcome: Query, eligible: Query | None, dated: bool) -> None:
        self.database = database
        self.outcome = outcome
        self.eligible = eligible
        self.dated = dated
        self.horizon = Horizon.parse(database.schema.horizon)
        self.horizon.check_suits(dated)

    @property
    def times(self) -> np.ndarray:
        """The sorted times of the rows that the outcome is made from."""
        schema = self.database.schema
        tables = [table for table in self.outcome.columns if has_time(schema, table) and chain_to(schema, table)]
        # Rows that are dated by the entity itself all lie before its cutoffs.
        tables = [table for table in tables if table == schema.entity or clock_of(schema, table) != schema.entity]
        if not tables and not self.outcome.uses_cutoff:
            raise Refusal(Finding("outcome_is_timeless", schema.entity))
        times = known_times(self.database, tables or self.database.frames)
        if not len(times):
            raise Refusal(Finding("no_dated_rows", ", ".join(tables or self.database.frames)))
        return times

    def labels(self, given: np.ndarray | None, findings: Findings, *, after: float | None = None) -> Labels:
        """Return each eligible entity at each cutoff whose window is complete, if its outcome is not NULL.

        Of the default cutoffs, only those whose windows follow that of the cutoff ``after`` are taken, if any do.
        """
        times = self.times
        if given is None:
            cutoffs = default_cutoffs(times, self.horizon, self.dated)
            if after is not None and (is_new := cutoffs >= self.horizon.after(np.array([after]))).any():
                cutoffs = cutoffs[is_new]
        else:
            cutoffs = np.unique(given)[::-1]
            cutoffs = cutoffs[self.complete(cutoffs, findings)]
        span = {
            "horizon": str(self.horizon),
            "first": moment_text(times[0], self.dated),
            "last": moment_text(times[-1], self.dated),
        }
        if not len(cutoffs):
            raise Refusal(Finding("no_complete_window", "", span))
        parts, n_sets, n_cutoffs = [], 0, 0
        step = max(_BATCH // max(self.database.frames[self.database.schema.entity].height, 1), 1)
        for first in range(0, len(cutoffs), step):
            rows, moments = self.asked(cutoffs[first : first + step])
            part = pl.DataFrame({"row": rows, "cutoff": moments, "outcome": self.outcomes(rows, moments)})
            parts.append(part.drop_nulls("outcome"))
            n_sets, n_cutoffs = n_sets + parts[-1].height, n_cutoffs + parts[-1]["cutoff"].n_unique()
            if given is None and n_sets >= ENOUGH_SETS and n_cutoffs >= FEWEST_CUTOFFS:
                break
        found = pl.concat(parts).sort("cutoff", "row")
        if not found.height:
            raise Refusal(Finding("no_sets", self.database.schema.entity, span))
        if given is None:
            found = _latest(found)
        return Labels(found["row"].to_numpy(), found["cutoff"].to_numpy(), found["outcome"])

    def complete(self, cutoffs: np.ndarray, findings: Findings) -> np.ndarray:
        return complete(self.database, cutoffs, self.times, self.dated, findings)

    def asked(self, cutoffs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each pair of an entity's row and one of these cutoffs at which it is eligible."""
        rows, moments = existing(self.database, cutoffs, every_undated=self.eligible is not None)
        if self.eligible is not None:
            windows = Windows(rows, moments, np.full(len(rows), ALWAYS), moments)
            verdicts = answers(self.database, self.eligible, windows, dated=self.dated)
            if verdicts.dtype != pl.Boolean and verdicts.count():
                raise Refusal(Finding("eligible_is_no_truth"))
            chosen = verdicts.cast(pl.Boolean).fill_null(False).to_numpy()
            rows, moments = rows[chosen], moments[chosen]
        return rows, moments

    def outcomes(self, rows: np.ndarray, cutoffs: np.ndarray) -> pl.Series:
        """Return each set's outcome. That of a moment has two fields, as `survival_times` gives them."""
        windows = Windows(rows, cutoffs, cutoffs, self.horizon.after(cutoffs))
        found = answers(self.database, self.outcome, windows, dated=self.dated, hindsight=True)
        return survival_times(found, windows) if found.dtype == pl.Datetime else found

    def past(self, rows: np.ndarray, cutoffs: np.ndarray, wanted: Sequence[Past]) -> np.ndarray:
        """Return a column for each of the ``wanted``. A window that ends before its entity exists has no outcome."""
        result = np.full((len(rows), len(wanted)), np.nan, np.float32)
        if not wanted:
            return result
        # The sets of one entity share most of their windows, so they are answered together.
        order = np.argsort(rows, kind="stable")
        for chosen in np.array_split(order, len(rows) * PAST_WINDOWS[-1] // (4 * _BATCH) + 1):
            earlier = self._earlier(rows[chosen], cutoffs[chosen])
            for category in dict.fromkeys(past.category for past in wanted):
                cells = earlier if category is None else earlier.cast(pl.String) == category
                values = cells.cast(pl.Float64).to_numpy().reshape(PAST_WINDOWS[-1], len(chosen))
                for index, past in enumerate(wanted):
                    if past.category == category:
                        result[chosen, index] = _over_windows(values, past)
        return result

    def _earlier(self, rows: np.ndarray, cutoffs: np.ndarray) -> pl.Series:
        """Return all the sets' outcomes one window back, then two windows back, and so on."""
        edges = np.stack([self.horizon.after(cutoffs, -back) for back in range(PAST_WINDOWS[-1] + 1)])
        every = pl.DataFrame({"row": np.tile(rows, PAST_WINDOWS[-1]), "start": edges[1:].ravel()})
        every = every.with_columns(stop=edges[:-1].ravel())
        born = at(self.database.first_seen(self.database.schema.entity), every["row"].to_numpy(), np.inf)
        distinct = every.filter(born < every["stop"].to_numpy()).unique(maintain_order=True)
        asked, starts, stops = (column.to_numpy() for column in distinct)
        found = answers(self.database, self.outcome, Windows(asked, starts, starts, stops), dated=self.dated)
        if found.dtype == pl.Datetime:
            found = survival_times(found, Windows(asked, starts, starts, stops)).struct[0].alias(found.name)
        joined = every.join(distinct.with_columns(found), on=every.columns, how="left", maintain_order="left")
        return joined["answer"]


def survival_times(moments: pl.Series, windows: Windows) -> pl.Series:
    """Return the days from each cutoff to its moment, and whether that came within the window, as two fields.

    No moment, or a later one, is censored at the window's end. An earlier one has already happened, and gives null.
    """
    when = dates.seconds(moments).fill_null(np.inf).to_numpy()
    days = (np.minimum(when, windows.stops) - windows.cutoffs) / DAY
    both = pl.DataFrame({"days": days, "event": (when < windows.stops).astype(np.int64)})
    return both.select(pl.when(pl.col("days") >= 0).then(pl.struct("days", "event"))).to_series()


def existing(database: Database, cutoffs: np.ndarray, *, every_undated: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair of an entity's row and a cutoff by which it exists: by its own time, or by some earlier row."""
    schema = database.schema
    own = database.times(schema.entity)
    has_dated_children = any(has_time(schema, step.table) for step in steps_down(schema, schema.entity))
    if every_undated:
        born = np.minimum(own, database.first_child(schema.entity))
    else:
        born = database.first_seen(schema.entity) if has_dated_children else own
    rows = [np.flatnonzero(born < cutoff) for cutoff in cutoffs]
    return np.concatenate(rows), np.repeat(cutoffs, list(map(len, rows)))


def _latest(labels: pl.DataFrame) -> pl.DataFrame:
    """Keep the latest cutoffs, as many as give enough sets."""
    if labels.height <= ENOUGH_SETS:
        return labels
    cutoffs = labels["cutoff"]
    return labels.filter(cutoffs >= min(cutoffs[-ENOUGH_SETS], cutoffs.unique().sort().tail(FEWEST_CUTOFFS)[0]))


def _over_windows(values: np.ndarray, past: Past) -> np.ndarray:
    """``values`` has a row for each window, the latest first."""
    known = np.isfinite(values)
    if past.fading:
        weights = known * 0.5 ** (known.cumsum(0) / past.windows)
    elif past.windows:
        weights = known & (np.arange(len(values)) < past.windows)[:, None]
    else:
        weights = known & (known.cumsum(0) == 1)
    total = weights.sum(0)
    return (np.where(known, values, 0) * weights).sum(0) / np.where(total > 0, total, np.nan)
