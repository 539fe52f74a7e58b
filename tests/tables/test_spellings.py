"""Random sets, written in random spellings by plain code that shares nothing with the reader, and read back."""

import bz2
import csv
import gzip
import io
import json
import lzma
import random

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from setwise._reading.read import read_sets

IDS = ["007", "07", "7", "1000001", "1000002", "Müller", "Möller", "a b", 'say "x"', "x,y;z", "NA", "-1", "=A1", "1.0"]
KINDS = ["Na", "C", "café", "two words", "a,b", "211"]
NAMES = ["set_id", "mass", "count", "kind", "target"]


def random_rows(rng):
    labels = {name: index % 2 for index, name in enumerate(rng.sample(IDS, rng.randint(2, 6)))}
    rows = [
        [name, round(rng.gauss(0, 10 ** rng.randint(0, 6)), rng.randint(1, 5)), rng.randint(-9, 50000), kind, label]
        for name, label in labels.items()
        for kind in rng.sample(KINDS[:-1], 2) + rng.sample(KINDS, rng.randint(0, 2))
    ]
    rng.shuffle(rows)
    rows[0][1] = 0.25  # One cell that settles the decimal mark.
    for row in rows[2:]:
        if rng.random() < 0.2:
            row[rng.randint(1, 3)] = None
    return rows


def check(sets, rows):
    ids = list(dict.fromkeys(row[0] for row in rows))
    assert sets.ids.tolist() == ids
    assert [column.kind for column in sets.columns] == ["numeric", "numeric", "categorical"]
    for name, elements, label in zip(ids, sets, sets.target.tolist(), strict=True):
        own = [row for row in rows if row[0] == name]
        np.testing.assert_array_equal(elements[:, :2], np.array([row[1:3] for row in own], dtype=float))
        kinds = [None if np.isnan(code) else sets.columns[2].categories[int(code)] for code in elements[:, 2]]
        assert kinds == [row[3] for row in own]
        assert (label in (1, "yes", "TRUE")) == own[0][4]


def spelled(rows, rng):
    separator = rng.choice(",;\t| ")
    point, mark = rng.choice([(".", ""), (".", ","), (",", ""), (",", "."), (",", "\u00a0"), (".", "'")])
    absent = rng.choice(["NA", "N/A", "null", "NaN", "?", "#N/A"] + [""] * 3 * (separator != " "))
    labels = rng.choice([("0", "1"), ("0.0", "1.0"), ("no", "yes"), ("FALSE", "TRUE"), ("0.", "1.")])

    def number(value):
        text = f"{value:,.5f}".rstrip("0").rstrip(".")
        return absent if value is None else text.translate({ord(","): mark, ord("."): point})

    table = [
        [
            name,
            *(absent if x is None else number(x) for x in (mass, count)),
            kind or absent,
            labels[label].replace(".", point),
        ]
        for name, mass, count, kind, label in rows
    ]
    header = rng.random() < 0.8
    if header:
        table.insert(0, [rng.choice([str, str.upper, str.title])(name) for name in NAMES])
        if separator != " " and rng.random() < 0.3:
            table = [[str(index - 1) if index else "", *row] for index, row in enumerate(table)]
        if separator != " " and rng.random() < 0.3:
            table = [[*row, ""] if index or rng.random() < 0.5 else row for index, row in enumerate(table)]
        if rng.random() < 0.3:
            fill = [""] * (len(table[1]) - 1) * (separator != " " and rng.random() < 0.5)
            table = [["Run report", *fill], ["Exported", "2024", *fill[1:]], [], *table]
    if rng.random() < 0.3:
        table.insert(rng.randint(1, len(table)), rng.choice([[], [""] * len(table[-1])]))
    if separator != " " and rng.random() < 0.2:
        table = [[f" {cell} " for cell in row] for row in table]
    text = io.StringIO()
    quoting, ending = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), rng.choice(["\n", "\r\n", "\r"])
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=ending).writerows(table)
    text = text.getvalue().removesuffix(rng.choice(["", ending]))
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "cp1252"])
    data = text.encode(encoding)
    pack = rng.choice([bytes, bytes, gzip.compress, bz2.compress, lambda data: lzma.compress(data, preset=0)])
    # A handful of accents does not always tell one legacy code page from another.
    flags = {"encoding": encoding} if encoding == "cp1252" else {}
    return pack(data), flags if header else flags | {"set": 1, "target": -1}


