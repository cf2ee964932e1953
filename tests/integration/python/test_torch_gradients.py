import sys
import types

import pytest
import tabi
import torch
from support import k, raises
from tabi._operators.dispatch import Bound
from torch.autograd import forward_ad
from torch.testing._internal.two_tensor import TwoTensor
from torch_ops import compiled_and_not, forget_compilations, ops, r

pytestmark = pytest.mark.usefixtures(forget_compilations.__name__)


def test_backward_raises_without_a_gradient():
    def written(x):
        y = x * 2
        ops.accumulate(y, torch.ones(4))
        return y

    def into(x):
        y = torch.zeros(4)
        ops.accumulate(y, x)
        return y + x

    def beside(x):
        return ops.swap_in(x, [torch.zeros(4)]) + x

    def into_a_view(x):
        y = torch.zeros(8)
        ops.swap_in(x, [y[:4], y[4:]])
        return y[4:] + x

    returned = [lambda x: ops.join(x, x), lambda x: ops.total([x]), beside]
    for step in [*returned, written, into, into_a_view]:
        y = step(r(4, requires_grad=True))
        with raises(RuntimeError, "derivative for mine::"):
            y.sum().backward()
        with pytest.raises(Exception, match="derivative for mine::"):
            compiled_and_not(step)[1](r(4, requires_grad=True)).sum().backward()


def test_a_write_is_seen_through_wrappers_and_on_meta():
    def into(x):
        y = torch.zeros_like(x)
        ops.accumulate(y, x)
        return (y + x).sum()

    def stale(x):
        saved = torch.ones_like(x)
        y = (x * saved).sum()
        ops.accumulate(saved, torch.ones_like(x))
        return y

    for step, words in (into, "derivative for mine::"), (stale, "modified by an inplace"):
        with raises(RuntimeError, words):
            torch.func.grad(step)(r(4))
        for x in TwoTensor(r(4), r(4)), r(4, device="meta"):
            with raises(RuntimeError, words):
                step(x.requires_grad_()).backward()
    with raises(RuntimeError, "accumulate: args.sum: must be on meta"):
        ops.accumulate(r(4), r(4, device="meta"))


def test_autograd_hears_of_a_write():
    with raises(RuntimeError, "leaf Variable"):
        ops.accumulate(r(4, requires_grad=True), r(4))
    for mode in torch.no_grad, torch.inference_mode, torch.enable_grad:
        saved = r(4)
        y = r(4, requires_grad=True) * saved
        with mode():
            ops.accumulate(saved, r(4))
        with raises(RuntimeError, "modified by an inplace operation"):
            y.sum().backward()


def test_a_second_export_is_the_gradient():
    for step in compiled_and_not(lambda x: ops.add(ops.scale(x, 3.0), torch.ones(4))):
        x = r(4, requires_grad=True)
        step(x).sum().backward()
        assert x.grad.tolist() == [3] * 4
    with raises(RuntimeError, "add_gradient gives no grad_b"):
        ops.add(r(4), r(4, requires_grad=True)).sum().backward()


def test_a_gradient_gets_defaults_and_the_layout_that_it_wants():
    x, columns = r(4, requires_grad=True), r(2, 3).T.requires_grad_()
    (ops.clip(x) + ops.convert_to(x)).sum().backward()
    assert x.grad.tolist() == [2] * 4
    given = r(3, 2)
    torch.ops.strict.copy_columns(columns).backward(given)
    assert torch.equal(columns.grad, given)


@pytest.mark.parametrize("is_on", [False, True])
def test_a_gradient_runs_no_python_unless_it_is_recorded(is_on):
    x, frames = r(4, requires_grad=not is_on), []
    call = ops.scale.default._op
    with torch.set_grad_enabled(is_on):
        sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame))
        y = call(x)
        sys.setprofile(None)
        with forward_ad.dual_level(), raises(NotImplementedError, "forward AD with mine::scale"):
            call(forward_ad.make_dual(x, r(4)))
    assert (frames, y.requires_grad, y.tolist()) == ([], False, (2 * x).tolist())


@pytest.mark.filterwarnings("ignore:Warning only once")
def test_a_later_gradient_replaces_the_first():
    some = types.SimpleNamespace(scale=k.scale, scale_gradient=k.scale_gradient)
    again = tabi.torch.register(some, "again", gradients={"scale": "scale_gradient"})
    torch.library.register_autograd("again::scale", lambda ctx, dy: 7 * dy)
    x = r(2, requires_grad=True)
    again.scale(x).sum().backward()
    assert x.grad.tolist() == [7, 7]


def test_forward_mode_raises():
    for op in ops.scale, lambda x: ops.join(x, x):
        with raises(NotImplementedError, "forward AD with mine::"):
            torch.func.jvp(op, (r(4),), (r(4),))


@pytest.mark.filterwarnings("ignore:Warning only once")
def test_python_stands_in_for_libtorchs_fallback(monkeypatch):
    ask = tabi._core.ask_torch
    lacking = lambda x: b"[null,false]" if b"has autograd" in x else ask(x)  # noqa: E731
    monkeypatch.setattr(tabi._core, "ask_torch", lacking)
    monkeypatch.setattr(Bound, "has_kernel", lambda *args: False)
    some = types.SimpleNamespace(join=k.join, add_to=k.accumulate, f=k.scale, df=k.scale_gradient)
    other = tabi.torch.register(some, "in_python", gradients={"f": "df"})
    x = r(2, requires_grad=True)
    other.f(x).sum().backward()
    assert x.grad.tolist() == [2, 2]
    y = r(2)
    other.add_to(y, r(2, requires_grad=True))
    with raises(RuntimeError, "derivative for in_python::add_to"):
        y.sum().backward()
    with raises(RuntimeError, "derivative for in_python::join"):
        other.join(r(2, requires_grad=True), r(2)).sum().backward()
