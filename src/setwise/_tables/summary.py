"""What the reader understood of a source, for `setwise inspect`."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from setwise._render.terminal import print_table, say
from setwise._sets import Column, Roles, Sets
from setwise._tables import limits
from setwise._tables.read import read_explained
from setwise._tables.table import listed

_MOST_SHOWN = 10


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
            say(f"Target: {listed([target['name']])}, {_described(target)}")
        if not self.targets:
            say("Target: none (--target names one)")
        if roles.weight:
            say(f"Weight: {listed([roles.weight])}")
        if roles.group:
            say(f"Group: {listed([roles.group])}, {self.groups:,} groups")
        if roles.positions:
            say(f"Positions: {listed(roles.positions)}")
        rows = [
            (column["name"], column["kind"], _described(column), f"{column['missing']:,}") for column in self.columns
        ]
        print_table(["Column", "Kind", "Summary", "Missing"], rows, left=3)
        if self.guesses:
            say("Guesses", style="bold")
        for guess in self.guesses:
            say(f"- {guess}")


def summarise(source: Any, **options: Any) -> Summary:
    """Read ``source`` with the keywords of `read_sets`, and describe the result."""
    sets, reading = read_explained(source, **options)
    reading.warn()
    sizes = sets.sizes
    targets = [] if sets.target is None else list(sets.target.reshape(len(sets), -1).T)
    return Summary(
        sets=len(sets),
        rows=len(sets.values),
        sizes={
            "min": int(sizes.min()),
            "median": float(np.median(sizes)),
            "max": int(sizes.max()),
            "empty": int((sizes == 0).sum()),
        },
        first_ids=sets.ids[:5].tolist(),
        roles=sets.roles,
        groups=None if sets.groups is None else len(np.unique(sets.groups)),
        columns=_columns(sets),
        targets=[_target(name, cells) for name, cells in zip(sets.roles.target, targets, strict=True)],
        guesses=reading.guesses,
        warnings=reading.doubts,
    )


def _columns(sets: Sets) -> list[dict[str, Any]]:
    """Statistics in two passes over bounded blocks, so that mapped values never enter memory whole."""
    width = len(sets.columns)
    step = max(limits.BATCH_CELLS // max(width, 1), 1)
    blocks = [sets.values[start : start + step] for start in range(0, len(sets.values), step)]
    count, total, squares = np.zeros(width, np.int64), np.zeros(width), np.zeros(width)
    low, high = np.full(width, np.nan), np.full(width, np.nan)
    tallies = {i: np.zeros(len(c.categories), np.int64) for i, c in enumerate(sets.columns) if c.kind == "categorical"}
    with np.errstate(all="ignore"):
        for block in blocks:
            given = ~np.isnan(block)
            count += given.sum(axis=0)
            total += np.nansum(block, axis=0)
            low, high = np.fmin(low, np.fmin.reduce(block)), np.fmax(high, np.fmax.reduce(block))
            for index, tally in tallies.items():
                tally += np.bincount(block[given[:, index], index].astype(np.int64), minlength=len(tally))
        mean = total / count
        for block in blocks:
            squares += np.nansum((block - mean) ** 2, axis=0)
        statistics = {"mean": mean, "deviation": np.sqrt(squares / count), "min": low, "max": high}

    def describe(index: int, column: Column) -> dict[str, Any]:
        entry = {"name": column.name, "kind": column.kind, "missing": len(sets.values) - int(count[index])}
        if column.kind == "categorical":
            return entry | _counts(column.categories, tallies[index])
        return entry | {key: float(values[index]) for key, values in statistics.items()}

    return [describe(index, column) for index, column in enumerate(sets.columns)]


def _counts(labels: Any, counts: np.ndarray) -> dict[str, Any]:
    commonest = np.argsort(-counts, kind="stable")[:_MOST_SHOWN]
    return {"categories": len(counts), "commonest": {str(labels[index]): int(counts[index]) for index in commonest}}


def _target(name: str, cells: np.ndarray) -> dict[str, Any]:
    labels, counts = np.unique(cells, return_counts=True)
    if cells.dtype.kind not in "if":
        return {"name": name, "kind": "categorical"} | _counts(labels, counts)
    with np.errstate(all="ignore"):
        statistics = {"mean": cells.mean(), "deviation": cells.std(), "min": cells.min(), "max": cells.max()}
    entry = {"name": name, "kind": "numeric"} | {key: float(value) for key, value in statistics.items()}
    return entry | _counts(labels, counts) if cells.dtype.kind == "i" and len(labels) <= _MOST_SHOWN else entry


def _described(entry: dict[str, Any]) -> str:
    if "commonest" in entry:
        some = ", ".join(f"{label[:24]} ({count:,})" for label, count in list(entry["commonest"].items())[:5])
        return f"{entry['categories']:,} values: {some}{', ...' if entry['categories'] > 5 else ''}"
    if np.isnan(entry["min"]):
        return "no values"
    if entry["min"] == entry["max"]:
        return f"always {entry['min']:.6g}"
    return f"{entry['min']:.6g} to {entry['max']:.6g}, mean {entry['mean']:.6g}, deviation {entry['deviation']:.4g}"
