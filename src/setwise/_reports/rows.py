"""Draws the effects of a set's rows: as marked text, a map or a timeline, and as a sorted table."""

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from setwise._build.identity import identity_columns
from setwise._columns.preprocessing import tables_of
from setwise._files import PathLike
from setwise._model.explanation import Explanation, row_numbers
from setwise._render.figures import label, panel
from setwise._render.page import Page, Shaded
from setwise._reports.places import Places, places_of
from setwise._sets import Column, Sets
from setwise._sources.spelling.dates import moment_text, moments

MOST_SETS = 50
_SAMPLE = 6
_MOST_ROWS, _MOST_COLUMNS = 8, 8
_MOST_SENTENCES, _LONGEST_TEXT, _LONGEST_CELL = 40, 1000, 60
_MOST_POINTS = 20_000
_COLOURS = LinearSegmentedColormap.from_list("effect", ["#c25e00", "#d8d8d8", "#14507d"])
KEY = (
    "A row's effect is an estimate of its push on the prediction: blue raises it, and orange lowers it. "
    "A column's effect is how far the prediction falls when that column is made typical. "
    "Rows count from 0 in their file."
)


def write_explanation(found: Explanation, path: PathLike, *, chosen: bool, ignored: Sets | None = None) -> None:
    """Write a page of the first sets if they were ``chosen``, and else of a few from the highest to the lowest."""
    page, count = Page("Why the model predicts what it does"), len(found.sets)
    shown = np.arange(min(count, MOST_SETS)) if chosen else spread_out(found, _SAMPLE)
    order = "in the data's order" if chosen else "from the highest prediction to the lowest"
    some = f" Here are {len(shown)} of the {count:,} sets, {order}; --only chooses others."
    page.paragraph(KEY + (some if len(shown) < count else ""), style="lead")
    add_sets(page, found, shown, ignored=ignored)
    page.write(path)


def spread_out(found: Explanation, count: int) -> np.ndarray:
    """Return some sets that have rows, at even steps from the highest prediction to the lowest."""
    filled = np.flatnonzero(sum(table.sizes for table in tables_of(found.sets).values()))
    order = filled[np.argsort(-found.predicted[filled, found.asked[filled]], kind="stable")]
    return order[np.linspace(0, len(order) - 1, min(count, len(order))).round().astype(np.int64)]


def add_sets(page: Page, found: Explanation, shown: np.ndarray, *, level: int = 2, ignored: Sets | None = None) -> None:
    task, effects = found.subject.task, {name: found.effect(name) for name in found.effects}
    offsets = {name: table.offsets for name, table in tables_of(found.sets).items()}
    for index, columns in zip(shown, found.leading_columns(shown), strict=True):
        one, asked = found.sets[[index]], found.asked[index]
        ids = {name: cells[0] for name, cells in identity_columns(one).items()}
        page.heading(", ".join(f"{name} {_identity(cell)}" for name, cell in ids.items()), level=level)
        output = task.output_names(found.targets)[asked]
        if task.positive_class is not None and found.targets:  # A bare 1 or true says nothing.
            output = f"{found.targets[0]} = {output}"
        what = ("probability of " if task.labels else "predicted ") + output
        mean = "mean " if found.subject.preprocessing.main.roles.per_element else ""
        value, usual = (_number(each) for each in (found.predicted[index, asked], found.subject.usual[asked]))
        page.paragraph(f"The {mean}{what} is {value}, where {usual} is usual.")
        if columns:
            largest = max(map(abs, columns.values()))
            moves = [[name, Shaded(_signed(move), move / largest)] for name, move in columns.items()]
            page.table(["Leading columns", "effect"], moves)
        for name, effect in effects.items():
            table, own = tables_of(one)[name], effect[offsets[name][index] : offsets[name][index + 1]]
            if len(own):
                if name:
                    page.heading(f"Table {name}", level=level + 1)
                _add_table(page, table, own, None if name else ignored, list(columns), name)


