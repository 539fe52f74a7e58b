"""What the reader understood of a source, for `setwise inspect`."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from setwise._build.identity import identity_columns
from setwise._reading.read import read_sets
from setwise._render.terminal import print_table, say
from setwise._schema.quoting import listed
from setwise._sets import Column, Roles, Sets, comparable
from setwise._sources import limits
from setwise._sources.spelling.dates import moment_text

_MOST_SHOWN = 10
_WORDS = ("categorical", "text")


@dataclass(frozen=True)
class Summary:
    """Exact counts and statistics. Each row counts once, whatever its weight."""

    sets: int
    rows: int
    sizes: dict[str, float]
    first_ids: list[Any]
    roles: Roles
    groups: int | None
    columns: list[dict[str, Any]]
    targets: list[dict[str, Any]]
    guesses: list[str]
    warnings: list[str]
    findings: list[dict[str, Any]]
    tables: dict[str, dict[str, Any]]
    cutoffs: dict[str, Any] | None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def show(self) -> None:
        sizes, roles = self.sizes, self.roles
        say(f"{self.sets:,} sets, {self.rows:,} rows, {len(self.columns):,} features", style="bold")
        empty = f"; {sizes['empty']:,} empty" if sizes["empty"] else ""
        say(f"Sizes: {sizes['min']:,} to {sizes['max']:,}, median {sizes['median']:,g}{empty}")
        ids = [", ".join(name) if isinstance(name, list) else name for name in self.first_ids]
        say(f"Set: {listed(roles.set)}, starting with {listed(ids)}")
        for target in self.targets:
            each = " of each row" if roles.per_element else ""
            say(f"Target{each}: {listed([target['name']])}, {_described(target)}")
        if not self.targets:
            say("Target: none (--target names one)")
        if roles.weight:
            say(f"Weight: {listed([roles.weight])}")
        if roles.group:
            say(f"Group: {listed([roles.group])}, {self.groups:,} groups")
        if roles.positions:
            say(f"Positions: {listed(roles.positions)}")
        if roles.cell:
            say(f"Cell: {roles.cell[0]} to {roles.cell[-1]}")
        if roles.momentum:
            say(f"Momentum: {listed(roles.momentum)}")
        if roles.sample_weight:
            say(f"Sample weight: {listed([roles.sample_weight])}")
        if cutoffs := self.cutoffs:
            span = (
                cutoffs["first"]
                if cutoffs["count"] == 1
                else f"{cutoffs['count']:,}, {cutoffs['first']} to {cutoffs['last']}"
            )
            say(f"Cutoffs: {span}, for {cutoffs['ids']:,} ids")
        _show_columns(self.columns, roles.time)
        for name, table in self.tables.items():
            say(f"Table {listed([name])}: {table['rows']:,} rows, {len(table['columns']):,} features", style="bold")
            shape = (
                "at most one row a set" if table["sizes"]["max"] <= 1 else f"up to {table['sizes']['max']:,} rows a set"
            )
            matched = f"{table['matched']:,} of its {table['ids']:,} ids match"
            say(f"{matched}; {shape}; {table['sizes']['empty']:,} sets have none")
            _show_columns(table["columns"], table["time"])
        if self.guesses:
            say("Guesses", style="bold")
        for guess in self.guesses:
            say(f"- {guess}")


def _show_columns(columns: list[dict[str, Any]], time: str | None) -> None:
    if time:
        say(f"Time: {listed([time])}")
    rows = [(column["name"], column["kind"], _described(column), f"{column['missing']:,}") for column in columns]
    print_table(["Column", "Kind", "Summary", "Missing"], rows, left=3)


def summarise(source: Any, **options: Any) -> Summary:
    """Read ``source`` with the keywords of `read_sets`, and describe the result."""
    sets = read_sets(source, **options)
    joins = {finding.figures["table"]: finding.figures for finding in sets.findings if finding.code == "joined"}
    told = [finding for finding in sets.findings if finding.code != "joined"]
    target = sets._stored.row_target if sets.roles.per_element else sets.target
    targets = [] if target is None else list(target.reshape(len(target), len(sets.roles.target)).T)
    tables = {
        name: {"ids": joins[name]["ids"], "matched": joins[name]["matched"]}
        | {"rows": len(table._stored.values), "sizes": _sizes(table), "time": table.roles.time}
        | {"columns": _columns(table)}
        for name, table in sets.tables.items()
    }
    return Summary(
        sets=len(sets),
        rows=len(sets._stored.values),
        sizes=_sizes(sets),
        first_ids=sets.ids[:5].tolist(),
        roles=sets.roles,
        groups=None if sets.groups is None else len(np.unique(sets.groups)),
        columns=_columns(sets),
        targets=[_target(name, cells) for name, cells in zip(sets.roles.target, targets, strict=True)],
        guesses=[str(finding) for finding in told if not finding.rule.warn],
        warnings=[str(finding) for finding in told if finding.rule.warn],
        findings=[finding.to_dict() for finding in told],
        tables=tables,
        cutoffs=None if sets.cutoffs is None else _cutoffs(sets, np.unique(sets.cutoffs)),
    )


def _sizes(sets: Sets) -> dict[str, float]:
    sizes = sets.sizes
    return {
        "min": int(sizes.min()),
        "median": float(np.median(sizes)),
        "max": int(sizes.max()),
        "empty": int((sizes == 0).sum()),
    }


def _cutoffs(sets: Sets, cutoffs: np.ndarray) -> dict[str, Any]:
    spell = moment_text if list(identity_columns(sets).values())[-1].dtype.kind == "M" else float
    ids = len(np.unique(comparable(sets.ids), axis=0))
    return {"count": len(cutoffs), "first": spell(cutoffs[0]), "last": spell(cutoffs[-1]), "ids": ids}


def _columns(sets: Sets) -> list[dict[str, Any]]:
    """Statistics in two passes over bounded blocks, so that mapped values never enter memory whole."""
    width = len(sets.columns)
    step = max(limits.BATCH_CELLS // max(width, 1), 1)
    values = sets._stored.values
    blocks = [values[start : start + step] for start in range(0, len(values), step)]
    count, total, squares = np.zeros(width, np.int64), np.zeros(width), np.zeros(width)
    low, high = np.full(width, np.nan), np.full(width, np.nan)
    tallies = {i: np.zeros(len(c.categories), np.int64) for i, c in enumerate(sets.columns) if c.kind in _WORDS}
    with np.errstate(all="ignore"):
        for block in (np.asarray(each, np.float64) for each in blocks):
            given = ~np.isnan(block)
            count += given.sum(axis=0)
            total += np.nansum(block, axis=0)
            low, high = np.fmin(low, np.fmin.reduce(block)), np.fmax(high, np.fmax.reduce(block))
            for index, tally in tallies.items():
                tally += np.bincount(block[given[:, index], index].astype(np.int64), minlength=len(tally))
        mean = total / count
        for block in (np.asarray(each, np.float64) for each in blocks):
            squares += np.nansum((block - mean) ** 2, axis=0)
        statistics = {"mean": mean, "deviation": np.sqrt(squares / count), "min": low, "max": high}

    def describe(index: int, column: Column) -> dict[str, Any]:
        entry = {"name": column.name, "kind": column.kind, "missing": len(values) - int(count[index])}
        if column.kind in _WORDS:
            return entry | _counts(column.categories, tallies[index]) | ({"hashed": True} if column.hashed else {})
        if column.kind == "date" and count[index]:
            entry |= {"first": moment_text(low[index]), "last": moment_text(high[index])}
        return entry | {key: float(each[index]) for key, each in statistics.items()}

    return [describe(index, column) for index, column in enumerate(sets.columns)]


def _counts(labels: Any, counts: np.ndarray) -> dict[str, Any]:
    commonest = np.argsort(-counts, kind="stable")[:_MOST_SHOWN]
    return {"categories": len(counts), "commonest": {str(labels[index]): int(counts[index]) for index in commonest}}


def _target(name: str, cells: np.ndarray) -> dict[str, Any]:
    cells = cells[(cells == cells) & (cells != None)]  # noqa: E711
    labels, counts = np.unique(comparable(cells) if cells.dtype == object else cells, return_counts=True)
    if cells.dtype.kind not in "if" or not len(cells):
        return {"name": name, "kind": "categorical"} | _counts(labels, counts)
    with np.errstate(all="ignore"):
        statistics = {"mean": cells.mean(), "deviation": cells.std(), "min": cells.min(), "max": cells.max()}
    entry = {"name": name, "kind": "numeric"} | {key: float(value) for key, value in statistics.items()}
    return entry | _counts(labels, counts) if cells.dtype.kind == "i" and len(labels) <= _MOST_SHOWN else entry


def _described(entry: dict[str, Any]) -> str:
    if "first" in entry:
        return f"{entry['first']} to {entry['last']}"
    if "hashed" in entry:
        return f"hashed into {entry['categories']:,} buckets"
    if entry["kind"] == "text":
        return f"{entry['categories']:,} texts, such as {listed(list(entry['commonest'])[:1])}"
    if "commonest" in entry:
        some = ", ".join(f"{label[:24]} ({count:,})" for label, count in list(entry["commonest"].items())[:5])
        return f"{entry['categories']:,} values: {some}{', ...' if entry['categories'] > 5 else ''}"
    if np.isnan(entry["min"]):
        return "no values"
    if entry["min"] == entry["max"]:
        return f"always {entry['min']:.6g}"
    return f"{entry['min']:.6g} to {entry['max']:.6g}, mean {entry['mean']:.6g}, deviation {entry['deviation']:.4g}"
