"""CSV and its relatives. Polars reads files that are regular; the csv module reads the others."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import polars as pl

from setwise._schema.quoting import shown
from setwise._sources import limits
from setwise._sources.names import USUAL_SETS
from setwise._sources.spelling.layout import SAMPLE_ROWS, Layout, Row, find_layout, usual_width
from setwise._sources.spelling.numbers import looks_numeric
from setwise._sources.spelling.totals import is_total_word
from setwise._sources.table import ROW, Reading, Table, select
from setwise.errors import InputError

SPACES = "spaces"  # Any run of spaces and tabs, unlike " ", which is exactly one space.
_SPELLED = {"tab": "\t", "\\t": "\t", "space": SPACES, "spaces": SPACES, "comma": ",", "semicolon": ";"}
_NAMED = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", SPACES: "spaces", " ": "single spaces"}
_SAMPLE_BYTES = 2**16
_PLAIN = re.compile(r"(?:[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]+)?)?")
_NEEDS_POINT = re.compile(r"(?![+-]?[1-9][0-9]{0,2}\.[0-9]{3}$)[+-]?[0-9]*\.[0-9]+(?:[eE][+-]?[0-9]+)?")


def open_delimited(data: bytes, source: str, reading: Reading) -> Table:
    if reading.skip_rows is not None and reading.skip_rows < 0:
        raise InputError("--skip-rows takes a number of lines, 0 or more.")
    if reading.skip_rows is None and _has_header_at(data, reading.usual.get("skip_rows", 0), reading.expected):
        reading = replace(reading, skip_rows=reading.usual["skip_rows"])
    skipped = reading.skip_rows or 0
    separator = _given_separator(reading.separator)
    if hint := re.match(rb'"?sep=([ -~\t])"?[,;\t]*\n', data):  # The line by which Excel is told the separator.
        separator, skipped = separator or _given_separator(hint[1].decode()), max(skipped, 1)
    head = _head(data, _line_start(data, skipped))
    if separator is None:
        separator = _guess_separator(head, _given_separator(reading.usual.get("separator")), reading.expected)
        reading.findings.add("separator", source, name=_NAMED.get(separator, shown(separator)))
    sample = [(line + skipped, cells) for line, cells in islice(split_rows(head, separator), SAMPLE_ROWS)]
    limits.check_columns(max((len(cells) for _, cells in sample), default=0), source)
    layout = find_layout(_without_comments(sample, source, reading), source, reading)
    cells = {cell for _, row in layout.body for cell in row}
    points = separator != ";" or any(map(_NEEDS_POINT.fullmatch, cells))
    commas = reading.decimal_comma or reading.usual.get("decimal_comma")
    commas = commas or any("," in cell and looks_numeric(cell) for cell in cells)
    body = _Body(data, source, separator, layout, reading, typed=points and not commas)
    return Table(
        source,
        layout.names,
        body.load,
        place=lambda row: f"row {row + 1} (line {layout.first + row + 1})",
        headerless=layout.headerless,
        release=body.release,
        head=layout.first_cells(),
        decimal_comma=False if points else None,
    )


def split_rows(text: str, separator: str) -> Iterator[Row]:
    """Yield each row's line and stripped cells. In a row whose quotes do not close its cells, they are plain text."""
    if separator == SPACES:
        text = re.sub("(?m)^ ++|(?<! ) ++$", "", text.replace("\t", " "))
    lines, line = text.removesuffix("\n").split("\n"), 0
    dialect: dict[str, Any] = {"delimiter": separator.replace(SPACES, " "), "skipinitialspace": separator != " "}
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_BYTES))
    while line < len(lines):
        rows = csv.reader((f"{lines[at]}\n" for at in range(line, len(lines))), strict=True, **dialect)
        try:
            cells, count = next(rows), rows.line_num
        except csv.Error:
            padded = re.search(f'" ++(?:{re.escape(separator)}|$)', lines[line])
            cells, count = next(csv.reader([lines[line]], quotechar='"' if padded else None, **dialect)), 1
        yield line, [cell.strip() for cell in cells] or [""]
        line += count


def _given_separator(separator: str | None) -> str | None:
    if separator is None:
        return None
    separator = SPACES if separator == " " else _SPELLED.get(separator.lower(), separator)
    if separator != SPACES and (len(separator) != 1 or not separator.isascii() or separator in '"\n\r\0'):
        raise InputError(f"--separator takes one ASCII character, 'tab' or 'space', got {shown(separator)}.")
    return separator


