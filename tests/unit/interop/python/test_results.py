"""What comes back."""

import collections.abc
import shutil
import sys

import numpy as np
import pytest
import torch
from extension import PATH, each_framework, k, load, ones, pointer, raises
from producers import CUDA, READ_ONLY, Tagged, exported, framework


def record(x):
    return {"list": (0.5, "a"), "pair": [x, 7]}


@each_framework
def test_records_are_pythons_own_containers(xp):
    x = ones(xp, 3)
    out = k.echo_record(record(x))
    assert (type(out), list(out)) == (dict, ["pair", "list"])
    assert (type(out["pair"]), out["pair"][1]) == (tuple, 7)
    assert (type(out["list"]), out["list"]) == (list, [0.5, "a"])
    assert (type(out["pair"][0]), pointer(out["pair"][0])) == (type(x), pointer(x))
    assert k.fill(x, 0) is None


def test_torch_comes_before_numpy():
    assert type(k.score(ones(np, 1, 4), ones(torch, 4), 1)) is torch.Tensor
    assert type(k.score(ones(torch, 1, 4), ones(np, 4), 1)) is torch.Tensor


def test_a_torch_without_an_exchange_table():
    class Old(torch.Tensor):
        __dlpack_c_exchange_api__ = None

    x = torch.ones(3).as_subclass(Old)
    assert (type(k.echo(x)), pointer(k.echo(x))) == (torch.Tensor, pointer(x))
    assert k.address(x.requires_grad_()) == pointer(x)


@each_framework
def test_open_containers_at_any_depth(xp):
    x = ones(xp, 3)
    groups = k.echo_groups({"g": [record(x)]})
    assert isinstance(groups, collections.abc.MutableMapping)
    assert isinstance(groups["g"], collections.abc.MutableSequence)
    assert isinstance(groups["g"][0], dict)
    assert (list(groups["g"][0]), type(groups["g"][0]["pair"])) == (["pair", "list"], tuple)
    for leaf in (groups["g"][-1]["pair"][0], k.echo([{"a": [x]}])[0]["a"][0]):
        assert (type(leaf), pointer(leaf)) == (type(x), pointer(x))


def test_an_element_is_converted_when_it_is_read():
    kind = framework()
    out = k.echo({"layers": [kind(), kind(), kind()]})
    assert ("layers" in out, list(out), len(out["layers"])) == (True, ["layers"], 3)
    k.echo(out)
    assert kind.log.count("from_managed") == 0
    assert type(out["layers"][1]) is kind
    assert kind.log.count("from_managed") == 1


@each_framework
def test_containers_keep_their_identity_and_framework(xp):
    x = ones(xp, 3)
    cache = k.echo_cache([(x, x)])
    assert k.echo(cache) is cache
    assert k.echo({"inside": [cache]})["inside"][0] is cache
    key, _ = k.echo_cache(cache)[0]
    assert (type(key), pointer(key)) == (type(x), pointer(x))
    cache.clear()
    assert type(k.allocate(cache, 2)[0]) is type(x)


def test_a_container_stays_shared():
    shared = k.echo([1])
    k.push(shared, "from C++")
    k.keep({"list": shared})
    shared.append({"from": ["Python"]})
    shared[2]["from"].append(2)
    assert k.fetch()["list"] is shared
    del shared
    assert k.fetch() == {"list": [1, "from C++", {"from": ["Python", 2]}]}
    k.keep(None)


def test_lazy_lists_act_as_lists():
    lazy, plain = k.echo([0, 1, 2, 3]), [0, 1, 2, 3]
    for each in (lazy, plain):
        each.insert(-1, "a")
        each.insert(-99, None)
        each.extend([5, 6])
        each[-2] = 2.5
        del each[1]
        each.reverse()
        each.remove(each.pop(0) - 3)
    assert lazy == plain
    assert plain == lazy
    assert lazy != [*plain, 1]
    assert (lazy[::-2], lazy.index("a"), 2.5 in lazy) == (plain[::-2], plain.index("a"), True)
    assert repr(lazy) == f"tabi.List({plain})"
    for index in (5, -6, 2**70):
        with pytest.raises(IndexError):
            lazy[index]
        with pytest.raises(IndexError):
            lazy[index] = 0
    with raises(TypeError, "value[0]: must be None, a number"):
        lazy.append([object()])
    kind = type(lazy)
    for wrong in (hash, lambda _: kind(), lambda _: object.__new__(kind)):
        with pytest.raises(TypeError):
            wrong(lazy)


def test_lazy_dicts_act_as_dicts():
    lazy = k.echo({"b": 1, "\udcff": 2})
    lazy.update(a=[1], c=3, b=4)
    assert (lazy.pop("c"), lazy.get("c"), 1 in lazy) == (3, None, False)
    assert list(lazy.items()) == [("a", [1]), ("b", 4), ("\udcff", 2)]
    with pytest.raises(KeyError):
        del lazy["c"]
    with raises(TypeError, "keys must be strings, found int"):
        lazy[1] = 2
    for key in lazy:
        del lazy[key]
    assert repr(lazy) == "tabi.Dict({})"


