"""Both sides of each limit, and containers that are large enough to be handled another way."""

import inspect
import json
import random
import shutil

import numpy as np
import pytest
from extension import PATH, k, load, raises, wrap

TOO_MUCH = "must nest at most 64 levels deep and hold at most 16777216 items"


def nest(levels, inner=1):
    for _ in range(levels):
        inner = [inner]
    return inner


def reflected(*args):
    return wrap(json.dumps({"a": args, "r": ["i64"]}))


def test_items_in_an_any():
    most = [[[]] * 4095] * 4096
    assert k.where(most)[0] == 1
    with raises(ValueError, f"where: args[0]: {TOO_MUCH}"):
        k.where([*most, 1])
    for call in (k.where, wrap("unreflected"), k.echo([]).append):
        with raises(ValueError, TOO_MUCH):
            call(range(2**24 + 1))


def test_levels_in_an_any():
    for call in (k.echo, wrap("unreflected")):
        assert call(nest(64)) == nest(64)
        with raises(ValueError, TOO_MUCH):
            call(nest(65))


def test_a_signature_bounds_its_own_lists():
    lists = "i32"
    for _ in range(3):
        lists = ["py_homogeneous_list", lists]
    # A range keeps the call off the short cut, which counts nothing.
    assert reflected(lists)([[range(0)] * 4097] * 4097) == 777


def test_items_in_an_array():
    assert k.as_f32([[[]] * 2**14] * 2**14).shape == (2**14, 2**14, 0)
    wide = np.broadcast_to(np.float32(1), 2**14)
    for x in ([[[]] * 2**14] * (2**14 + 1), [wide] * (2**14 + 1), range(2**28 + 1)):
        with raises(ValueError, "args[0]: must have at most 268435456 items in all to be built"):
            k.as_f32(x)
    assert len(k.as_f32(nest(64)).shape) == 64
    with raises(ValueError, TOO_MUCH):
        k.as_f32(nest(65))


def test_a_ragged_list_is_refused_before_the_rest_is_read():
    with raises(ValueError, "args[0][1]: must be a list of 1 item like the first"):
        k.as_f32([[1], range(10**15), range(10**15)])


def test_many_keywords():
    names = [f"n{i}" for i in range(200)]
    function = reflected(["named", "first", "f32"], *(["named", name, "i32"] for name in names))
    assert function(**dict.fromkeys(names, 1), first=0.5) == 4
    assert list(inspect.signature(function).parameters) == ["first", *names]


@pytest.mark.parametrize("holders", [1, 2])
def test_a_large_dict_acts_as_a_dict(holders):
    chance, lazy, plain = random.Random(1), k.echo({}), {}
    k.keep(lazy if holders == 2 else None)
    for step in range(8000):
        key, roll = str(chance.randrange(3000)), chance.random()
        if roll < 0.7:
            lazy[key] = plain[key] = step
        elif roll < 0.95:
            assert lazy.pop(key, None) == plain.pop(key, None)
        elif roll < 0.998 and plain:
            first = min(plain)
            assert lazy.popitem() == (first, plain.pop(first))
        else:
            more = {str(chance.randrange(4000)): step for _ in range(400)}
            lazy.update(more, last=step)
            plain.update(more, last=step)
        assert (len(lazy), key in lazy) == (len(plain), key in plain)
    assert list(lazy.items()) == sorted(plain.items())
    lazy["!"] = 1
    lazy.clear()
    assert (lazy, k.fetch()) == ({}, {} if holders == 2 else None)
    with pytest.raises(KeyError):
        lazy.popitem()
    k.keep(None)


def test_every_extension_sees_the_edits_of_a_large_dict(tmp_path):
    other = load("kernels", shutil.copy(PATH, tmp_path))
    plain = {str(i): i for i in range(1000)}
    lazy = k.echo(plain)
    for module in (k, other):
        lazy["!"] = plain["!"] = module.__spec__.origin
        del lazy["1"], plain["1"]
        assert module.echo([lazy])[0] is lazy
        module.keep(lazy)
        lazy["1"] = plain["1"] = 5
        assert module.fetch() == plain
        module.keep(None)
