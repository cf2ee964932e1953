"""The operators that the tests of PyTorch share."""

import warnings

import pytest
import tabi
import torch
from support import k, strict

GRADIENTS = {x: f"{x}_gradient" for x in ("add", "clip", "convert_to", "copy_columns", "scale")}
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    ops = tabi.torch.register(k, "mine", gradients=GRADIENTS)
    refusals = [str(each.message) for each in caught]
    tabi.torch.register(strict, "strict", gradients=GRADIENTS)


def r(*shape, **options):
    return torch.randn(shape, **options)


def calls():
    return [
        (ops.scale, r(2, 3, 4, requires_grad=True)),
        (ops.scale, r(5), 0.5),
        (ops.add, r(4).half(), r(4).half()),
        (ops.shift, r(4), None, r(4), 1.5),
        (ops.total, [r(3), r(3)]),
        (ops.accumulate, r(4), r(4)),
        (ops.swap_in, r(3), [r(3), r(3)]),
        (ops.append, [r(2), r(2)], [r(2), r(2)], 1.0),
        (ops.pool, r(6, 8), r(2)),
        (ops.head, r(5), 3),
        (ops.join, r(2), r(3)),
        (ops.options, r(2), 8),
        (ops.convert_to, r(3)),
        (ops.convert_to, r(3), torch.float32),
        (ops.copy_columns, r(3, 4)),
        (ops.pad_rows, r(3, 5)),
        (ops.count_true, r(5) > 0),
        (ops.twice, r(3), True),
        (ops.positive, r(9)),
    ]


each_call = pytest.mark.parametrize("call", calls(), ids=lambda call: call[0].__name__)


@pytest.fixture(autouse=True)
def forget_compilations():
    torch._dynamo.reset()


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def compiled_and_not(function):
    return function, torch.compile(function, fullgraph=True, backend="aot_eager")