@each_framework
def test_a_change_to_a_stored_record_is_never_lost(xp):
    x, y = ones(xp, 3), ones(xp, 1)
    records = k.echo_groups({"g": [record(x)]})["g"]
    records[0]["pair"] = (y, 8)
    records[0]["list"][1] = "b"
    for change in (
        lambda r: r.update(pair=1),
        lambda r: r.pop("pair"),
        lambda r: r["list"].append(1),
        lambda r: r["list"].reverse(),
    ):
        with raises(TypeError, "can only have an item assigned; change a copy()"):
            change(records[0])
    (back,) = k.echo_groups({"g": records})["g"]
    assert (pointer(back["pair"][0]), back["list"]) == (pointer(y), [0.5, "b"])


def test_a_container_is_not_put_inside_itself():
    items, table = k.echo([[]]), k.echo({})
    table["items"] = items
    for close in (
        lambda: items.append(items),
        lambda: items.__setitem__(0, ({"a": items},)),
        lambda: items[0].extend([table]),
        lambda: table.update(a=1, b=[table]),
    ):
        with raises(ValueError, "value: must not hold the container that it is put in"):
            close()
    items.append(items[0])
    assert table == {"items": [[], []]}


def test_a_cycle_that_a_callee_made_is_refused():
    items = k.echo([])
    k.push(items, items)
    assert repr(items) == "tabi.List([...])"
    with raises(ValueError, "must nest at most 64 levels deep"):
        k.echo(items)
    items.clear()


def test_items_of_another_form_are_kept_and_checked_on_the_way_in():
    groups = k.echo_groups({"g": []})
    odd = [{"pair": 1, "other": 2}, {"pair": 1}, [1, 2], 3]
    groups["g"].extend(odd)
    assert groups["g"] == odd
    with raises(TypeError, 'args[0]["g"][0]: unknown key "other"'):
        k.echo_groups(groups)


def test_tabis_own_tensors():
    y = k.score([[1, 2, 3, 4]] * 2, [1, 1, 1, 1], 1)
    assert (repr(y), y.shape, y.dtype, y.device) == ("<tabi.Tensor f32[2]>", (2,), "f32", "cpu:0")
    assert y.__dlpack_device__() == (1, 0)
    assert type(k.echo(y)) is type(y)
    for view in (np.from_dlpack(y), torch.from_dlpack(y), torch.from_dlpack(y.__dlpack__())):
        assert (pointer(view), view.tolist()) == (k.address(y), [10, 10])
    copied = np.from_dlpack(y, copy=True)
    assert (pointer(copied) != k.address(y), copied.tolist()) == (True, [10, 10])
    with raises(BufferError, "cannot move a tensor to another device"):
        y.__dlpack__(dl_device=(CUDA, 0))
    for wrong in ({"max_version": 1}, {"max_version": ("a", 0)}, {"speed": 1}):
        with pytest.raises(TypeError):
            y.__dlpack__(**wrong)

    frozen = k.echo(Tagged(flags=READ_ONLY))
    assert not np.from_dlpack(frozen).flags.writeable
    with raises(BufferError, "a read-only or padded tensor needs max_version"):
        frozen.__dlpack__()


def test_a_capsule_that_nobody_takes_lets_go():
    before = len(exported)
    y = k.echo(Tagged())
    capsules = [y.__dlpack__(), y.__dlpack__(max_version=(1, 0))]
    del y
    assert len(exported) == before + 1
    capsules.clear()
    assert len(exported) == before


def test_what_a_framework_cannot_hold_is_tabis_own():
    backwards = np.arange(3, dtype=np.float32)[::-1]
    assert np.asarray(k.echo([torch.ones(1), backwards])[1]).tolist() == [2, 1, 0]
    k.keep(Tagged((CUDA, 0)))
    assert repr(k.fetch(np.ones(1))) == "<tabi.Tensor f32[3] on cuda:0>"
    k.keep(None)


@pytest.mark.parametrize("failure", ["from_managed", "after_taking"])
def test_a_tensor_that_a_table_refuses_is_released_once(failure):
    kind, x = framework(), ones(np, 2)
    kind.failing.add(failure)
    before = sys.getrefcount(x)
    y = k.echo([kind(), x])[1]
    assert (repr(y), sys.getrefcount(x)) == ("<tabi.Tensor f32[2]>", before + 1)
    del y
    assert sys.getrefcount(x) == before


def test_handles():
    counter = k.new_counter()
    assert (k.count(counter), k.count(k.echo([counter])[0])) == (1, 2)
    assert k.echo(counter) is counter
    assert repr(counter) == "<tabi.Handle handle<counter>>"


def test_two_extensions_take_each_others_results(tmp_path):
    other = load("kernels", shutil.copy(PATH, tmp_path))
    assert type(other.echo) is not type(k.echo)
    x = torch.ones(2)
    cache = other.echo_cache([(x, x)])
    assert k.echo(cache) is cache
    assert k.echo_cache(cache)[0][1].data_ptr() == x.data_ptr()
    assert k.count(other.new_counter()) == 1


def test_what_pytorch_has_allocated_is_an_ordinary_tensor():
    for like in torch.ones(1), [torch.ones(1)]:
        y = k.blank_f32(like, 5)
        assert y.untyped_storage().resizable()
        assert y.resize_(64).shape == (64,)
