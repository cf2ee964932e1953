"""An eager call gives no wrong tangent and no wrong trace."""

import pytest
import torch
from extension import raises, wrap
from gradients import NO_GRADIENT, each_route, leaf
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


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
