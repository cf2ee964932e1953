"""The kernels in examples, but for those that need a GPU."""

import os

import numpy as np
import pytest
import tabi
from tabi.testing import CannotCheck, check

NAMES = "engine_kernels kernels meter1 score_plugin starter_kernels testing_examples"
PLUGINS = {name: tabi.load(os.environ[name]) for name in NAMES.split()}


def pages_each(dims):
    return dims["table.indices.shape[0]"] // max(dims["batch"], 1)


def int4_matmul(x, weights, scales, zeros):
    levels = weights[:, None] >> np.arange(0, 32, 4)[:, None] & 15
    groups = levels.reshape(len(scales), -1, scales.shape[1]) - np.broadcast_to(
        zeros, scales.shape
    )[:, None].astype(int)
    return x @ (groups * scales[:, None].astype("f8")).reshape(x.shape[1], -1)


POSITIONS = {"values": {"positions": lambda dims: (0, dims["capacity"] - 1)}}
METER = {"values": {"args[0]": PLUGINS["meter1"].restore({"a": 1})}}
TABLE = {
    "indptr": lambda dims: np.arange(dims["batch"] + 1) * pages_each(dims),
    "indices": lambda dims: (0, dims["pages"] - 1),
    "lengths": lambda dims: (1, pages_each(dims) * dims["page_size"]),
}
OPTIONS = {
    "embed": {"values": {"ids": lambda dims: (0, dims["rows"] - 1)}},
    "linear": {"reference": lambda x, w: x @ w.T.astype("f8")},
    "store": POSITIONS,
    "attend": POSITIONS,
    "charge": METER,
    "save": METER,
    "paged_attention": {"values": TABLE},
    "int4_matmul": {"reference": int4_matmul},
}


@pytest.mark.parametrize(
    ("plugin", "name"), [(key, name) for key in PLUGINS for name in PLUGINS[key].__all__]
)
def test_an_example_passes(plugin, name):
    check(
        getattr(PLUGINS[plugin], name),
        **OPTIONS.get(name, {}),
        examples=15,
    )


def test_an_index_into_nothing_is_not_blamed():
    with pytest.raises(CannotCheck, match="values of positions"):
        check(PLUGINS["engine_kernels"].attend, dims={"capacity": 0})
