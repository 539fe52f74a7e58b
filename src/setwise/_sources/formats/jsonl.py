"""JSON Lines, or one JSON array of objects: one object an element, or one a set with its elements in lists."""

import json
from collections import Counter
from typing import Any

from setwise._schema.quoting import shown
from setwise._sources.formats.frames import frame_table
from setwise._sources.formats.objects import series_of
from setwise._sources.table import Reading, Table, row_place
from setwise.errors import InputError


def open_jsonl(data: bytes, source: str, reading: Reading) -> Table:
    records, lines = _records(data.decode(), source)
    frame = series_of("", records, source).struct.unnest()
    return frame_table(frame, source, (lambda row: f"row {row + 1} (line {lines[row]})") if lines else row_place)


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
