"""PyTorch cannot see an eager call, and still gives no wrong gradient."""

import gc
import weakref

import pytest
import torch
from extension import raises, wrap
from gradients import NO_GRADIENT, STALE, each_route, leaf
from producers import CUDA, Tagged

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

# Results


@each_route
def test_no_gradient_passes_through_a_result(k, route):
    x = leaf()
    y = route(k, x)
    assert y.tolist() == [2, 2]
    with raises(RuntimeError, NO_GRADIENT):
        (x + y).sum().backward(retain_graph=True)
    with raises(RuntimeError, NO_GRADIENT):
        torch.autograd.grad((x + y).sum(), x)


def test_inference_with_a_parameter_works_in_grad_mode(k):
    w, other = torch.nn.Parameter(torch.ones(2)), leaf()
    assert k.doubled(w).add_(1).tolist() == [3, 3]
    assert k.doubled_cache([(w, w)])[0][0].add_(1).tolist() == [3, 3]
    assert not k.as_i64(w).requires_grad
    for mode in torch.no_grad, torch.inference_mode:
        with mode():
            results = [k.doubled(w), k.echo(w), k.echo([w])[0], k.doubled_cache([(w, w)])[0][0]]
        assert not any(y.requires_grad for y in results)
    (k.doubled(w).detach() * other).sum().backward()
    assert (other.grad.tolist(), w.grad) == ([2, 2], None)
    assert torch.vmap(lambda x: x + k.doubled(w))(torch.ones(1, 2)).tolist() == [[3, 3]]


def test_a_gradient_that_avoids_the_call_is_right(k):
    x, w = leaf(), leaf()
    assert torch.autograd.grad((k.doubled(x) * w).sum(), w)[0].tolist() == [2, 2]


def test_a_result_holds_no_argument(k):
    x = leaf() + 1
    source, cache = weakref.ref(x), k.doubled_cache([(x, x)])
    del x
    assert (source(), cache[0][0].tolist()) == (None, [4, 4])


def test_what_a_callee_kept_has_no_gradient_in_a_recorded_call(k):
    k.keep([torch.ones(2)])
    w = leaf()
    with raises(RuntimeError, NO_GRADIENT):
        (k.fetch(w)[0] + w).sum().backward()
    k.keep(None)


def test_no_gradient_passes_through_a_handle(k):
    w, zero = leaf(1), torch.zeros(1)
    total = k.new_total(w)
    with torch.no_grad():
        assert k.add_total(total, zero).numpy().tolist() == [1]
    with raises(RuntimeError, NO_GRADIENT):
        (w + k.add_total(total, zero)).backward()


# Writes


@pytest.mark.parametrize("way", ["alone", "view", "listed", "lazy"])
def test_autograd_sees_a_write(k, way):
    w, x = torch.ones(2, requires_grad=True), torch.ones(2)
    loss = (w * x).sum()
    if way in ("alone", "view"):
        k.twice(x if way == "alone" else x[:1])
    else:
        k.twice_each([x] if way == "listed" else k.echo([x]))
    assert x[0] == 2
    with raises(RuntimeError, "modified by an inplace operation"):
        loss.backward()


def test_reading_is_no_write(k):
    x = torch.ones(2)
    k.address(x)
    k.echo(k.echo([x]))
    assert x._version == 0


def test_a_leaf_is_written_only_without_grad(k):
    w = torch.nn.Parameter(torch.ones(2))
    for x in (w, w[:1], torch.ones(2)[:1].requires_grad_()):
        with raises(ValueError, "twice: args[0]: must be writable, found a leaf that requires"):
            k.twice(x)
    with torch.no_grad():
        k.twice(w)
    k.twice(w.detach())
    assert (w.tolist(), w._version) == ([4, 4], 2)


@pytest.mark.parametrize("part", [lambda y: y, lambda y: y[:1]], ids=["whole", "view"])
def test_no_gradient_passes_through_a_write(k, part):
    w = torch.ones(2, requires_grad=True)
    y = w + 1
    before = y.sum()
    k.twice(part(y))
    assert y[0].item() == 4
    before.backward()
    assert w.grad.tolist() == [1, 1]
    with raises(RuntimeError, "args[0] of a tabi function was written in place"):
        y.sum().backward()


def test_a_part_of_a_split_is_written_and_read_but_gives_no_gradient(k):
    w = torch.ones(4, requires_grad=True)
    query, key = (w + 1).chunk(2)
    k.twice(query)
    product = query @ key
    assert product.item() == 16
    with raises(RuntimeError, "args[0] of a tabi function was written in place"):
        product.backward()