def _line_start(data: bytes, line: int) -> int:
    start = 0
    for _ in range(line):
        start = data.find(b"\n", start) + 1
        if not start:
            return len(data)
    return start


def _has_header_at(data: bytes, line: int, expected: Sequence[str]) -> bool:
    """Whether a line below the first has the names of the set columns."""
    text = data[_line_start(data, line) : _line_start(data, line + 1)].decode().casefold()
    return line > 0 and bool(expected) and all(name.casefold() in text for name in expected)


def _head(data: bytes, start: int) -> str:
    """Whole lines from ``start``: a few rows that hold something, or more of them if they are short."""
    end = start
    for _ in range(8):
        filled = re.compile(rb"[^\s,;][^\n]*+\n?").search(data, end)
        end = filled.end() if filled else len(data)
    end = max(end, data.find(b"\n", start + _SAMPLE_BYTES) + 1 or len(data))
    return data[start:end].decode()


def _guess_separator(head: str, usual: str | None, expected: Sequence[str]) -> str:
    """The separator that gives the most regular rows and the most numbers. Ties go to the usual, or the rarer."""
    best, best_score = ",", 0.0
    for separator in filter(None, (usual, *_NAMED)):
        if (" " if separator == SPACES else separator) not in head:
            continue
        filled = (row for row in split_rows(head, separator) if any(row[1]) and row[1][0][:1] != "#")
        rows = list(islice(filled, 60)) or list(islice(split_rows(head, separator), 60))
        if not rows or (width := usual_width(rows)) < 2:
            continue
        regular = [cells for _, cells in rows if len(cells) == width]
        cells = [cell for row in regular for cell in row[:40] if cell]
        numbers = sum(looks_numeric(cell) and cell[-1] != "," for cell in cells) / max(len(cells), 1)
        score = len(regular) / len(rows) + numbers / 2 - 0.1 * (separator in (SPACES, " ")) + 0.01
        # Lists in cells may have a separator of their own, which the header lacks.
        names_sets = any(cell in (*expected, *USUAL_SETS) and not looks_numeric(cell) for cell in regular[0])
        if names_sets and separator not in (SPACES, " "):
            score += 0.5
        if score > best_score:
            best, best_score = separator, score
    return best


def _without_comments(sample: list[Row], source: str, reading: Reading) -> list[Row]:
    """Drop ``#`` lines above the table. The last one stays as the header if it fits, as `numpy.savetxt` writes it."""
    rows = [row for row in sample if any(row[1])]
    count = next((index for index, (_, cells) in enumerate(rows) if not re.match(r"#(\s|$)", cells[0])), 0)
    if not count or reading.skip_rows is not None:
        return sample
    line, cells = rows[count - 1]
    rest = rows[count:]
    if len(cells) != usual_width(rest) or cells[0] != "#":
        cells = cells[1:] if cells[0] == "#" else [cells[0][1:].strip(), *cells[1:]]
    if len(cells) == usual_width(rest) and all(cells) and any(map(looks_numeric, rest[0][1])):
        rest, count = [(line, cells), *rest], count - 1
    if count:
        reading.findings.add("comments", source)
    return rest


