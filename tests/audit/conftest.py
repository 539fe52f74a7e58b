import warnings

import pytest

from setwise import SetRegressor
from setwise.errors import SetwiseWarning


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SetwiseWarning)
        yield


@pytest.fixture
def fit():
    def run(data, y=None, kind=SetRegressor, model="linear", **flags):
        return kind(model, members=1, threads=1, verbose=False, **flags).fit(data, y)

    return run
