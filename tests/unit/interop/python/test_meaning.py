"""Objects that are not what their pointer says."""

import types

import extension
import numpy as np
import pytest
import torch
from extension import each_framework, raises, wrap
from torch._subclasses.fake_tensor import FakeTensorMode


def test_methods_are_called_only_without_libtorch(k, monkeypatch):
    asked = []
    monkeypatch.setattr(torch.Tensor, "is_neg", lambda self: bool(asked.append(self)))
    k.twice(torch.ones(2))
    k.echo(torch.ones(2))
    assert len(asked) == (0 if k is extension.k else 2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64, torch.complex64])
def test_a_pending_negation_is_refused(k, dtype):
    x = torch._neg_view(torch.ones(4, dtype=dtype))
    for call in (k.address, k.twice, k.echo, lambda x: k.as_f32([x]), lambda x: k.gap(b=x[0])):
        with raises(ValueError, "call resolve_neg() on it"):
            call(x)
    assert k.as_f32(x.resolve_neg()).tolist() == [-1] * 4
    with raises(ValueError, "call resolve_conj() on it"):
        k.address(torch.tensor([1j]).conj())


class Hollow(torch.Tensor):
    @classmethod
    def __torch_dispatch__(cls, *args):
        raise NotImplementedError


def fake():
    with FakeTensorMode():
        return torch.ones(3, 65536)[1]


def freed():
    part = torch.ones(3, 65536)[2]
    part.untyped_storage().resize_(0)
    return part


@pytest.mark.filterwarnings("ignore:Accessing the data pointer")
@pytest.mark.parametrize(
    "make",
    [
        fake,
        freed,
        lambda: torch.Tensor._make_wrapper_subclass(Hollow, (4,), (1,), storage_offset=2**45),
        lambda: torch._efficientzerotensor((3, 65536))[1],
        lambda: torch._to_functional_tensor(torch.ones(3, 65536)[1]),
    ],
    ids=["fake", "freed", "wrapper", "zero", "functional"],
)
def test_a_tensor_with_no_storage_is_refused(k, make):
    for call in (k.address, k.twice, k.echo):
        with pytest.raises(ValueError, match=r"must have storage|data must not be null"):
            call(make())


def test_a_tensor_under_vmap_is_refused(k):
    with pytest.raises(TypeError, match=r"args\[0\]: .* storage"):
        torch.vmap(k.address)(torch.ones(3, 65536))


def test_masked_elements_are_refused():
    k, masked = extension.k, np.ma.masked_equal(np.float32([1, -999, 3]), -999)

    class Series:
        def __array__(self):
            return masked

    arrays = [masked, masked.astype(">f4"), masked.astype(object), [masked], Series(), [Series()]]
    for x in [*arrays, list(masked), np.ma.masked]:
        for call in (k.as_f32, k.echo):
            with raises(ValueError, "must have no masked elements"):
                call(x)
    for call in (
        k.twice,
        lambda x: k.swap(x[:2]),
        lambda x: k.as_f32(types.SimpleNamespace(__array__=lambda **_: x)),
    ):
        with raises(ValueError, "must have no masked elements"):
            call(masked)
    assert k.address(masked[:1]) == masked.ctypes.data
    assert k.as_f32([masked[::2]]).tolist() == [[1, 3]]


@each_framework
@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("at", [0, 40, 98])
def test_any_byte_but_0_is_true(xp, step, at):
    k, raw = extension.k, xp.zeros(100, dtype=xp.uint8)
    raw[at], raw[2] = 254, 1
    flags = raw.view(xp.bool)[::step]
    assert k.count_true(flags) == k.count_true(memoryview(np.asarray(flags))) == 2
    assert k.as_i64(flags).sum() == k.as_i64(flags[:, None][:: -1 if xp is np else 1]).sum() == 2
    assert np.asarray(k.echo(flags)).view("B").max() == 1
    with raises(ValueError, "args[0]: bools must be the bytes 0 and 1"):
        wrap("strict_count")(flags)
    assert raw[at] == 254
    assert (k.count_writable(flags), raw[at]) == (2, 1)
    assert extension.pointer(k.echo(flags)) == extension.pointer(flags)
