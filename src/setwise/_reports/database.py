"""A database's tables and links as a drawing, and what was left out of it."""

from collections import defaultdict

from matplotlib.figure import Figure

from setwise._files import PathLike
from setwise._render.figures import label
from setwise._render.page import Page
from setwise._schema.paths import is_usable, steps_up
from setwise._schema.schema import Schema

_MOST_DRAWN = 40


def add_question(page: Page, schema: Schema) -> None:
    if schema.question:
        page.paragraph(f"For each row of {schema.entity} and each cutoff, the outcome over the next {schema.horizon}:")
        page.code(schema.question.outcome)
    if schema.question and schema.question.eligible:
        page.paragraph("It is asked only where this holds before the cutoff:")
        page.code(schema.question.eligible)


def add_database(page: Page, schema: Schema) -> None:
    page.heading("The database")
    if len(schema.tables) <= _MOST_DRAWN:
        caption = "An arrow leads from a table's rows to their parents. A dashed link is left out of the features."
        page.figure(drawing(schema), caption)


def add_left_out(page: Page, schema: Schema) -> None:
    if schema.left_out:
        page.heading("Columns that were left out")
        page.table(["column", "because it"], schema.left_out.items(), left=2)


def write_database(schema: Schema, rows: list[list[str]], path: PathLike) -> None:
    """Write the page of ``setwise inspect``."""
    page = Page("setwise inspect")
    page.table(["table", "key", "time", "link", "dangling", "rows"], rows, left=4)
    page.paragraph("A star marks what was guessed.", style="note")
    add_question(page, schema)
    add_database(page, schema)
    add_left_out(page, schema)
    page.write(path)


def drawing(schema: Schema) -> Figure:
    """Draw each table to the right of its parents, with its key and time."""
    places = _places(schema)
    width = max(x for x, _ in places.values()) + 1
    height = max(sum(x == level for x, _ in places.values()) for level in range(width))
    figure = Figure(figsize=(2.9 * width, 1.05 * height + 0.3))
    axis = figure.add_axes((0, 0, 1, 1), xlim=(-0.5, width - 0.5), ylim=(-0.05, 1.05))
    axis.set_axis_off()
    boxes = {}
    for name, table in schema.tables.items():
        lines = [label(name), *([f"key: {label(','.join(table.key), longest=22)}"] if table.key else [])]
        if table.roles.time or table.dated_by:
            lines.append(f"time: {label(table.roles.time or 'inherited', longest=22)}")
        lines += [f"self: {label(','.join(link.columns), longest=22)}" for link in table.links if link.parent == name]
        frame = {"boxstyle": "round,pad=0.4", "fc": "#fbe3c8" if name == schema.entity else "#e6eff6", "ec": "#14507d"}
        boxes[name] = axis.text(*places[name], "\n".join(lines), ha="center", va="center", size=9, bbox=frame, zorder=3)
    for name in schema.tables:
        bends: dict[str, float] = defaultdict(float)
        for step in steps_up(schema, name):
            if step.parent == name:
                continue
            # An arrow that passes a level bends around it, and a second one to a parent around the first.
            bend = bends[step.parent] + (0.2 if abs(places[name][0] - places[step.parent][0]) != 1 else 0)
            bends[step.parent] += 0.15
            arrow = {"arrowstyle": "-|>", "color": "#555555", "connectionstyle": f"arc3,rad={bend}"}
            arrow |= {"linestyle": "-" if is_usable(schema, step) else "--"}
            ends = {"patchA": boxes[name].get_bbox_patch(), "patchB": boxes[step.parent].get_bbox_patch()}
            axis.annotate("", places[step.parent], places[name], arrowprops=arrow | ends, zorder=4)
    return figure


def _places(schema: Schema) -> dict[str, tuple[int, float]]:
    """Return each table's level, one more than its deepest parent's, and its height within that level."""
    levels: dict[str, int] = {}

    def level_of(name: str) -> int:
        if name not in levels:
            levels[name] = -1  # Links may go round in a circle.
            levels[name] = max((level_of(link.parent) for link in schema.tables[name].links), default=-1) + 1
        return levels[name]

    columns = defaultdict(list)
    for name in schema.tables:
        columns[level_of(name)].append(name)
    return {
        name: (level, 1 - (index + 0.5) / len(names))
        for level, names in columns.items()
        for index, name in enumerate(names)
    }
