"""PyTorch knows which results share memory with an argument, or with each other."""

import extension
import numpy as np
import pytest
import torch
from extension import raises, wrap
from gradients import STALE, leaf, stored

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


each_alias = pytest.mark.parametrize(
    "alias",
    [
        lambda k, x: k.as_f32(x),
        lambda k, x: k.echo(x),
        lambda k, x: wrap("engine")(x),
        lambda k, x: wrap("unreflected")(x),
        lambda k, x: k.echo({"a": [x]})["a"][0],
        lambda k, x: k.echo_record({"pair": (x, 1), "list": (1, "")})["pair"][0],
        lambda k, x: stored(k, x)[0][0],
        lambda k, x: (k.keep(x), k.fetch(torch.ones(1)), k.keep(None))[1],
        lambda k, x: k.tail(x, 1, False),
        lambda k, x: k.tail(x, np.int64(1), False),
    ],
    ids=["typed", "any", "engine", "bare", "lazy", "record", "stored", "kept", "part", "slow part"],
)


@each_alias
def test_a_result_in_an_arguments_memory_is_a_view(k, alias):
    w, x = leaf(), torch.full((2,), 3.0)
    loss = (w * x).sum()
    y = alias(k, x)
    assert (y._base is x, x._version) == (True, 0)
    y.mul_(2)
    with raises(RuntimeError, STALE):
        loss.backward()


@each_alias
def test_a_view_has_its_gradient(k, alias):
    x = leaf()
    (x.sum() + 2 * alias(k, x)[-1]).backward()
    assert x.grad.tolist() == [1, 3]


def test_a_kept_tensor_keeps_the_shape_that_it_had(k):
    x = torch.arange(4.0).reshape(2, 2).clone()
    items = k.echo([x])
    x.t_()
    assert items[0].tolist() == [[0, 1], [2, 3]]


def test_a_view_of_another_type_shares_the_version(k):
    x = torch.ones(2)
    loss = (leaf() * x).sum()
    k.tail(x, 1, True).zero_()
    assert x.tolist() == [1, 0]
    with raises(RuntimeError, STALE):
        loss.backward()


@pytest.mark.parametrize("copied", [False, True])
@pytest.mark.parametrize("by_callee", [False, True])
def test_each_reading_of_an_item_is_the_same_tensor(k, copied, by_callee):
    cache = k.allocate(torch.ones(1), 2)
    other = k.echo_list(cache) if copied else cache
    loss = (leaf() * cache[0]).sum()
    k.twice_each(other) if by_callee else other[0].zero_()
    with raises(RuntimeError, STALE):
        loss.backward()


@pytest.mark.parametrize("way", ["fast", "converted", "recorded", "kept"])
def test_results_that_are_one_tensor_share_the_version(k, way):
    x = torch.ones(2, dtype=torch.double if way == "converted" else torch.float)
    if way == "kept":
        k.keep(k.doubled([1, 1]))
        a, b = k.fetch(x), k.fetch(x)
        k.keep(None)
    else:
        a, b = k.doubled_twins(x.requires_grad_(way == "recorded"))
    w = leaf()
    loss = (w * b).sum()
    a.mul_(2)
    assert b.tolist() == [4, 4]
    with raises(RuntimeError, STALE):
        torch.autograd.grad(loss, w)


@pytest.mark.parametrize("by_callee", [False, True])
def test_tabis_own_tensor_has_one_version(k, by_callee):
    own = k.doubled([1, 1])
    loss = torch.mul(leaf(), own).sum()
    k.twice(own) if by_callee else torch.neg(torch.ones(2), out=own)
    with raises(RuntimeError, STALE):
        loss.backward()


def test_an_item_keeps_its_history(k):
    w, cache = leaf(), k.doubled_cache([(torch.ones(2),) * 2])
    cache[0][0].mul_(w)
    (cache[0][0] + w).sum().backward()
    assert w.grad.tolist() == [3, 3]


@pytest.mark.parametrize("recorded", [False, True])
def test_a_read_only_result_is_a_copy(k, recorded):
    source, like = np.frombuffer(np.float32([1, 2]).tobytes(), "f"), leaf()
    k.keep(source)
    with torch.set_grad_enabled(recorded):
        results = [k.fetch(like), k.echo([like, source])[1]]
    own = k.fetch()
    assert np.from_dlpack(own, copy=False).ctypes.data == np.asarray(own).ctypes.data
    for y in *results, torch.detach(own), torch.from_dlpack(own), torch.as_tensor(own):
        y.add_(1)
    assert (source.tolist(), results[0].tolist()) == ([1, 2], [2, 3])
    k.keep(None)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_kept_tensor_is_not_resized(k, dtype):
    x = torch.ones(4, dtype=dtype)
    k.keep([x[1:]])
    for resize in x.untyped_storage().resize_, x.resize_:
        with raises(RuntimeError, "not resizable"):
            resize(2**20)
    assert k.fetch(torch.ones(1))[0].tolist() == [1, 1, 1]
    k.keep(None)


def test_a_tensor_that_is_not_kept_may_be_resized(k):
    x = torch.ones(4)
    views = [k.echo(x), k.as_f32(x), wrap("unreflected")(x), k.where([x])]
    assert x.resize_(2**16)[:4].tolist() == views[0].tolist() == [1] * 4


def test_a_kept_tensor_outlasts_a_move_to_shared_memory():
    k, x = extension.k, torch.ones(2**18)
    k.keep(x)
    x.share_memory_()
    others = [torch.zeros(2**18) for _ in range(4)]
    assert k.fetch(others[0]).sum() == 2**18
    k.keep(x)
    assert x.is_shared()
    k.keep(None)
