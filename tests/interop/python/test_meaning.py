"""Objects that are not what their pointer says."""

import shutil
import types
import warnings

import extension
import numpy as np
import pytest
import torch
from extension import PATH, each_framework, load, raises, wrap
from torch._subclasses.fake_tensor import FakeTensorMode


@pytest.fixture(scope="module", params=["libtorch", "methods"])
def k(request, tmp_path_factory):
    """The extension, and a copy that cannot find libtorch's functions."""
    if request.param == "libtorch":
        return extension.k
    module = load("kernels", shutil.copy(PATH, tmp_path_factory.mktemp("methods")))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch._C, "__file__", "nowhere")
        module.address(torch.ones(1))
    return module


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


def test_inference_tensors_are_written(k):
    with torch.inference_mode():
        x = torch.ones(2)
        k.twice(x)
    k.twice(x)
    assert x.tolist() == [4, 4]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_a_trace_is_warned(k):
    def model(x):
        k.twice(x)
        return x + 1

    with pytest.warns(torch.jit.TracerWarning, match="cannot record a call of a tabi") as seen:
        torch.jit.trace(model, torch.ones(2), check_trace=False)
    assert seen.pop(torch.jit.TracerWarning).filename == __file__
    with warnings.catch_warnings():
        warnings.simplefilter("error", torch.jit.TracerWarning)
        assert model(torch.ones(1)) == 3
        with raises(RuntimeError, "twice: args[0]: must not be traced"):
            torch.jit.trace(model, torch.ones(2), check_trace=False)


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
