"""xlsx workbooks."""

import re
import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import polars as pl

from setwise._schema.quoting import listed, shown
from setwise._sources import limits
from setwise._sources.names import Finder
from setwise._sources.spelling.dates import Spelling, parse_dates
from setwise._sources.spelling.layout import SAMPLE_ROWS, find_layout
from setwise._sources.spelling.totals import is_total_word
from setwise._sources.table import ROW, Reading, Table, library_errors, select
from setwise.errors import InputError

_CELL = re.compile(rb'<(?:\w+:)?c\s[^<>]*?\br="([A-Z]+)([0-9]+)"')
_ERROR = re.compile(rb'<c\s[^<>]*?\bt="e"[^<>]*+>')
# A formula's column and row, and the value that is stored with it.
_FORMULA = re.compile(
    rb'<c\s[^<>]*?\br="([A-Z]+)([0-9]+)"([^<>]*+)><f\b(?:[^<>]*?/>|[^<>]*+>[^<]*+</f>)(?:<v>([^<]*+))?'
)
_BYTES_A_CELL = 32
_DAY_ZERO = -2_209_075_200  # 31 December 1899, in seconds since 1970.


def open_workbook(path: Path, source: str, reading: Reading) -> Table:
    import fastexcel

    with library_errors(source, "an xlsx workbook"):
        _survey(path, source, reading)
        book: Any = fastexcel.read_excel(path.read_bytes())
        name = _choose_sheet(book, source, reading)
        kinds = ("string", "float", "boolean")
        sheets = [book.load_sheet(name, header_row=None, skip_rows=0, dtypes=kind) for kind in kinds]
        text, numbers, flags = (sheet.to_polars() for sheet in sheets)
        places = [column.absolute_index for column in sheets[0].selected_columns]
        uncomputed = _uncomputed(path, name)
    source = f"{source}, sheet {shown(name)}," if len(book.sheet_names) > 1 else source
    limits.check_columns(text.width, source)
    # As text, a cell's number is rounded to nine decimals; as a number, the text 007 is 7.
    columns = [_exact(*pair) for pair in zip(text, numbers, strict=True)]
    frame = pl.DataFrame(columns).with_row_index(ROW).slice(max(reading.skip_rows or 0, 0))
    if columns:
        frame = frame.filter(pl.any_horizontal(pl.exclude(ROW).str.strip_chars() != ""))
    sample = [(row[0], [(cell or "").strip() for cell in row[1:]]) for row in frame.head(SAMPLE_ROWS).iter_rows()]
    layout = find_layout(sample, source, reading)
    body = frame.filter(pl.col(ROW) >= layout.first)
    body.columns = [ROW, *layout.names]
    ends_in_formulas = len(body) and any(cells[-1][0] == body[ROW][-1] for cells in uncomputed.values())
    if ends_in_formulas and any(is_total_word(cell or "") for cell in body.row(-1)[1:]):
        reading.findings.add("totals", source, row=f"row {body[ROW][-1] + 1}")
        body = body[:-1]
    body_rows = set(body[ROW]) if uncomputed else set()

    def load(wanted: Sequence[str], as_text: Collection[str]) -> list[pl.DataFrame]:
        """A column of nothing but number cells needs no decimal mark. Only text cells fail to become booleans."""
        for name, place in zip(layout.names, places, strict=True):
            if name in wanted and (cells := [cell for row, cell in uncomputed.get(place, []) if row in body_rows]):
                reading.findings.add("formulas_never_computed", source, name=name, cell=cells[0])
        typed = [
            number.gather(body[ROW]).alias(name)
            for name, number, flag in zip(layout.names, numbers, flags, strict=True)
            if name not in as_text and flag.gather(body[ROW]).count() == body[name].count() > 0
        ]
        spans = [_durations(body[name]) for name in wanted if name not in as_text]
        return [select(body.with_columns(*typed, *(span for span in spans if span is not None)), wanted)]

    return Table(
        source,
        layout.names,
        load,
        place=lambda row: f"row {row + 1} of the sheet",
        headerless=layout.headerless,
        head=layout.first_cells(),
    )


