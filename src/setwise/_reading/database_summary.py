"""What ``setwise inspect`` shows of a database."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from setwise._build.nested.database import Database
from setwise._files import PathLike, write_atomic
from setwise._infer.database.stated import schema_text
from setwise._questions.cutoffs import moment_text
from setwise._reading.database import reading_of
from setwise._reading.database_first import audited, first_asked, open_first
from setwise._render.terminal import counted, print_table, say
from setwise._schema.findings import Finding
from setwise._schema.flags import DataFlags
from setwise._schema.paths import steps_up
from setwise._schema.schema import Schema
from setwise._sets import Sets
from setwise._sources.databases.opening import open_database

# The table of tables marks these findings, so they need no line of their own.
_MARKED = {"key_guessed": "key", "link_guessed": "link", "link_by_values": "link", "time_guessed": "time"}
_TOLD = ("time_inherited", "all_rows_are_used", "entities_unlabelled")


@dataclass(frozen=True)
class DatabaseSummary:
    """``tables`` holds each table's rows, key, time and links, and ``sets`` what a question or a target gives."""

    schema: Schema
    tables: dict[str, dict[str, Any]]
    sets: dict[str, Any] | None
    findings: tuple[Finding, ...]

    def to_dict(self) -> dict[str, Any]:
        return {
            "entity": self.schema.entity or None,
            "tables": self.tables,
            "sets": self.sets,
            "left_out": self.schema.left_out,
            "findings": [finding.to_dict() for finding in self.findings],
        }

    def rows(self) -> list[list[str]]:
        """Return a line for each table, and for each of its links after the first. A star marks a guess."""
        guessed = {(_MARKED[each.code], each.place) for each in self.findings if each.code in _MARKED}

        def marked(part: str, table: str, columns: str) -> str:
            return columns + ("*" if (part, f"{table}.{columns}") in guessed else "")

        lines = []
        for name, table in self.tables.items():
            time = f"from {table['time_from']}" if table["time_from"] else marked("time", name, table["time"] or "")
            first = [name, marked("key", name, ",".join(table["key"])), time]
            links = [
                [f"{marked('link', name, ','.join(link['columns']))} -> {link['parent']}", f"{link['dangling']:.1%}"]
                for link in table["links"]
            ] or [["", ""]]
            lines.append([*first, *links[0], f"{table['rows']:,}"])
            lines += [["", "", "", *link, ""] for link in links[1:]]
        return lines

    def show(self) -> None:
        print_table(["table", "key", "time", "link", "dangling", "rows"], self.rows(), left=4)
        if any(finding.code in _MARKED for finding in self.findings):
            say("* Guessed. --key, --time and --link overrule a guess, and so does an edited file from inspect -o.")
        if self.sets:
            span = f" at {counted(self.sets['cutoffs'], 'cutoff')} from {self.sets['first']} to {self.sets['last']}"
            say(f"{counted(self.sets['count'], 'set')}{span if self.sets['cutoffs'] else ''}.")
        for column, reason in self.schema.left_out.items():
            say(f"Left out: {column} {reason}.")
        for finding in self.findings:
            if finding.code not in (*_MARKED, "knows_the_future"):
                say(finding, style="yellow" if finding.rule.warn else "")

    def write_schema(self, path: PathLike) -> None:
        write_atomic(path, schema_text(self.schema))


def summarise_database(source: Any, **given: Any) -> DatabaseSummary:
    """Find the schema and, given a question or a target, the sets and the columns that know the future."""
    flags = DataFlags(**given)
    reading = reading_of(flags, None)
    with reading.cleanup:
        opened = open_first(open_database(source, reading), flags, reading)
        database, sets = opened.database, None
        if flags.entity and (flags.outcome or flags.target or flags.targets is not None):
            asked = first_asked(opened, flags, reading)
            database = audited(opened, asked, flags, reading)
            cutoffs = np.empty(0) if asked.cutoffs is None else np.unique(asked.cutoffs)
            ends = [moment_text(cutoffs[end], opened.dated) if len(cutoffs) else None for end in (0, -1)]
            sets = {"count": len(asked.rows), "cutoffs": len(cutoffs), "first": ends[0], "last": ends[1]}
    tables = {name: _described(database, name) for name in database.frames}
    return DatabaseSummary(database.schema, tables, sets, tuple(reading.findings))


def overview(sets: Sets) -> list[str]:
    """Return what a fit says of the nested sets that it has read, and of every guess behind them."""
    assert sets.schema is not None and sets.schema.nesting is not None
    nesting, lines = sets.schema.nesting, []
    for part in ("key", "time", "link"):
        guesses = [each for each in sets.findings if _MARKED.get(each.code) == part]
        named = [each.place + (f"={each.figures['parent']}" if part == "link" else "") for each in guesses]
        lines += [f"Guessed --{part} {', '.join(named)}."] if named else []
    lines += [str(each) for each in sets.findings if each.code in _TOLD]
    span = ""
    if sets.cutoffs is not None:
        cutoffs = np.unique(sets.cutoffs)
        first, last = (moment_text(cutoffs[end], nesting.dated) for end in (0, -1))
        span = f" at {counted(len(cutoffs), 'cutoff')} from {first} to {last}"
    tables = dict.fromkeys([sets.schema.entity, *(step.end for block in nesting.blocks for step in block.path)])
    return [
        *lines,
        f"Read {counted(len(sets), 'set')}{span}, with {len(sets.columns)} columns from {', '.join(tables)}.",
    ]


def _described(database: Database, name: str) -> dict[str, Any]:
    table, links = database.schema.tables[name], []
    for step in steps_up(database.schema, name):
        parents = database.parents(step)[database.is_linked(step)]
        dangling = float((parents < 0).mean()) if len(parents) else 0.0
        links.append({"columns": list(step.columns), "parent": step.parent, "dangling": dangling})
    return {
        "rows": database.frames[name].height,
        "key": list(table.key),
        "time": table.roles.time,
        "time_from": table.dated_by.parent if table.dated_by else None,
        "links": links,
        "columns": {column.name: column.kind for column in table.columns},
    }
