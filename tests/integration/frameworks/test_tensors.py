"""Tensors exported by NumPy and PyTorch give the right numbers, or the right refusal."""

import os
import sys

import numpy as np
import pytest
import torch
from c_abi import Plugin, RefusedError

plugin = Plugin(os.environ["ARRAY_PLUGIN"])

# How to cut it from a 4 x 6 array, and the refusal by a row-major and by an InnerContiguous slot.
VIEWS = {
    "whole": (lambda x: x, None, None),
    "rows": (lambda x: x[1:3], None, None),
    "columns": (lambda x: x[:, 1:4], "axis 0 must have stride 3, found 6", None),
    "every other row": (lambda x: x[::2], "axis 0 must have stride 6, found 12", None),
    "every other column": (lambda x: x[:, ::2], *["axis 1 must have stride 1, found 2"] * 2),
    "transposed": (lambda x: x.T, *["axis 1 must have stride 1, found 6"] * 2),
    "one row of a slice": (lambda x: x[2:3, 1:4], None, None),
    "one row transposed": (lambda x: x[2:3].T, None, None),
    "one column": (lambda x: x[:, 2:3], "axis 0 must have stride 1, found 6", None),
    "no rows": (lambda x: x[:0], None, None),
    "no columns, transposed": (lambda x: x[:, :0].T, None, None),
}


def weighted_sum(array):
    return sum((i + 1) * value for i, value in enumerate(array.reshape(-1).tolist()))


def check(name, array, refusal=None):
    if refusal is None:
        assert plugin.lend(name, array) == weighted_sum(array)
    else:
        with pytest.raises(RefusedError, match=rf"^args\[0\]: {refusal}"):
            plugin.lend(name, array)


@pytest.fixture(params=[np, torch], ids=["numpy", "torch"])
def xp(request):
    return request.param


@pytest.fixture
def matrix(xp):
    return xp.arange(24, dtype=xp.float32).reshape(4, 6)


@pytest.mark.parametrize("name", VIEWS)
def test_views(matrix, name):
    cut, dense_refusal, rows_refusal = VIEWS[name]
    check("sum_strided", cut(matrix))
    check("sum_dense", cut(matrix), dense_refusal)
    check("sum_rows", cut(matrix), rows_refusal)


def test_fresh_empty(xp):
    check("sum_dense", xp.zeros((0, 3), dtype=xp.float32))


def test_broadcast(xp, matrix):
    rows = xp.broadcast_to(matrix[1], (3, 6))
    check("sum_strided", rows)
    check("sum_dense", rows, "axis 0 must have stride 6, found 0")


def test_reversed():
    array = np.arange(6, dtype=np.float32).reshape(2, 3)[::-1, ::-1]
    check("sum_strided", array)
    check("sum_dense", array, "axis 1 must have stride 1, found -1")


def test_misaligned():
    array = np.frombuffer(bytearray(32), dtype=np.float32, count=6, offset=1).reshape(2, 3)
    check("sum_dense", array, "data must be aligned to 4 bytes, found it 1 past that")


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32", "int64", "float16", "float64"])
def test_element_types(xp, matrix, dtype):
    array = xp.asarray(matrix % 5, dtype=getattr(xp, dtype))
    check("sum_any", array)
    check("sum_dense", array, "element type must be f32, found")


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2])
def test_small_floats(dtype):
    check("sum_any", torch.linspace(-3, 3, 12).reshape(3, 4).to(dtype))


def test_wrong_type_and_rank(xp, matrix):
    check("sum_any", xp.asarray(matrix, dtype=xp.complex64), "element type must be .*, found c64")
    check("sum_dense", matrix[0], r"rank must be 2, found 1; expected f32\[\?,\?\], got f32\[6\]")


def test_written_in_place(matrix):
    plugin.lend("negate", matrix[1:2])
    assert matrix[:, 1].tolist() == [1, -7, 13, 19]


def test_read_only():
    array = np.ones((2, 2), dtype=np.float32)
    array.flags.writeable = False
    check("sum_dense", array)
    check("negate", array, "must be writable, found read-only")
    assert not np.from_dlpack(plugin.round_trip(array)).flags.writeable


@pytest.mark.parametrize("receiver", [np, torch])
def test_adopted_and_exported(matrix, receiver):
    result = receiver.from_dlpack(plugin.round_trip(matrix[1:, 2:].T))
    matrix[1, 2] = 100
    assert result.tolist() == matrix[1:, 2:].T.tolist()


def test_deleter_runs_with_the_last_reference():
    array = np.ones(3)
    before = sys.getrefcount(array)
    result = np.from_dlpack(plugin.round_trip(array))
    assert sys.getrefcount(array) == before + 1
    del result
    assert sys.getrefcount(array) == before
