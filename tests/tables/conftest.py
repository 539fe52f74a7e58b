import warnings

import numpy as np
import pytest

from setwise._reading.read import read_sets
from setwise._sources import limits
from setwise.errors import SetwiseWarning


@pytest.fixture(autouse=True)
def unexpected_doubts_fail():
    with warnings.catch_warnings():
        warnings.simplefilter("error", SetwiseWarning)
        yield


@pytest.fixture
def write(tmp_path):
    """``write(text or bytes, name)`` returns the path of a new file."""

    def make(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return make


@pytest.fixture
def assert_same():
    def check(found, expected):
        assert (found.columns, found.roles) == (expected.columns, expected.roles)
        for name in (
            "values",
            "offsets",
            "weights",
            "ids",
            "target",
            "groups",
            "cutoffs",
            "row_target",
            "row_numbers",
            "coordinates",
        ):
            np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), err_msg=name)
        assert list(found.tables) == list(expected.tables)
        for name, table in found.tables.items():
            check(table, expected.tables[name])

    return check


@pytest.fixture
def stream(monkeypatch):
    def read(path, **options):
        with monkeypatch.context() as patch:
            patch.setattr(limits, "STREAM_CELLS", 0)
            patch.setattr(limits, "BATCH_CELLS", 500)
            sets = read_sets(path, **options)
        assert isinstance(sets._stored.values.base, np.memmap)
        return sets

    return read
