"""What the tests of autograd share."""

import pytest
import torch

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
