"""The forward pass on arrays, against the torch module that was trained, and its loops against their formulas."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from problems import mixed_frame, mixed_sets, quick_fit

from setwise import read_sets
from setwise._arrays import operations, segments
from setwise._columns.preprocessing import Preprocessing
from setwise._learners import forests
from setwise._learners.networks.architecture import Architecture
from setwise._learners.networks.batches import Batch
from setwise._learners.networks.member import Network
from setwise._learners.networks.module import Inputs, TableNetwork

pytestmark = pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")


def view_of(encoder):
    """One set is large enough to be sorted, and some rows have weight zero."""
    random = np.random.default_rng(0)
    owner = np.repeat(np.arange(6), [1, 5, 180, 3, 2, 9])
    table = dict(zip(("x", "y", "z"), random.normal(size=(3, len(owner))), strict=True))
    table |= {"e": np.sqrt(sum(each**2 for each in table.values()) + 1), "id": owner, "target": owner * 0.5}
    table["w"] = np.where(owner == 4, 0, random.integers(1, 3, len(owner)))
    roles = {"distances": {"positions": "x,y,z"}, "momenta": {"momentum": "e,x,y,z"}}.get(encoder, {})
    sets = read_sets(pl.DataFrame(table), set="id", target="target", weight="w", **roles)
    return Preprocessing.fit(sets).view(sets)


@pytest.mark.parametrize("listed", [0, 2**40])
@pytest.mark.parametrize("encoder", ["none", "pairs", "distances", "momenta", "attention", "S1"])
def test_arrays_give_what_torch_gives(encoder, listed, monkeypatch):
    view = view_of(encoder)
    monkeypatch.setattr(segments, "_MOST_LISTED_CELLS", listed)
    shape = Architecture(encoder, view.main.rows.shape[1], (), 2, 3, 12, 2, (8,), (8,), 30.0, 2.0, waves=4)
    torch.manual_seed(0)
    state = {
        name: (each + torch.randn_like(each) / 10).float().numpy()
        for name, each in TableNetwork(shape).state_dict().items()
    }
    expected = TableNetwork.holding(shape, state)(Inputs.of(Batch.of(view), "cpu")).numpy()
    network = Network(shape, state, np.zeros((1, 3)), np.zeros(3), np.ones(3))
    np.testing.assert_allclose(network.outputs(view), expected, rtol=2e-4, atol=2e-4)


def test_numpy_and_numba_give_the_same_bits(monkeypatch):
    sets, found = mixed_sets(), []
    models = [quick_fit(sets, name).model_ for name in ("trees", "forest", "tokens")]
    for compiled in (False, True):
        for module in (operations, segments, forests):
            monkeypatch.setattr(module, "is_worth_compiling", lambda cells, answer=compiled: answer)
        view = models[0]._preprocessing.view(sets)
        found.append([*vars(view.main.moments).values(), *(model.predict_proba(sets) for model in models)])
    for plain, fast in zip(*found, strict=True):
        np.testing.assert_array_equal(plain, fast)


def test_predicting_and_explaining_import_no_torch(tmp_path):
    sets = mixed_sets()
    models = [quick_fit(sets, name).model_ for name in ("deepsets", "pairwise")]
    blend = replace(models[0], _parts=tuple(replace(model._parts[0], share=0.5) for model in models))
    blend.save(tmp_path / "model")
    mixed_frame().write_parquet(tmp_path / "data.parquet")
    script = """
import sys, setwise
from setwise._arrays import segments
model = setwise.load('model')
model.predict_frame('data.parquet', embeddings=True)
print(sorted({'torch', 'numba'} & set(sys.modules)))
segments._MOST_LISTED_CELLS = 0
model.explain('data.parquet')
model.leading_columns('data.parquet')
print(sorted({'torch', 'numba'} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "[]\n['numba']\n"