@dataclass
class _Body:
    """The rows below the header. ``typed`` lets Polars parse the columns that are plain numbers in the sample."""

    data: bytes
    source: str
    separator: str
    layout: Layout
    reading: Reading
    typed: bool

    def load(self, wanted: Sequence[str], text: Collection[str]) -> list[pl.DataFrame]:
        numbers = set(self._plain_numbers()).intersection(wanted).difference(text) if self.typed else set()
        frame = self._regular(numbers)
        frame = self._irregular() if frame is None else frame
        return [select(frame, wanted)]

    def release(self) -> None:
        self.data = b""

    def _plain_numbers(self) -> Iterator[str]:
        rows = [cells for _, cells in self.layout.body if len(cells) == len(self.layout.names)]
        for name, cells in zip(self.layout.names, zip(*rows, strict=True), strict=False):
            if any(cells) and all(map(_PLAIN.fullmatch, cells)) and not _may_be_codes(cells):
                yield name

    def _regular(self, numbers: set[str]) -> pl.DataFrame | None:
        """Read with Polars, or return None unless every line is provably one whole row or blank."""
        data, separator, names = self.data, self.separator, self.layout.names
        quotes = data.find(b'"', _line_start(data, self.layout.first)) >= 0
        if separator == SPACES:
            separator = " "
            if any(gap in data for gap in (b"  ", b"\t", b" \n", b"\n ")) or data[:1] == b" " or data[-1:] == b" ":
                if quotes:
                    return None
                data = b"\n".join(b" ".join(line.split()) for line in data.split(b"\n"))
        options: dict[str, Any] = {"has_header": False, "skip_lines": self.layout.first}
        mark = f"\\x{ord(separator):02x}"
        try:
            if quotes and not _lines(data, options).str.contains(_well_formed(mark)).all():
                return None
            read = partial(pl.read_csv, data, separator=separator, quote_char='"' if quotes else None, **options)
            try:
                frame = read(schema={name: pl.Float64 if name in numbers else pl.String for name in names})
            except pl.exceptions.ComputeError:  # A word or a decimal comma below the sample.
                frame = read(schema=dict.fromkeys(names, pl.String))
            # Polars fills a short row with nulls, so only a null in the last column can hide one.
            if not frame[names[-1]].null_count() and not _may_be_blank(frame[names[0]]):
                return frame
            lines = _lines(data, options).fill_null("")
        except pl.exceptions.PolarsError:
            return None
        filled = lines.str.contains(f'[^\\s"{mark}]')
        bare = lines.str.replace_all('"[^"]*"', "") if quotes else lines
        if len(lines) != len(frame) or (filled & (bare.str.count_matches(mark) != len(names) - 1)).any():
            return None
        return frame.with_row_index(ROW).filter(filled)

    def _irregular(self) -> pl.DataFrame:
        names, first = self.layout.names, self.layout.first
        width, rows, lines, short, notes = len(names), [], [], [], []
        text = self.data[_line_start(self.data, first) :].decode()
        writes_empty_ends = False
        for line, cells in split_rows(text, self.separator):
            if not any(cells):
                continue
            place = f"{self.source}, line {first + line + 1}"
            if len(cells) != width and (cells[0][:1] == "#" or (len(cells) == 1 and width > 2)):
                notes.append(first + line + 1)
                continue
            if any(cells[width:]) or (len(cells) < width and self.separator in (SPACES, " ")):
                raise InputError(
                    f"{place}: expected {width} cells, got {len(cells)}. Put quotes around a cell that holds the "
                    "separator, write NA in an empty one, or pass --separator or --skip-rows if the "
                    "table was misjudged."
                )
            if self._swallows_rows(cells):
                self.reading.findings.add("cell_over_lines", place)
            if len(cells) < width and not any(map(is_total_word, cells)):
                short.append(first + line + 1)
            writes_empty_ends |= len(cells) == width and not cells[-1]
            rows.append([cell or None for cell in cells[:width]] + [None] * (width - len(cells)))
            lines.append(line)
        if short:
            is_habit = len(short) > 1 and not writes_empty_ends
            code = "empty_ends_left_out" if is_habit else "short_rows"
            self.reading.findings.add(code, self.source, line=short[0], more=len(short) - 1, width=width)
        if notes:
            self.reading.findings.add("stray_lines", self.source, line=notes[0], more=len(notes) - 1)
        frame = pl.DataFrame(rows, schema=dict.fromkeys(names, pl.String), orient="row")
        return frame.hstack([pl.Series(ROW, lines, dtype=pl.Int64)])

    def _swallows_rows(self, cells: list[str]) -> bool:
        """Whether a row runs over lines that would each be a row without quotes, with numbers in the same places."""
        if not any("\n" in cell for cell in cells):
            return False
        lines = [line.split(self.separator[0]) for line in self.separator[0].join(cells).split("\n")]
        if any(len(line) != len(self.layout.names) for line in lines):
            return False
        return any(all(looks_numeric(cell.strip()) for cell in column) for column in zip(*lines, strict=True))


def _may_be_codes(cells: Sequence[str]) -> bool:
    """Whether whole numbers start with a zero, or are all equally long, so that later ones may."""
    given = [cell for cell in cells if cell]
    if not all(map(str.isdigit, given)):
        return False
    return any(len(cell) > 2 and cell[0] == "0" for cell in given) or (len({*map(len, given)}) == 1 < len(given[0]) - 1)


def _may_be_blank(column: pl.Series) -> bool:
    return bool(column.null_count()) or (column.dtype == pl.String and str(column.min())[:1] <= " ")


def _lines(data: bytes, options: dict) -> pl.Series:
    return pl.read_csv(data, separator="\0", quote_char=None, schema={"line": pl.String}, **options).to_series()


def _well_formed(mark: str) -> str:
    cell = f'(?:"(?:[^"]|"")*"|[^"{mark}]*)'
    return f"^{cell}(?:{mark}{cell})*$"
