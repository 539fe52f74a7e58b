"""Finding the table in the first rows of a text file or a sheet: titles above it, and whether it has a header."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from setwise._sources.names import USUAL_SETS, clean_names, fold, position_names
from setwise._sources.spelling.numbers import MISSING_NUMBERS, looks_numeric
from setwise._sources.table import Reading
from setwise.errors import InputError

SAMPLE_ROWS = 200
_MOST_TITLES = 50
_PROBED_COLUMNS = 64

Row = tuple[int, list[str]]  # The index of its first line, and its stripped cells.


@dataclass(frozen=True)
class Layout:
    """``body`` holds the sample's rows of data, and ``first`` is the line at which they may start."""

    names: list[str]
    first: int
    body: list[Row]
    headerless: bool

    def first_cells(self) -> dict[str, list[str]]:
        """Return the given cells of each column in the first rows."""
        rows = [cells for _, cells in self.body[:20] if len(cells) == len(self.names)]
        return {name: [row[place] for row in rows if row[place]] for place, name in enumerate(self.names)}


def find_layout(sample: Sequence[Row], source: str, reading: Reading) -> Layout:
    rows = [row for row in sample if any(row[1])]
    if not rows:
        raise InputError(f"{source} has no rows{' below --skip-rows' if reading.skip_rows else ''}. Check the file.")
    width = usual_width(rows)
    numeric = _numeric_columns(rows, width)
    start = 0 if reading.skip_rows is not None else _first_row(rows, width, numeric)
    header = reading.header if reading.header is not None else _is_header(rows[start:], numeric, reading)
    if start:
        data_like = any(looks_numeric(cell) for _, cells in rows[:start] for cell in cells)
        reading.findings.add(
            "title_like_data" if data_like and not header else "title", source, line=rows[start][0] + 1
        )
    line, cells = rows[start]
    if not header:
        width = max(width, len(cells))
        if reading.header is None:
            reading.findings.add("no_header", source)
        return Layout(clean_names(position_names(width), source), line, rows[start:], True)
    body = rows[start + 1 :]
    # R leaves out the name of its column of row names; a trailing separator leaves out the last.
    if body and all(len(row) == len(cells) + 1 for _, row in body) and any(row[-1] for _, row in body):
        if len({row[0] for _, row in body}) == len(body) > 1:
            cells = ["", *cells]
    elif body and not any(any(row[len(cells) :]) for _, row in body):
        cells = cells + [""] * (usual_width(body) - len(cells))
    first = body[0][0] if body else line + 1 + sum(cell.count("\n") for cell in cells)
    return Layout(clean_names(cells, source), first, body, False)


def usual_width(rows: Sequence[Row]) -> int:
    """The number of cells that most rows have, counting each row by its cells so that titles weigh little."""
    counts = Counter(len(cells) for _, cells in rows)
    return max(counts, key=lambda width: (counts[width] * min(width, 4), width))


def _numeric_columns(rows: Sequence[Row], width: int) -> list[int]:
    """Some of the columns whose cells are mostly numbers: those at either end of a wide table."""
    half, found = _PROBED_COLUMNS // 2, []
    full = [row for _, row in rows[1:] or rows if _filled(row) * 2 > width]
    for column in sorted({*range(min(width, half)), *range(max(width - half, 0), width)}):
        cells = [row[column] for row in full if len(row) > column]
        numbers = sum(map(looks_numeric, cells))
        if numbers and numbers >= sum(map(_is_word, cells)):
            found.append(column)
    return found


def _filled(cells: list[str]) -> int:
    return len(cells) - cells.count("")


def _is_word(cell: str) -> bool:
    return cell.lower() not in MISSING_NUMBERS and not looks_numeric(cell)


def _words(cells: list[str], columns: list[int]) -> int:
    return sum(_is_word(cells[column]) for column in columns if column < len(cells))


def _first_row(rows: Sequence[Row], width: int, numeric: list[int]) -> int:
    """The header, or else the first row of data: the fullest row of names that no data precedes."""
    best = None
    for index, (line, cells) in enumerate(rows[:_MOST_TITLES]):
        if _filled(cells) < min(2, width):
            continue
        if not _words(cells, numeric) and len(cells) >= width and _filled(cells) * 2 > width:
            if numeric or best is None:
                names_follow = index + 1 < len(rows) and _words(rows[index + 1][1], numeric) * 2 > len(numeric)
                if not (names_follow and _filled(rows[index + 1][1]) > _filled(cells)):
                    return best if best is not None and _filled(rows[best][1]) * 2 > _filled(cells) else index
            continue
        if best is None:
            best = index
            continue
        size, best_size = min(_filled(cells), width), min(_filled(rows[best][1]), width)
        mostly_words = _words(cells, numeric) * 2 > len(numeric)
        set_apart = line > rows[index - 1][0] + 1 or len(rows[best][1]) != width == len(cells)
        if mostly_words and (size > best_size or (size == best_size and set_apart)):
            best = index
    return best or 0


def _is_header(rows: Sequence[Row], numeric: list[int], reading: Reading) -> bool:
    cells = rows[0][1]
    recurring = {
        cell
        for _, row in rows[1:]
        for cell, below in zip(cells[:_PROBED_COLUMNS], row, strict=False)
        if cell == below and _is_word(cell)
    }
    known = {fold(name) for name in (*reading.expected, *USUAL_SETS) if not looks_numeric(name)}
    if any(fold(cell) in known and cell not in recurring for cell in cells):
        return True
    if "header" in reading.usual:
        return reading.usual["header"]
    if len(rows) == 1 or not numeric:
        return not recurring and not any(map(looks_numeric, cells))
    return _words(cells, numeric) > sum(looks_numeric(cells[column]) for column in numeric if column < len(cells))
