"""The calls that `arguments` draws."""

import os

import hypothesis
import numpy as np
import pytest
import tabi
from tabi.testing import CannotCheck, arguments, check

contracts = tabi.load(os.environ["CONTRACTS"], convert=False)
kernels = tabi.load(os.environ["KERNELS"], convert=False)


def drawn(function, count, look, **options):
    """What `look` gives for each call."""
    seen = []

    @hypothesis.seed(0)
    @hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(arguments(function, **options))
    def note(args):
        seen.append(look(*args))

    note()
    return seen


@pytest.fixture(autouse=True)
def _keep_caches_apart(tmp_path):
    hypothesis.configuration.set_hypothesis_home_dir(tmp_path)


@pytest.mark.parametrize("name", contracts.__all__)
def test_a_public_contract_gets_valid_calls(name):
    function = getattr(contracts, name)

    def shapes(*args):
        function.infer(*args)
        return tuple(getattr(x, "shape", None) for x in args)

    assert len(contracts.__all__) == 20
    assert len(set(drawn(function, 15, shapes))) >= 10


def test_it_seeks_the_edges():
    def look(x):
        kernels.rough_sum(x)
        return len(x), x.dtype.name, x.strides[0] // x.itemsize, x.ctypes.data % (2 * x.itemsize)

    sizes, types, strides, excess = map(set, zip(*drawn(kernels.rough_sum, 400, look), strict=True))
    assert sizes >= {0, 1, 2, 3, 13, 31, 33}
    assert len(sizes & {2**k + d for k in range(6, 13) for d in (-1, 1)}) >= 10
    assert types == {"float32", "float16", "bfloat16"}
    assert strides >= {1, -1, 0, 2}
    assert max(strides) > 2**31
    assert max(excess) > 0


def test_it_takes_each_optional_and_alternative():
    def look(x, layers, mode):
        kernels.layers(x, layers, mode)
        return {len(layers), mode, *(type(layer["bias"]) for layer in layers)}

    seen = set().union(*drawn(kernels.layers, 60, look))
    assert seen == {0, 1, 2, 3, "sum", "product", type(None), float, np.ndarray}


def test_it_shrinks():
    settings = hypothesis.settings(database=None, derandomize=True)
    calls = arguments(kernels.locked_sum)
    (x,) = hypothesis.find(calls, lambda args: args[0].size >= 2, settings=settings)
    assert (x.size, x.flags.c_contiguous) == (2, True)


def test_a_shape_can_be_given_for_leading_axes():
    shapes = drawn(
        contracts.silu_and_mul, 5, lambda out, x: x.shape, dims={"tokens": (2, 3), "d": 4}
    )
    assert set(shapes) == {(2, 3, 8)}


def test_check_says_that_it_has_no_gpu():
    with pytest.raises(CannotCheck, match="awq: it needs a GPU"):
        check(contracts.awq)
