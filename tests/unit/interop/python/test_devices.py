"""The device, stream and allocator of a call. No test here needs a GPU."""

import numpy as np
import pytest
import torch
from extension import k, raises, wrap
from producers import CPU, CUDA, PINNED, Tagged, framework

GPU0, GPU1 = (CUDA, 0), (CUDA, 1)


def test_the_host_has_no_stream():
    kind = framework()
    assert k.where([kind(), kind((PINNED, 0))]) == (CPU, 0, 0, True)
    assert "current_stream" not in kind.log
    assert k.where(np.ones(2)) == k.where(None) == (CPU, 0, 0, False)


@pytest.mark.parametrize(
    "bury",
    [
        lambda x: x,
        lambda x: [1, np.ones(2), (torch.ones(2), {"a": [x, x]})],
        lambda x: k.echo({"a": [[x]]}),
        lambda x: {"a": [torch.ones(2), k.echo([x])]},
    ],
    ids=["alone", "nested", "passed back", "both"],
)
def test_the_first_tensor_off_the_host_decides(bury):
    kind = framework()
    given = bury(kind(GPU1))
    kind.log.clear()
    assert k.where(given) == (CUDA, 1, 1001, True)
    assert kind.log.count("current_stream") == 1


def test_typed_slots_and_keywords():
    kind = framework()
    assert k.where_typed([kind(), kind(GPU0)]) == (CUDA, 0, 1000, True)
    assert k.where_typed([], last=kind(GPU1)) == (CUDA, 1, 1001, True)
    with raises(ValueError, "address: args[0]: must be in host memory, found cuda:0"):
        k.address(kind(GPU0))


def test_a_container_is_looked_at_on_each_call():
    kind = framework()
    state = k.echo([kind()])
    assert k.where(state)[:3] == (CPU, 0, 0)
    state.append([kind(GPU1)])
    assert k.where(state)[:3] == (CUDA, 1, 1001)


def test_a_container_takes_the_framework_of_what_is_put_in_it():
    kind, state = framework(), k.echo({})
    state["key"] = kind(GPU1)
    assert (k.where(state), type(state["key"])) == ((CUDA, 1, 1001, True), kind)
    assert k.echo(state) is state


def test_two_gpus_are_refused():
    kind = framework()
    a, b = kind(GPU0), kind(GPU1)
    with raises(ValueError, "args.last: device must be cuda:0 as in args[0][1], found cuda:1; exp"):
        k.where_typed([kind(), a], last=b)
    words = 'args[0][1][0]: device must be cuda:0 as in args[0][0]["a"], found cuda:1'
    for given in ([{"a": a}, [b]], [k.echo({"a": a}), k.echo([b])]):
        with raises(ValueError, words):
            k.where(given)


def test_the_callers_framework_allocates():
    kind = framework()
    (y,) = k.allocate([torch.ones(1), kind(GPU1)], 5)
    assert (type(y), y.device, y.shape[0], y.data) == (kind, GPU1, 5, kind.allocated.data)
    with raises(RuntimeError, "allocate: the allocator failed: MemoryError: the pool is full"):
        k.allocate(kind(GPU1), 101)
    with raises(RuntimeError, "needs an allocator in the Context"):
        k.allocate(Tagged(GPU0), 1)


def test_torch_allocates():
    (y,) = k.allocate(torch.ones(1), 5)
    assert (type(y), y.shape) == (torch.Tensor, (5,))
    with pytest.raises(RuntimeError, match=r"the allocator failed: .*DefaultCPUAllocator"):
        k.allocate(torch.ones(1), 2**55)


def test_torch_tensors_with_a_gpu_tag():
    def tagged(device):
        k.keep(Tagged(device))
        return k.fetch(torch.ones(1))

    x = tagged(GPU1)
    assert (type(x), str(x.device)) == (torch.Tensor, "cuda:1")
    assert k.where({"a": [x]})[:2] == GPU1
    with raises(ValueError, "device must be cuda:1 as in args[0][0], found cuda:0"):
        k.where_typed([x, tagged(GPU0)])
    k.keep(None)


def test_a_tensor_that_requires_grad_is_made_ready_on_the_calls_stream(monkeypatch):
    k.keep(Tagged(GPU1))
    weight, asked = k.fetch(torch.ones(1)).requires_grad_(), []
    k.keep(None)

    def export(self, *, stream, max_version):
        asked.append((self.requires_grad, self.data_ptr(), stream))
        return object()

    # PyTorch's own refuses one that requires grad, and then needs a GPU.
    monkeypatch.setattr(torch.Tensor, "__dlpack__", export)
    assert wrap("pinned")(weight)[:3] == (CUDA, 1, 77)
    assert asked == [(False, weight.data_ptr(), 77)]


def test_other_producers_are_told_the_stream():
    plain = Tagged(GPU0)
    assert (k.where(plain), plain.streams) == ((CUDA, 0, 0, False), [None])

    own, alike, other = framework(1000)(GPU0), framework(1000)(GPU0), framework(2000)(GPU0)
    assert k.where([plain, own, alike, other]) == (CUDA, 0, 1000, True)
    assert (plain.streams[-1], own.streams, alike.streams, other.streams) == (1000, [], [], [1000])
    assert (k.where_typed([own, other])[2], other.streams) == (1000, [1000, 1000])
    type(other).__dlpack__ = None
    with raises(ValueError, "args[0][1]: must be made ready on the call's stream, but raised"):
        k.where([own, other])


def test_a_framework_that_gives_no_stream():
    kind = framework()
    kind.failing.add("current_stream")
    with raises(RuntimeError, "where: the framework gave no current stream for cuda:0"):
        k.where(kind(GPU0))
    with raises(RuntimeError, "where_typed: the framework gave no current stream for cuda:1"):
        k.where_typed([kind(GPU1)])


def test_a_context_from_cpp_comes_first():
    kind, pinned = framework(), wrap("pinned")
    x = kind(GPU1)
    assert (pinned(x), x.streams) == ((CUDA, 1, 77, True), [77])
    with raises(ValueError, "device must be cuda:1 as in the Context, found cuda:0"):
        pinned(kind(GPU0))
