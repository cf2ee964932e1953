"""tabi and IREE's own Python packer make the same variant lists, but for the differences that
docs/iree.md lists."""

import ctypes
import json
import os
import random

import iree.runtime as rt
import numpy as np
import pytest
from c_abi import CAPSULE, Managed, Plugin, RefusedError, capsule_pointer
from iree.runtime._binding import ArgumentPacker, InvokeContext, _invoke_statics

plugin = Plugin(os.environ["ARRAY_PLUGIN"])
config = rt.Config("local-sync")  # also registers the types that a list can hold
device = config.device

ELEMENTS = {"i1": "bool", "i8": "int8", "i16": "int16", "i32": "int32", "i64": "int64"}
ELEMENTS |= {"f32": "float32", "f64": "float64"}
SHOWN = {dtype: "bool" if name == "i1" else name for name, dtype in ELEMENTS.items()}


def pack_with_tabi(types, args, keywords=None):
    capsules = []

    def lend(array):
        capsules.append(array.__dlpack__(max_version=(1, 0)))
        return {"$array": capsule_pointer(capsules[-1], CAPSULE) + ctypes.sizeof(Managed)}

    signature = "" if types is None else json.dumps({"a": types, "r": []})
    text = plugin.call("pack", signature, json.dumps([args, keywords or {}], default=lend))
    return json.loads(text)


def describe(items, index):
    value = items.get_variant(index)
    if isinstance(value, float):
        return {"float": value}
    if isinstance(value, int):
        return value
    value = items.get_as_ref(index)
    if value.isinstance(rt.VmVariantList):
        inner = items.get_as_list(index)
        return [describe(inner, i) for i in range(len(inner))]
    array = rt.DeviceArray(device, value.deref(rt.HalBufferView)).to_host()
    return {
        "dtype": SHOWN[array.dtype.name],
        "shape": list(array.shape),
        "bytes": array.tobytes().hex(),
    }


def pack_with_iree(types, args, keywords=None):
    items = ArgumentPacker(_invoke_statics, types).pack(InvokeContext(device), args, keywords or {})
    return [describe(items, i) for i in range(len(items))]


def forge(dice, depth=0):
    """A type, and a value for it that may need converting."""
    kind = dice.choice(
        ["int", "float", "ndarray", "ndarray", "slist", "stuple", "sdict"][: 7 if depth < 3 else 4]
    )
    if kind == "int":
        return dice.choice(["i8", "i16", "i32", "i64"]), dice.randint(-128, 127)
    if kind == "float":
        return dice.choice(["f32", "f64"]), dice.choice([dice.randint(-99, 99) / 4, 3])
    if kind == "ndarray":
        element = dice.choice(list(ELEMENTS))
        shape = [dice.randint(1, 3) for _ in range(dice.randint(0, 3))]
        numbers = np.random.default_rng(dice.getrandbits(32))
        array = np.asarray(numbers.integers(0, 2 if element == "i1" else 100, shape))
        array = array.astype(dice.choice([ELEMENTS[element], "int64", "float64", "uint8"]))
        value = dice.choice([array, np.array(array, order="F"), array.astype(int).tolist()])
        return ["ndarray", element, len(shape), *(dice.choice([n, None]) for n in shape)], value
    items = [forge(dice, depth + 1) for _ in range(dice.randint(0, 3))]
    if kind != "sdict":
        return [kind, *(slot for slot, _ in items)], [value for _, value in items]
    fields = list(zip(dice.sample(["z", "a", "m", "é"], len(items)), items, strict=True))
    return [kind, *([k, slot] for k, (slot, _) in fields)], {k: v for k, (_, v) in fields[::-1]}


@pytest.mark.parametrize("seed", range(300))
def test_with_reflection(seed):
    dice = random.Random(seed)
    positional = [forge(dice) for _ in range(dice.randint(0, 3))]
    named = {name: forge(dice) for name in dice.sample(["k", "b", "x"], dice.randint(0, 3))}
    types = [slot for slot, _ in positional] + [["named", k, v[0]] for k, v in named.items()]
    args = [value for _, value in positional]
    keywords = {name: named[name][1] for name in sorted(named)}
    assert pack_with_tabi(types, args, keywords) == pack_with_iree(types, args, keywords)


def test_without_reflection():
    args = [1, 2.5, [3, [4.0]], {"z": 1, "a": {"y": 2, "b": 3}}, np.arange(3, dtype=np.int16)]
    assert pack_with_tabi(None, args) == pack_with_iree(None, args)


@pytest.mark.parametrize(
    ("types", "args", "keywords"),
    [
        (["i32"], [1, 2], {}),
        (["i32"], [], {}),
        (["i8"], [128], {}),
        (["i32"], [1.5], {}),
        ([["named", "a", "i32"]], [], {"b": 1}),
        ([["slist", "i32"]], [[1, 2]], {}),
        ([["sdict", ["a", "i32"]]], [{"b": 1}], {}),
        ([["sdict", ["a", "i32"]]], [{"a": 1, "b": 1}], {}),
        ([["ndarray", "f32", 2, None, None]], [[[1, 2], [3]]], {}),
        (None, [], {"a": 1}),
    ],
)
def test_both_refuse(types, args, keywords):
    with pytest.raises(RefusedError):
        pack_with_tabi(types, args, keywords)
    with pytest.raises((ValueError, TypeError, RuntimeError)):
        pack_with_iree(types, args, keywords)


@pytest.mark.parametrize(
    ("types", "args"),
    [
        ([["ndarray", "f32", 1, 4]], [np.zeros(3, np.float32)]),
        ([["ndarray", "i32", 1, 1]], [np.array([1.5])]),
        ([["ndarray", "i8", 1, 1]], [np.array([300])]),
        (["f32"], [1e300]),
    ],
    ids=["shape", "fraction", "range", "overflow"],
)
def test_only_tabi_refuses(types, args):
    assert len(pack_with_iree(types, args)) == 1
    with pytest.raises(RefusedError):
        pack_with_tabi(types, args)


@pytest.mark.parametrize(
    ("types", "args", "keywords", "packed"),
    [
        ([["named", "a", "i32"]], [1], {}, [1]),
        ([["py_homogeneous_list", "i32"]], [[1]], {}, [[1]]),
        ([["sdict_kwargs", ["a", "i32"]]], [], {"a": 1}, [[1]]),
        (["unknown", "f16"], [1, 2], {}, [1, {"float": 2}]),
    ],
)
def test_only_iree_refuses(types, args, keywords, packed):
    assert pack_with_tabi(types, args, keywords) == packed
    with pytest.raises((ValueError, TypeError, RuntimeError)):
        pack_with_iree(types, args, keywords)


def test_scalars_are_narrowed_by_the_callee():
    assert pack_with_tabi(["f32"], [0.1]) == [{"float": 0.1}]
    assert pack_with_iree(["f32"], [0.1]) == [{"float": float(np.float32(0.1))}]
