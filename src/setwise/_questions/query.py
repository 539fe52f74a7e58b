"""`Query`: SQL that someone else may have written, checked to be one SELECT that reads only the database's tables."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from setwise._schema.findings import Finding, Refusal
from setwise._schema.quoting import listed, shown
from setwise._sources.databases.duck import workspace

_TABLE_FUNCTIONS = ("range", "generate_series", "unnest")


@dataclass(frozen=True)
class Query:
    """``flag`` is how the user gave it, and ``sql`` is DuckDB's own spelling of it, without comments or semicolon.

    ``columns`` holds, for each table that it reads, the columns that it may read.
    """

    flag: str
    sql: str
    columns: dict[str, tuple[str, ...]]
    uses_cutoff: bool

    @classmethod
    def parse(cls, text: str, flag: str, tables: Mapping[str, Sequence[str]]) -> Self:
        with workspace({}) as connection:
            (serialised,) = connection.execute("SELECT json_serialize_sql(?::VARCHAR)", [text]).fetchall()[0]
            tree = json.loads(serialised)
            if tree["error"] and tree.get("error_type") == "parser":
                raise mistake(flag, tree["error_message"], tables)
            if tree["error"] or len(tree["statements"]) != 1:
                raise Refusal(Finding("not_one_select", flag))
            (sql,) = connection.execute("SELECT json_deserialize_sql(?::JSON)", [serialised]).fetchall()[0]
        nodes = list(_nodes(tree))
        words = {word.lower() for node in nodes for word in _column_names(node)}
        reads_all = any(node.get("class") == "STAR" or node.get("ref_type") == "NATURAL" for node in nodes)
        columns = {
            table: tuple(name for name in tables[table] if reads_all or name.lower() in words)
            for table in _tables_read(nodes, flag, tables)
        }
        return cls(flag, sql, columns, "cutoff" in words)


def mistake(flag: str, cause: str, tables: Mapping[str, Sequence[str]], read: Collection[str] = ()) -> Refusal:
    """Return the error for a query that does not work, with the tables that it may use, those that it reads first."""
    names = sorted(tables, key=lambda name: name not in read)
    choices = [f"\n  {name}: {listed(tables[name], 30)}" for name in names[:12]]
    choices += [f"\n  and {listed(names[12:])}"] if names[12:] else []
    cause = cause.strip().splitlines()[0].removeprefix("Binder Error: ").rstrip(".!")
    return Refusal(Finding("query_mistake", flag, {"cause": cause, "choices": "".join(choices)}))


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict):
            yield node
            waiting += node.values()
        elif isinstance(node, list):
            waiting += node


def _column_names(node: dict[str, Any]) -> list[str]:
    return [*node.get("column_names", ()), *node.get("using_columns", ())]


def _tables_read(nodes: list[dict[str, Any]], flag: str, tables: Mapping[str, Sequence[str]]) -> list[str]:
    own = {entry["key"].lower() for node in nodes if "cte_map" in node for entry in node["cte_map"]["map"]}
    by_lower = {name.lower(): name for name in tables}
    found = set()
    for node in nodes:
        if node.get("type") == "SHOW_REF":
            raise Refusal(Finding("not_one_select", flag))
        if node.get("type") == "TABLE_FUNCTION":
            if (function := node["function"].get("function_name", "")).lower() not in _TABLE_FUNCTIONS:
                raise mistake(flag, f"it may not call {shown(function)}", tables)
        elif node.get("type") == "BASE_TABLE":
            name = ".".join(filter(None, (node["catalog_name"], node["schema_name"], node["table_name"])))
            if name.lower() in by_lower and not node["schema_name"]:
                found.add(by_lower[name.lower()])
            elif name.lower() not in own or name.startswith(" "):
                raise mistake(flag, f"there is no table {shown(name)}", tables)
    return sorted(found)