@pytest.mark.parametrize("block", range(4))
def test_text_in_every_spelling(block, write):
    for seed in range(block * 75, block * 75 + 75):
        rng = random.Random(seed)
        rows = random_rows(rng)
        data, roles = spelled(rows, rng)
        print("seed", seed)
        check(read_sets(write(data), **roles), rows)


def as_frame(rows):
    return pl.DataFrame(rows, schema=NAMES, orient="row")


def as_lists(rows):
    return as_frame(rows).group_by("set_id", maintain_order=True).agg("mass", "count", "kind", pl.first("target"))


def as_structs(rows):
    elements = pl.struct("mass", "count", "kind").alias("elements")
    return as_frame(rows).group_by("set_id", maintain_order=True).agg(elements, pl.first("target"))


def write_workbook(rows, path):
    with xlsxwriter.Workbook(path, {"strings_to_formulas": False}) as book:
        sheet = book.add_worksheet()
        sheet.write(0, 1, "Run report")
        for index, row in enumerate([NAMES, *rows]):
            sheet.write_row(index + 2, 1, row)


def write_folder(rows, path):
    path.mkdir()
    for index in range(len(rows)):
        as_frame(rows)[index].select(NAMES if index % 2 == 0 else NAMES[::-1]).write_parquet(
            path / f"part-{index}.parquet"
        )
    (path / "_SUCCESS").touch()


def write_arff(rows, path):
    def quote(text):
        return "'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"

    lines = ["% made up", "@RELATION r", "@attribute id string", "@attribute bag relational", "@attribute mass real"]
    lines += ["@attribute 'count' integer", "@attribute kind {a,b}", "@end bag", "@attribute class {0,1}", "@data"]
    for name, masses, counts, kinds, label in as_lists(rows).iter_rows():
        cells = zip(masses, counts, [kind and quote(kind) for kind in kinds], strict=True)
        bag = "\n".join(",".join("?" if cell is None else str(cell) for cell in row) for row in cells)
        lines.append(f"{quote(name)}, {quote(bag)}, {label}")
    path.write_bytes("\n".join(lines).encode())


WRITERS = {
    "parquet": lambda rows, path: as_frame(rows).write_parquet(path),
    "parquet lists": lambda rows, path: as_lists(rows).write_parquet(path),
    "parquet structs": lambda rows, path: as_structs(rows).write_parquet(path),
    "parquet folder": write_folder,
    "jsonl": lambda rows, path: as_frame(rows).write_ndjson(path),
    "jsonl lists": lambda rows, path: as_lists(rows).write_ndjson(path),
    "jsonl structs": lambda rows, path: as_structs(rows).write_ndjson(path),
    "json array": lambda rows, path: path.write_text(json.dumps(as_lists(rows).to_dicts(), indent=1)),
    "xlsx": write_workbook,
    "arff": write_arff,
}


@pytest.mark.parametrize("shape", WRITERS)
def test_every_shape_of_file(shape, tmp_path):
    for seed in range(6):
        rows = random_rows(random.Random(seed))
        WRITERS[shape](rows, tmp_path / f"data[{seed}]*")  # No ending to go by, and no glob either.
        check(read_sets(tmp_path / f"data[{seed}]*"), rows)


@pytest.mark.parametrize("shape", [as_frame, as_lists, as_structs])
def test_data_frames(shape):
    for seed in range(6):
        rows = random_rows(random.Random(seed))
        frame = shape(rows)
        for source in (frame, frame.lazy(), frame.to_pandas(), frame.to_pandas().set_index("set_id"), frame.to_arrow()):
            check(read_sets(source), rows)
        assert frame.equals(shape(rows))
