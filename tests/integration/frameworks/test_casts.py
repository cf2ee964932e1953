"""astype against NumPy and ml_dtypes, for every pair of whole-byte element types."""

import os

import ml_dtypes
import numpy as np
import pytest
from c_abi import Plugin

plugin = Plugin(os.environ["ARRAY_PLUGIN"])

SMALL_FLOATS = ["E3M4", "E4M3", "E4M3B11FNUZ", "E4M3FN", "E4M3FNUZ", "E5M2", "E5M2FNUZ", "E8M0FNU"]
TYPES = {
    "i1": np.bool_,
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": ml_dtypes.bfloat16,
    "complex<f32>": np.complex64,
    "complex<f64>": np.complex128,
    **{f"f8{name}": getattr(ml_dtypes, f"float8_{name.lower()}") for name in SMALL_FLOATS},
}
TYPES = {name: np.dtype(dtype) for name, dtype in TYPES.items()}

pytestmark = pytest.mark.filterwarnings("ignore")


def is_ml(dtype):
    return dtype.type.__module__ == "ml_dtypes"


def samples(dtype):
    """Every value of an 8- or 16-bit type; of the others, edges and a seeded spread."""
    if dtype == np.bool_:
        return np.array([False, True])
    if dtype.itemsize <= 2:
        return np.arange(1 << 8 * dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    random = np.random.default_rng(0)
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        spread = random.integers(info.min, info.max, 20000, dtype)
        shifts = random.integers(0, info.bits, 20000).astype(dtype)
        return np.concatenate([spread >> shifts, np.array([info.min, info.max, 0], dtype)])
    # Each half and each midpoint between two, so that every tie of a narrow type is there.
    halves = np.sort(samples(np.dtype(np.float16))).astype(np.float64)
    spread = random.standard_normal(20000) * 2.0 ** random.integers(-160, 160, 20000)
    real = np.concatenate([halves, (halves[1:] + halves[:-1]) / 2, spread, 2.0 ** np.arange(66)])
    values = real.astype(dtype)
    if dtype.kind == "c":
        values.imag = np.roll(real, 1)
    return values


def cast(values, source, target):
    out = np.empty(values.shape, TYPES[target])
    plugin.call("cast_bytes", values.ctypes.data, source, out.ctypes.data, target, values.size)
    return out


def to_integer(values, dtype):
    """NumPy leaves floats out of range undefined; tabi saturates them, with NaN as 0."""
    info = np.iinfo(dtype)
    expected = values.astype(dtype)
    expected[values >= float(info.max)] = info.max
    expected[values <= info.min] = info.min
    expected[np.isnan(values)] = 0
    return expected


@pytest.mark.parametrize("target", TYPES)
@pytest.mark.parametrize("source", TYPES)
def test_pair(source, target):
    values, dtype = samples(TYPES[source]), TYPES[target]
    # Exact, and ml_dtypes lacks some casts between its own types.
    wide = values.astype(np.float32) if is_ml(values.dtype) else values
    if is_ml(dtype) and wide.real.dtype.itemsize >= 4:
        # ml_dtypes rounds to float32 first. tabi rounds once, so they meet on what that holds.
        narrow = wide.real.astype(np.float32)
        keep = (narrow.astype(np.longdouble) == wide.real.astype(np.longdouble)) | np.isnan(narrow)
        values, wide = values[keep], narrow[keep]
    if dtype.kind in "iu" and wide.dtype.kind in "fc":
        expected = to_integer(wide.real.astype(np.float64), dtype)
    else:
        expected = wide.astype(np.float32).astype(dtype) if is_ml(dtype) else wide.astype(dtype)

    found = cast(values, source, target)
    if dtype.kind == "c":
        found, expected = found.view(found.real.dtype), expected.view(found.real.dtype)
        values = values.repeat(2)
    bits = f"u{found.itemsize}"
    same = (found.view(bits) == expected.view(bits)) | ((found != found) & (expected != expected))
    assert same.all(), list(zip(values[~same], found[~same], expected[~same], strict=True))[:5]
