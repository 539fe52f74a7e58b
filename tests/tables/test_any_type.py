"""Tables drawn over all Arrow and pandas types end in a result or in one clear message."""

import datetime as dt
import decimal
import os
import random
import uuid
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from setwise._build.identity import frame_like
from setwise._reading.read import read_sets
from setwise._reading.summary import summarise
from setwise.errors import InputError, SetwiseWarning

# More rounds for a longer hunt: SETWISE_TYPES=20 pytest tests/tables/test_any_type.py
ROUNDS = int(os.environ.get("SETWISE_TYPES", "1"))
N_ROWS = 48


def arrow(kind, make):
    return lambda numbers: pa.array([None if n is None else make(n) for n in numbers], kind)


def pandas(dtype, make):
    return lambda numbers: pd.Series([None if n is None else make(n) for n in numbers], dtype=dtype)


def extension(kind, make):
    return lambda numbers: pa.ExtensionArray.from_storage(kind, arrow(kind.storage_type, make)(numbers))


def day(n):
    return dt.datetime(2024, 1, 1) + dt.timedelta(days=n)


ARROW = [
    *(arrow(getattr(pa, f"{sign}int{bits}")(), int) for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *(arrow(kind, lambda n: n / 4) for kind in (pa.float16(), pa.float32(), pa.float64())),
    *(arrow(kind, decimal.Decimal) for kind in (pa.decimal32(7, 2), pa.decimal128(30, 9), pa.decimal256(60, 2))),
    *(arrow(kind, "k{}".format) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    *(arrow(kind, lambda n: bytes([n * 7, 200])) for kind in (pa.binary(), pa.binary(2), pa.large_binary())),
    *(arrow(kind, lambda n: day(n).date()) for kind in (pa.date32(), pa.date64())),
    *(arrow(pa.timestamp(unit, zone), day) for unit, zone in (("s", None), ("ns", "Asia/Tokyo"), ("ms", "+05:30"))),
    *(arrow(kind, lambda n: dt.time(1, n)) for kind in (pa.time32("s"), pa.time64("ns"))),
    *(arrow(pa.duration(unit), dt.timedelta) for unit in ("s", "ns")),
    *(arrow(kind(pa.float32()), lambda n: [0.5] * (n % 3)) for kind in (pa.list_, pa.large_list, pa.list_view)),
    arrow(pa.uint64(), lambda n: 2**64 - 1 - n),
    arrow(pa.date32(), lambda n: 2**30 + n),
    arrow(pa.null(), lambda n: None),
    arrow(pa.bool_(), lambda n: n % 2 == 0),
    arrow(pa.month_day_nano_interval(), lambda n: (n, 1, 0)),
    arrow(pa.dictionary(pa.int8(), pa.string()), "k{}".format),
    arrow(pa.dictionary(pa.int8(), pa.int64()), int),
    arrow(pa.list_(pa.int8(), 2), lambda n: [n, 1]),
    arrow(pa.list_(pa.binary()), lambda n: [b"\xff"]),
    arrow(pa.list_(pa.list_(pa.list_(pa.int8()))), lambda n: [[[n]]]),
    arrow(pa.struct({"a": pa.date32(), "b": pa.list_(pa.string())}), lambda n: {"a": n, "b": ["u"]}),
    arrow(pa.map_(pa.string(), pa.int8()), lambda n: [("k", n)]),
    extension(pa.uuid(), lambda n: uuid.UUID(int=n).bytes),
    extension(pa.json_(), '{{"a": {}}}'.format),
    extension(pa.bool8(), lambda n: n % 2),
    extension(pa.fixed_shape_tensor(pa.float32(), [2, 1]), lambda n: [n, 1]),
    lambda numbers: pa.RunEndEncodedArray.from_arrays(list(range(1, N_ROWS + 1)), pa.array(numbers, pa.int64())),
    lambda numbers: pa.UnionArray.from_sparse(pa.array([0] * N_ROWS, pa.int8()), [pa.array(numbers, pa.int64())]),
]
PANDAS = [
    *(pandas(dtype, int) for dtype in ("Int8", "UInt64", "Float32", "float16", "longdouble", "category", object)),
    *(pandas(dtype, "k{}".format) for dtype in ("str", "string[python]", "category", object)),
    *(pandas(dtype, day) for dtype in ("datetime64[s]", "datetime64[ns, CET]", "datetime64[us, UTC+05:30]", object)),
    *(pandas(dtype, day) for dtype in ("period[D]", "category", "timestamp[ns, tz=CET][pyarrow]")),
    *(pandas(dtype, dt.timedelta) for dtype in ("timedelta64[ns]", "duration[s][pyarrow]", object)),
    *(pandas(dtype, lambda n: pd.Interval(n, n + 1)) for dtype in ("interval", "category")),
    *(pandas(object, make) for make in (decimal.Decimal, complex, range, np.float32, np.timedelta64, np.array)),
    *(pandas(object, make) for make in (np.ones, lambda n: {n}, lambda n: {n: 1}, lambda n: uuid.UUID(int=n), bytes)),
    *(
        pandas(object, make)
        for make in (lambda n: [n, "a", day(n), 2**70, 0.5][n % 5], lambda n: np.datetime64(n, "D"))
    ),
    pandas("boolean", lambda n: n % 2 == 0),
    pandas("complex128", lambda n: n * 1j),
    pandas("Sparse[float]", float),
]
ROLES = ["set_id", "target", "x", "weight", "group", "time", "categorical", "dates", "text", "sample_weight"]


def drawn(make, role, rng):
    """A table in which the column of one role has the drawn type, and the keywords that read it."""
    owner = [row // 2 for row in range(N_ROWS)]
    numbers = [n % 3 for n in owner] if role == "target" else list(owner)
    if rng.random() < 0.3:
        numbers[:2] = None, None
    columns = {"set_id": owner, "z": [rng.random() for _ in owner], "target": [n % 2 for n in owner]}
    columns[role] = make(numbers)
    table = pd.DataFrame(columns) if isinstance(columns[role], pd.Series) else pa.table(columns)
    return table, {role: role} if role in ROLES[3:] else {}


def stored(table, path):
    try:
        table.to_parquet(path) if isinstance(table, pd.DataFrame) else pq.write_table(table, path)
    except (pa.ArrowException, TypeError, ValueError, OverflowError):  # Parquet has no such type.
        return None
    return path


@pytest.mark.parametrize("index", range(len(ARROW + PANDAS)))
def test_reading(index, tmp_path):
    warnings.simplefilter("ignore", SetwiseWarning)
    rng = random.Random(index)
    for role in (*ROLES[:3], *rng.sample(ROLES[3:], 1)) if ROUNDS == 1 else ROLES * ROUNDS:
        table, options = drawn((ARROW + PANDAS)[index], role, rng)
        source = rng.choice([table, stored(table, tmp_path / "data.parquet") or table])
        options |= {"per_element": role == "target" and rng.random() < 0.3}
        print(role, type(source), options)
        try:
            summarise(source, **options).show()
            sets = read_sets(source, **options)
        except InputError as error:
            assert "\n" not in str(error)
            continue
        again = read_sets(source, like=sets)
        np.testing.assert_array_equal(again.values, sets.values)
        assert len(frame_like(source, sets, {"prediction": np.zeros(len(sets))})) == len(sets)


@pytest.mark.parametrize("seed", range(8 * ROUNDS))
def test_commands(seed, cli, tmp_path):
    warnings.simplefilter("ignore", SetwiseWarning)
    rng, data = random.Random(seed), None
    while data is None:
        table, options = drawn(rng.choice(ARROW + PANDAS), rng.choice(ROLES[:3] * 3 + ROLES), rng)
        data = stored(table, tmp_path / "data.parquet")
    flags = [part for role in options for part in (f"--{role.replace('_', '-')}", role)]
    for command in (
        ["inspect", data, *flags],
        ["fit", data, *flags, "--model", "linear", "--members", "1", "-o", tmp_path / "model"],
        ["predict", tmp_path / "model", data, "-o", tmp_path / "out.csv"],
    ):
        outcome = cli(*command)
        if outcome.status:
            assert (outcome.status, outcome.err.count("Error: "), command[0] != "predict") == (2, 1, True), outcome.err
            break
