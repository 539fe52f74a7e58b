"""Files of format 3, each against what it gave when it was written."""

import json
import shutil

import numpy as np
import pytest
from compat.third_format import CASES, LESIONS, STORED, resumable

from setwise import load

pytestmark = pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")
EXPECTED = json.loads((STORED / "format3.json").read_text())


@pytest.mark.parametrize("file", ["database.setwise", "survival.setwise", "survival.onnx", "crystal.setwise"])
def test_models_and_graphs_predict_as_they_did(file):
    name = file.partition(".")[0]
    np.testing.assert_allclose(load(STORED / f"format3-{file}").predict(CASES[name][0]), EXPECTED[name], atol=1e-4)


def test_a_checkpoint_is_resumed(tmp_path):
    checkpoint = shutil.copy(STORED / "format3.checkpoint", tmp_path)
    assert resumable().fit(LESIONS, checkpoint=checkpoint).summary_.complete
