"""JSON Lines, or one JSON array of objects: one object an element, or one a set with its elements in lists."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from setwise._tables.limits import check_columns, check_unpacked
from setwise._tables.names import clean_names
from setwise._tables.nested import common_sizes, numbering, spread, uneven_vectors, with_set_column
from setwise._tables.table import DEFAULT_SET, Reading, Table, shown
from setwise.errors import InputError

_DEEPEST = 8


@dataclass(frozen=True)
class _Leaf:
    """One column: the keys that lead to it, its cells, and each record's number of them if they stood in a list."""

    path: tuple[str, ...]
    cells: list[Any]
    lengths: np.ndarray | None


def open_jsonl(data: bytes, source: str, reading: Reading) -> Table:
    records, lines = _records(data.decode(), source)

    def place(row: int) -> str:
        return f"row {row + 1} (line {lines[row]})" if lines else f"row {row + 1}"

    found = list(_leaves(records, (), None, source))
    counts = Counter(leaf.path[-1] for leaf in found)
    labels = [leaf.path[-1] if counts[leaf.path[-1]] == 1 else ".".join(leaf.path) for leaf in found]
    leaves = dict(zip(clean_names([_valid(label) for label in labels], source), found, strict=True))

    def load(wanted: Sequence[str], text: Collection[str]) -> list[pl.DataFrame]:
        chosen = {name: leaves[name] for name in wanted if name in leaves}
        columns = {name: _series(name, leaf.cells, name in text) for name, leaf in chosen.items()}
        if DEFAULT_SET in wanted and DEFAULT_SET not in leaves:
            columns[DEFAULT_SET] = numbering(len(records))
        lengths = {name: leaf.lengths for name, leaf in chosen.items() if leaf.lengths is not None}
        per_set = [column for name, column in columns.items() if name not in lengths]
        if not lengths:
            return [pl.DataFrame(per_set)]
        return [spread(per_set, [columns[name] for name in lengths], common_sizes(lengths, place))]

    table = Table(source, list(leaves), load, place)
    return with_set_column(table) if any(leaf.lengths is not None for leaf in found) else table


def _records(text: str, source: str) -> tuple[list[Any], list[int]]:
    """The objects, which may each run over several lines, and the line on which each starts."""
    decoder = json.JSONDecoder(object_pairs_hook=_object)
    skip = json.decoder.WHITESPACE.match  # type: ignore[attr-defined]
    records, lines = [], []
    start, previous, line = skip(text).end(), 0, 1
    while start < len(text):
        line += text.count("\n", previous, start)
        try:
            record, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", str(error))[:100]
            raise InputError(
                f"{source}, line {getattr(error, 'lineno', line)}: this is not valid JSON ({cause}). "
                "Correct that line, and check that the file is whole."
            ) from error
        records.append(record)
        lines.append(line)
        start, previous = skip(text, end).end(), start
    if len(records) == 1 and isinstance(records[0], list):
        records, lines = records[0], []
    for index, record in enumerate(records):
        if not isinstance(record, dict):
            where = f"line {lines[index]}" if lines else f"entry {index + 1}"
            raise InputError(
                f'{source}, {where}: expected an object such as {{"set_id": 1, ...}}, got {shown(record)}.'
            )
    if not any(records):
        raise InputError(f"{source} has no rows of data. Check that it is the right file.")
    return records, lines


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError(f"the key {shown(Counter(key for key, _ in pairs).most_common(1)[0][0])} occurs twice")
    return record


def _leaves(cells: list[Any], path: tuple[str, ...], lengths: np.ndarray | None, source: str) -> Iterator[_Leaf]:
    kinds = set(map(type, cells)) - {type(None)}
    if not kinds & {dict, list}:
        yield _Leaf(path, cells, lengths)
    elif len(kinds) > 1 or len(path) > _DEEPEST:
        raise InputError(
            f"In {source}, {shown('.'.join(path))} mixes lists, objects and single values, or is nested too deeply. "
            "Give it the same form in every row, with null or [] where it is empty."
        )
    elif kinds == {dict}:
        keys = dict.fromkeys(key for cell in cells if cell for key in cell)
        check_columns(len(keys), source)
        check_unpacked(8 * len(keys) * len(cells), source)
        for key in keys:
            yield from _leaves([cell.get(key) if cell else None for cell in cells], (*path, key), lengths, source)
    elif lengths is None:
        sizes = np.array([len(cell or ()) for cell in cells])
        yield from _leaves([item for cell in cells if cell for item in cell], path, sizes, source)
    else:
        widths = {len(cell) for cell in cells if cell is not None}
        if len(widths) > 1:
            raise uneven_vectors(path[-1])
        check_columns(max(widths), source)
        for index in range(max(widths)):
            items = [cell[index] if cell else None for cell in cells]
            if any(isinstance(item, list) for item in items):
                raise InputError(f"In {source}, the elements of {shown(path[-1])} are nested lists. Flatten each.")
            yield from _leaves(items, (*path[:-1], f"{path[-1]}_{index}"), lengths, source)


def _series(name: str, cells: list[Any], as_text: bool) -> pl.Series:
    kinds = set(map(type, cells)) - {type(None)}
    if kinds == {bool}:
        return pl.Series(name, cells, dtype=pl.Boolean)
    if kinds <= {int, float} and not (as_text and int in kinds):
        try:
            return pl.Series(name, np.array(cells, dtype=np.float64))
        except OverflowError:
            pass
    text = [cell if cell is None else _valid(cell) if type(cell) is str else _spelled(cell) for cell in cells]
    return pl.Series(name, text, dtype=pl.String)


def _spelled(cell: Any) -> str:
    return str(cell).lower().removesuffix(".0")


def _valid(text: str) -> str:
    """JSON can spell half of a surrogate pair, which is no text: keep it as its escape."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
