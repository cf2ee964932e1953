"""A kernel of tvm-ffi's under a signature, in each host."""

import os

import jax
import numpy as np
import pytest
import tabi
import torch
from test_onnxruntime import new_options, session

if "OVERLAY" not in os.environ:
    pytest.skip("tvm-ffi's library was not built", allow_module_level=True)

k = tabi.load(os.environ["OVERLAY"])
x, weight = np.float32([[3, 3], [4, -4]]), np.float32([1, 2])
WANTED = pytest.approx(np.float32([[1, 2], [1, -2]]))


@pytest.mark.filterwarnings("ignore:not registered")
def test_pytorch():
    op, args = tabi.torch.register(k, "overlaid").rms_norm, (torch.tensor(x), torch.tensor(weight))
    compiled = torch.compile(
        lambda *args: op(*args), fullgraph=True, dynamic=True, backend="aot_eager"
    )
    assert compiled(*args).numpy() == WANTED
    assert set(torch.library.opcheck(op.default, args).values()) == {"SUCCESS"}


def test_jax():
    assert np.asarray(jax.jit(tabi.jax.function(k.rms_norm))(x, weight)) == WANTED


def test_onnxruntime():
    options = new_options(os.environ["OVERLAY"])
    made = session("float[n, 2] x, float[2] weight", "y", "y = @rms_norm(x, weight)", options)
    assert made.run(None, {"x": x, "weight": weight})[0] == WANTED