def _add_table(
    page: Page, table: Sets, effect: np.ndarray, ignored: Sets | None, leading: list[str], name: str
) -> None:
    order, strength = np.argsort(-np.abs(effect), kind="stable"), effect / (np.abs(effect).max() or 1)
    texts = [k for k, column in enumerate(table.columns) if column.kind == "text"]
    times = [k for k, column in enumerate(table.columns) if column.name == table.roles.time]
    times = times or [k for k, column in enumerate(table.columns) if column.kind == "date"]
    drawn = order[:_MOST_POINTS][::-1]  # The strongest are drawn last, on top.
    if len(effect) > 1 and (places := places_of(table, ignored)):
        page.figure(_map(places, effect, drawn), "Where the rows lie, coloured by their effects.")
    if len(effect) > 1 and times and np.isfinite(table.values[:, times[0]]).any():
        page.figure(_timeline(table, times[0], effect, drawn), "Each row's effect, at its time.")
    for k in texts[:2]:
        written = order[table.values[order, k] >= 0][:_MOST_SENTENCES]
        page.passage(
            (Shaded(_cell(table.values[row, k], table.columns[k], _LONGEST_TEXT), strength[row]), _signed(effect[row]))
            for row in np.sort(written)
        )
    prefix, numbers = f"{name}." if name else "", row_numbers(table)
    places_shown = sorted(range(len(table.columns)), key=lambda k: prefix + table.columns[k].name not in leading)
    columns = sorted(places_shown[:_MOST_COLUMNS])
    rows = [
        [
            numbers[row],
            Shaded(_signed(effect[row]), strength[row]),
            *(_cell(table.values[row, k], table.columns[k], _LONGEST_CELL) for k in columns),
        ]
        for row in order[:_MOST_ROWS]
    ]
    page.table(["row", "effect", *(table.columns[k].name for k in columns)], rows, left=0)
    if len(effect) > _MOST_ROWS:
        page.paragraph(f"The {_MOST_ROWS} largest effects, of {len(effect):,} rows.", style="note")


def _map(places: Places, effect: np.ndarray, drawn: np.ndarray) -> Figure:
    (figure, axis), reach = panel(), np.abs(effect).max() or 1
    size = float(np.clip(15_000 / len(drawn), 3, 90))
    dots = axis.scatter(*places.values[drawn].T, c=effect[drawn], s=size, cmap=_COLOURS, vmin=-reach, vmax=reach, lw=0)
    figure.colorbar(dots, label="effect")
    axis.set(xlabel=label(places.names[0]), ylabel=label(places.names[1]))
    axis.set_aspect("equal", "datalim")
    axis.grid(False)
    return figure


def _timeline(table: Sets, place: int, effect: np.ndarray, drawn: np.ndarray) -> Figure:
    (figure, axis), column = panel(), table.columns[place]
    drawn, shown = drawn[np.isfinite(table.values[drawn, place])], moments if column.kind == "date" else np.asarray
    times, colours = shown(table.values[drawn, place]), _COLOURS((effect[drawn] > 0) * 1.0)
    axis.vlines(times, 0, effect[drawn], colors=colours, linewidth=1)
    axis.scatter(times, effect[drawn], c=colours, s=18)
    axis.axhline(0, color="black", linewidth=0.8)
    if table.cutoffs is not None and column.name == table.roles.time:
        axis.axvline(shown(table.cutoffs)[0], color="black", linestyle=":", label="cutoff")
        axis.legend(frameon=False, fontsize=9)
    if column.kind == "date":
        axis.xaxis.set_major_locator(locator := AutoDateLocator(maxticks=7, minticks=3))
        axis.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    axis.set(xlabel=label(column.name), ylabel="effect")
    return figure


def _identity(cell: object) -> str:
    return str(np.datetime_as_string(cell, "auto") if isinstance(cell, np.datetime64) else cell)


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.3g}"


def _signed(value: float) -> str:
    return ("+" if value > 0 else "") + _number(value + 0.0)


def _cell(value: float, column: Column, longest: int) -> str:
    if np.isnan(value):
        return ""
    if column.kind in ("categorical", "text"):
        text = column.categories[int(value)] if value >= 0 else "(unseen)"
        return text if len(text) <= longest else text[: longest - 1] + "…"
    return moment_text(value) if column.kind == "date" else f"{value:.6g}" if abs(value) < 1e5 else f"{value:.12g}"