def test_a_function_of_autograds_may_write(k):
    class Twice(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            k.twice(x)
            context.mark_dirty(x)
            return x

        @staticmethod
        def backward(context, gradient):
            return 2 * gradient

    w = torch.ones(2, requires_grad=True)
    Twice.apply(w + 1).sum().backward()
    assert w.grad.tolist() == [2, 2]


def test_inference_tensors_are_written_only_in_inference_mode(k):
    with torch.inference_mode():
        x = torch.ones(2)
        k.twice(x)
        k.twice_each(k.echo([x]))
    for write in lambda: k.twice(x), lambda: k.add_to(x, leaf()), lambda: k.twice_each([x]):
        with raises(ValueError, "must be writable, found an inference tensor outside inference"):
            write()
    assert k.doubled(x).tolist() == [8, 8]


@pytest.mark.parametrize("name", ["writes_any", "writes_unreflected"])
@pytest.mark.parametrize("size", [2, 2**15])
@pytest.mark.parametrize("way", ["alone", "listed", "lazy"])
def test_autograd_sees_a_write_that_no_signature_shows(k, name, size, way):
    def write(x):
        wrap(name)(x if way == "alone" else [[x]] if way == "listed" else k.echo([x]))

    x = torch.ones(size)
    loss = (leaf(size) * x).sum()
    write(x)
    with raises(RuntimeError, STALE):
        loss.backward()
    y = leaf(size) + 1
    write(y)
    with raises(RuntimeError, "writes: args[0] of a tabi function was written in place"):
        y.sum().backward()


def test_an_any_on_a_device_counts_as_written(k):
    k.keep(Tagged((CUDA, 0)))
    x = k.fetch(torch.ones(1))
    k.keep(None)
    k.where(x)
    assert x._version == 1


@pytest.mark.parametrize("way", ["whole", "view", "part", "lazy"])
def test_no_gradient_passes_into_what_is_written(k, way):
    w, sums = leaf(), torch.zeros(2, 2)
    if way == "lazy":
        sums = k.allocate(w.detach(), 2)
        k.add_to_each(sums, w)
    elif way == "whole":
        sums = [torch.zeros(2)]
        k.add_to(sums[0], w)
    else:
        for row in sums.unbind() if way == "part" else (sums[0], sums[1]):
            k.add_to(row, w)
            assert (row + 1).tolist() == [2, 2]
    with raises(RuntimeError, NO_GRADIENT):
        torch.autograd.grad((sums[0] + w).sum(), w)


def test_a_part_that_is_written_depends_on_the_other_arguments(k):
    w = leaf()
    query, key = (leaf(4) + 0).chunk(2)
    for _ in range(2):
        k.add_to(query, w)
    assert (query @ key).item() == 6
    with raises(RuntimeError, NO_GRADIENT):
        torch.autograd.grad((query + w).sum(), w)


each_split = pytest.mark.parametrize(
    "split",
    [
        lambda cache: cache.view(2, 2).unbind(),
        lambda cache: cache.chunk(2),
        torch.no_grad()(lambda cache: (cache[:2], cache[2:])),
    ],
    ids=["unbind", "chunk", "no_grad"],
)


@each_split
@pytest.mark.parametrize("lasting", [False, True])
def test_inference_writes_a_split_cache_in_grad_mode(k, split, lasting):
    w, cache = torch.nn.Parameter(torch.ones(2)), torch.zeros(4)
    keys, values = split(cache)
    gc.collect(1)  # which makes them old
    for step in range(3):
        keys, values = (keys, values) if lasting else split(cache)
        k.add_to(keys, w)
        assert (values + 1).tolist() == [step + 1] * 2
        assert k.doubled(values).tolist() == [2 * step] * 2
        k.add_to(values, w)
    for written in keys, values, cache[:2]:
        assert written.tolist() == [3, 3]
        with raises(RuntimeError, NO_GRADIENT):
            torch.autograd.grad((written + w).sum(), w)


@each_split
@pytest.mark.parametrize("recorded", [False, True])
@pytest.mark.parametrize("part", [0, 1])
def test_what_overlaps_a_written_part_gives_no_gradient(k, split, recorded, part):
    w, other, cache = leaf(), leaf(4), torch.zeros(4, requires_grad=recorded) + 1
    parts, twins = split(cache), split(cache)
    loss = (other * cache).sum()
    k.add_to(parts[part], w)
    with raises(RuntimeError, STALE):
        torch.autograd.grad(loss, other)
    for written in parts[part], twins[part]:
        with raises(RuntimeError, NO_GRADIENT):
            torch.autograd.grad((written + w).sum(), w)


def test_a_cache_depends_on_each_earlier_step(k):
    early, cache = leaf() + 1, torch.zeros(2)
    k.add_to(cache, early * 2)
    k.add_to(cache, leaf())
    with raises(RuntimeError, NO_GRADIENT):
        torch.autograd.grad((cache + early).sum(), early)


def test_a_part_that_was_saved_gets_a_new_version(k):
    w = leaf()
    query, _ = (leaf(4) + 0).chunk(2)
    loss = (w * query).sum()
    k.twice(query)
    with raises(RuntimeError, STALE):
        torch.autograd.grad(loss, w)
