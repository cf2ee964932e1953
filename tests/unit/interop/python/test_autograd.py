"""PyTorch cannot see an eager call, and still gives no wrong gradient and no wrong trace."""

import gc
import weakref

import extension
import numpy as np
import pytest
import torch
from extension import raises, wrap
from producers import CUDA, Tagged
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

NO_GRADIENT = "and that has no gradient; give it one with tabi.torch.register"
STALE = "modified by an inplace operation"


def leaf(size=2):
    return torch.ones(size, requires_grad=True)


def stored(k, x):
    """A cache that has had `x` put in it, by way of a wrapper that is gone."""
    outer = k.echo([[]])
    outer[0].append((x, x))
    return outer[0]


# Each doubles a vector.
each_route = pytest.mark.parametrize(
    "route",
    [
        lambda k, x: k.doubled(x),
        lambda k, x: k.doubled(x.double()),
        lambda k, x: k.doubled(list(x)),
        lambda k, x: k.as_f32([2 * x, x])[0],
        lambda k, x: k.score(torch.ones(2, 4) / 2, torch.ones(4), scale=x[0]),
        lambda k, x: k.doubled_cache([(x, x)])[0][1],
        lambda k, x: k.doubled_cache(stored(k, x))[0][1],
        lambda k, x: k.echo_cache(k.doubled_cache(k.echo_cache([(x, x)])))[0][0],
        lambda k, x: k.doubled_cache(k.doubled_cache([(x / 2, x)]))[0][0],
        lambda k, x: k.tail(torch.cat([x[:1], 2 * x]), -1, False),
    ],
    ids=["alone", "cast", "numbers", "rows", "scalar", "nested", "stored", "on", "chain", "flip"],
)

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


# Shared memory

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


# Forward mode and tracers


@each_route
def test_a_dual_tensor_is_refused(k, route):
    x = torch.ones(2)
    with forward_ad.dual_level():
        for mode in torch.enable_grad, torch.no_grad:
            with mode(), raises(RuntimeError, ": must have no forward-mode tangent"):
                route(k, forward_ad.make_dual(x, x))
        assert torch.clone(route(k, x)).tolist() == [2, 2]


def test_a_function_of_autograds_gives_both_derivatives(k):
    class Doubled(torch.autograd.Function):
        forward = backward = jvp = staticmethod(lambda context, x: k.doubled(x))

    x = leaf()
    (x + Doubled.apply(x)).sum().backward()
    with forward_ad.dual_level():
        y = Doubled.apply(forward_ad.make_dual(x, torch.ones(2)))
        assert (x.grad.tolist(), forward_ad.unpack_dual(y).tangent.tolist()) == ([3, 3], [2, 2])


def test_transforms_are_refused(k):
    x = torch.ones(2)
    for run in (
        lambda: torch.func.grad(lambda x: (x + k.doubled(x)).sum())(x),
        lambda: torch.func.jvp(k.doubled, (x,), (x,)),
        lambda: torch.func.functionalize(lambda x: k.doubled(x))(x),
    ):
        with pytest.raises((TypeError, ValueError), match=r"doubled: args\[0\]: "):
            run()


def test_a_call_on_constants_works_in_a_transform(k):
    constant = torch.ones(2)

    def step(x):
        return (x * k.allocate(constant, 2)[0].numel() * k.doubled(constant)).sum()

    assert torch.func.grad(step)(constant).tolist() == [4, 4]
    assert torch.func.functionalize(step)(constant) == 8


def under_fake_mode(function, x):
    with FakeTensorMode(allow_non_fake_inputs=True):
        function(x)


@pytest.mark.parametrize(
    "trace",
    [
        lambda f, x: make_fx(f)(x),
        lambda f, x: make_fx(f, pre_dispatch=True)(x),
        lambda f, x: make_fx(f, tracing_mode="symbolic")(x),
        lambda f, x: torch.jit.trace(f, x, check_trace=False),
        under_fake_mode,
    ],
    ids=["make_fx", "pre_dispatch", "symbolic", "jit", "fake"],
)
def test_a_trace_is_refused(k, trace):
    cache = k.doubled_cache([(torch.ones(2),) * 2])
    for function in (
        lambda x: k.doubled(x) + 1,
        lambda x: (k.twice(x), x)[1],
        lambda x: wrap("unreflected")([x])[0],
        lambda x: x + k.doubled_cache(cache)[0][0],
    ):
        with pytest.raises(RuntimeError, match=r"must not be traced.*tabi\.torch\.register"):
            trace(function, torch.ones(2))
    assert k.doubled(torch.ones(1)) == 2


def test_an_operator_around_a_call_is_traced(k):
    @torch.library.custom_op("eager_test::doubled", mutates_args=())
    def doubled(x: torch.Tensor) -> torch.Tensor:
        return k.doubled(x)

    for pre_dispatch in False, True:
        graph = make_fx(lambda x: doubled(x) + 1, pre_dispatch=pre_dispatch)(torch.ones(1))
        assert graph(torch.full((1,), 5.0)) == 11


def test_a_mode_that_makes_no_graph_is_allowed(k):
    with FlopCounterMode(display=False), torch.device("cpu"):
        assert k.doubled(k.echo(leaf())).tolist() == [2, 2]


def test_torch_compile_makes_the_call_between_its_graphs(k):
    graphs = []
    torch.compiler.reset()
    compiled = torch.compile(
        lambda x: x + k.doubled(k.echo(x * 1)),
        backend=lambda graph, _: graphs.append(graph) or graph,
    )
    for value in 1.0, 5.0:
        y = compiled(torch.full((2,), value, requires_grad=True))
        assert y.tolist() == [3 * value] * 2
    assert len(graphs) == 2
    with raises(RuntimeError, NO_GRADIENT):
        y.sum().backward()
