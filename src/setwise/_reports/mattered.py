"""The part of a fit's page on what mattered: by table, by column and by window of time."""

from collections import defaultdict
from collections.abc import Callable

from setwise._explain.sources import COUNT, Source, rows_source, sources_of
from setwise._explain.tables import Block, block_name, column_names
from setwise._render.page import Page, Shaded
from setwise._reports.importance import Importance, Rows, Shuffle
from setwise._schema.schema import MAIN, Schema

_MOST_SHOWN = 15


def add_importances(page: Page, importance: Importance, schema: Schema) -> None:
    views = {kind: shuffles for kind, shuffles in shuffles_by(importance, schema).items() if shuffles}
    if not views:
        return
    page.heading("Which columns mattered")
    page.paragraph(
        f"How much worse the model gets when something is shuffled between {importance.n_sets:,} held-out sets: the "
        "longer the bar, the more the model relies on it. Two things that copy each other can both look unimportant."
    )
    for kind, shuffles in views.items():
        ranked = importance.ranked(shuffles)
        if clear := [(name, rise) for name, rise in ranked if rise.value > rise.standard_error][:_MOST_SHOWN]:
            rows = [[name, Shaded(str(rise), rise.value / clear[0][1].value, bar=True)] for name, rise in clear]
            page.table([kind, f"rise in {importance.task.loss.words}"], rows, left=2)
        if rest := [name for name, rise in ranked if not rise.value > rise.standard_error]:
            more = f" and {len(rest) - _MOST_SHOWN} more" if len(rest) > _MOST_SHOWN else ""
            page.paragraph(f"No rise beyond one standard error: {'; '.join(rest[:_MOST_SHOWN])}{more}.", style="note")


def shuffles_by(importance: Importance, schema: Schema) -> dict[str, dict[str, Shuffle]]:
    """Return what to shuffle for each ``table``, ``column`` and ``window``. A lone table or window is left out."""
    preprocessing = importance.preprocessing
    tables, sources = list(preprocessing.tables), sources_of(preprocessing, schema)
    of_rows = {rows: rows_source(schema, tables[rows.table], rows.what) for rows in importance.of_rows()}

    def gathered(name_of: Callable[[Source], str]) -> dict[str, Shuffle]:
        found: dict[str, list[Block | Rows]] = defaultdict(list)
        for number, own in enumerate(sources):
            for name in dict.fromkeys(map(name_of, own)):
                found[name].append(Block(number, tuple(k for k, each in enumerate(own) if name_of(each) == name)))
        for rows, source in of_rows.items():
            if rows.what == COUNT or name_of(source) not in found:  # Else the times are shuffled already.
                found[name_of(source)].append(rows)
        return {name: shuffle for name, shuffle in found.items() if name}

    if schema.nesting:
        columns = gathered(_column_name)
    else:  # Positions are shuffled together here, and so are neighbours among very many columns.
        names = column_names(preprocessing)
        columns = {block_name(names, block): [block] for block in importance.blocks}
        columns |= {_column_name(source): [rows] for rows, source in of_rows.items()}
    by_table, by_window = gathered(lambda source: source.table or "main"), gathered(lambda source: source.window)
    return {
        "table": by_table if len(by_table) > 1 else {},
        "column": columns,
        "window": by_window if len(by_window) > 1 else {},
    }


def _column_name(source: Source) -> str:
    return source.column if source.table == MAIN else f"{source.table}: {source.column}"
