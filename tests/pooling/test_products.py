import os
import subprocess
import sys

import numpy as np
import pytest

from setwise._pooling import dense_products


@pytest.mark.parametrize("rows", [0, 1, 5, 6, 7, 200])
@pytest.mark.parametrize(("inputs", "width"), [(0, 16), (1, 16), (3, 64), (16, 48), (80, 144)])
def test_products_equal_numpy(rows, inputs, width):
    """Small whole numbers make every sum exact, and put many values on the ReLU's kink."""
    random = np.random.default_rng([rows, inputs, width])
    x, weight, bias, grad = (
        random.integers(-3, 4, shape).astype(np.float32)
        for shape in [(rows, inputs), (inputs, width), (1, width), (rows, width)]
    )
    np.testing.assert_array_equal(dense_products.layer(x, weight, bias), np.maximum(x @ weight + bias, 0))
    np.testing.assert_array_equal(dense_products.input_gradient(x, weight, grad), (x @ weight) * (grad > 0))
    np.testing.assert_array_equal(dense_products.input_gradient(x, weight, grad[:0]), x @ weight)
    expected = weight + x.T @ grad, bias + grad.sum(0)
    dense_products.add_parameter_gradients(x, grad, weight, bias)
    np.testing.assert_array_equal(weight, expected[0])
    np.testing.assert_array_equal(bias, expected[1])


def test_a_nan_spoils_its_own_row_alone():
    x = np.ones((7, 3), np.float32)
    x[6, 1] = np.nan
    out = dense_products.layer(x, np.ones((3, 80), np.float32), np.zeros((1, 80), np.float32))
    assert np.isnan(out[6]).all()
    assert (out[:6] == 3).all()


def test_products_on_a_processor_without_wide_vectors(tmp_path):
    code = (
        f"import runpy; check = runpy.run_path({__file__!r})['test_products_equal_numpy']; check(200, 80, 144)\n"
        "import numba; from setwise._pooling.simd import widest_zero; print(numba.njit(lambda: widest_zero()[1])())"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, "16"), done.stderr