def _durations(text: pl.Series) -> pl.Series | None:
    """A column of times of day or durations, which a workbook keeps as the dates that follow its day zero."""
    if not text.count() or not text.str.contains(r"^(?:1899-12-31|190[01]-\d\d-\d\d) \d\d:").all():
        return None
    since = parse_dates(text, Spelling()) - _DAY_ZERO
    return (since + 86400 * (since >= 60 * 86400).cast(pl.Int64)).round(3)  # Spreadsheets count a 29 February 1900.


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False) & numbers.is_finite()
    return numbers.cast(pl.String).zip_with(rounded.fill_null(False), text)


def _survey(path: Path, source: str, reading: Reading) -> None:
    """Check the unpacked size, and look for cells that fastexcel would silently leave empty.

    A sheet is held as a full grid, so one far-off cell costs as much as all the cells before it.
    """
    with zipfile.ZipFile(path) as archive:
        limits.check_unpacked(sum(member.file_size for member in archive.infolist()), source)
        for member in archive.namelist():
            if "worksheets/" in member and member.endswith(".xml"):
                letters, last_row = {b"A"}, 0
                xml = archive.read(member)
                if broken := _ERROR.search(xml):
                    where = _CELL.match(broken[0])
                    reading.findings.add("error_cells", source, cell=where and (where[1] + where[2]).decode())
                for cell in _CELL.finditer(xml):
                    letters.add(cell[1])
                    last_row = max(last_row, int(cell[2]))
                width = max(map(_column_number, letters))
                limits.check_unpacked(width * last_row * _BYTES_A_CELL, source)


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _uncomputed(path: Path, sheet: str) -> dict[int, list[tuple[int, str]]]:
    """For each column of a sheet, the rows and names of the cells with a formula that was never computed.

    A script stores no value with a formula, or else 0 and a request that the workbook be computed when it is opened.
    """
    with zipfile.ZipFile(path) as archive:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        (entry,) = (each for each in book.iterfind(".//{*}sheet") if each.get("name") == sheet)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
        xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    is_pending = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr"))
    formulas = _FORMULA.findall(xml)
    computed = {letters for letters, _, _, value in formulas if value not in (b"", b"0")}
    found: dict[int, list[tuple[int, str]]] = {}
    for letters, row, attributes, value in formulas:
        is_absent = not value and b't="str"' not in attributes  # Empty text is a result.
        if is_absent or (is_pending and letters not in computed):
            found.setdefault(_column_number(letters) - 1, []).append((int(row) - 1, (letters + row).decode()))
    return found


def _choose_sheet(book: Any, source: str, reading: Reading) -> str:
    names = book.sheet_names
    if reading.sheet is not None:
        if (found := Finder(names, source, by_position=True).get(str(reading.sheet))) is None:
            raise InputError(f"{source} has no sheet {shown(reading.sheet)}. Its sheets are {listed(names)}.")
        return found
    if usual := Finder(names, source, by_position=True).get(str(reading.usual.get("sheet", ""))):
        return usual
    if len(names) == 1:
        return names[0]
    sheets = [book.load_sheet(name, header_row=None, dtypes="string") for name in names]
    sizes = {sheet.name: sheet.height * sheet.width for sheet in sheets if sheet.visible == "visible" and sheet.height}
    chosen = max(sizes, key=sizes.__getitem__, default=names[0])
    if others := [name for name in sizes if name != chosen]:
        headers = {sheet.name: _header(sheet) for sheet in sheets if sheet.name in sizes}
        if alike := [name for name in others if headers[name] == headers[chosen]]:
            reading.findings.add("parts_alike", source, names=[chosen, *alike])
        reading.findings.add("largest_sheet", source, chosen=chosen, others=others)
    return chosen


def _header(sheet: Any) -> set[str]:
    """The cells of the first of a sheet's fullest rows."""
    return max((set(filter(None, row)) for row in sheet.to_polars().head(20).rows()), key=len)
