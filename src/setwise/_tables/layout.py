"""Finding the table in the first rows of a text file or a sheet: titles above it, and whether it has a header."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from setwise._tables.names import USUAL_SETS, clean_names, position_names
from setwise._tables.numbers import MISSING_NUMBERS, looks_numeric
from setwise._tables.table import Reading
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


def find_layout(sample: Sequence[Row], source: str, reading: Reading) -> Layout:
    rows = [row for row in sample if any(row[1])]
    if not rows:
        raise InputError(f"{source} has no rows{' below --skip-rows' if reading.skip_rows else ''}. Check the file.")
    width = usual_width(rows)
    numeric = _numeric_columns(rows, width)
    start = 0 if reading.skip_rows is not None else _first_row(rows, width, numeric)
    header = reading.header if reading.header is not None else _is_header(rows[start:], numeric)
    if start:
        note = (
            f"Lines 1 to {rows[start - 1][0] + 1} of {source} are titles, and are skipped (--skip-rows overrules this)."
        )
        data_like = any(looks_numeric(cell) for _, cells in rows[:start] for cell in cells)
        (reading.doubt if data_like and not header else reading.guess)(note)
    line, cells = rows[start]
    if not header:
        width = max(width, len(cells))
        if reading.header is None:
            reading.guess(f"{source} has no header: columns are named by position (--header overrules this).")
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
    for column in sorted({*range(min(width, half)), *range(max(width - half, 0), width)}):
        cells = [row[column] for _, row in rows[1:] or rows if len(row) > column and _filled(row) * 2 > width]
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


def _is_header(rows: Sequence[Row], numeric: list[int]) -> bool:
    cells = rows[0][1]
    if _words(cells, numeric) or len(rows) == 1:
        return not all(map(looks_numeric, cells[1:] or cells)) or bool(_words(cells, numeric))
    numbers = [cell for cell in cells if looks_numeric(cell)]
    recurs = any(
        cell == row[column]
        for _, row in rows[1:]
        for column, cell in enumerate(cells[: min(len(row), _PROBED_COLUMNS)])
        if _is_word(cell)
    )
    if numbers:  # Names such as set,0,1,2 from a frame of unnamed features.
        counting = len(numbers) > 1 and numbers == [str(index) for index in range(len(numbers))]
        return counting and not recurs and len(numbers) < _filled(cells) and any(cell in USUAL_SETS for cell in cells)
    return not recurs
