"""Holds the hosts' symbolic shapes and conditions to those of the eager call."""

import itertools
import os
import random

import jax
import numpy as np
import pytest
import tabi
import torch
from jax._src.core import InconclusiveDimensionOperation
from support import described, raises, vector
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import (
    DimDynamic,
    ShapeEnv,
    StatelessSymbolicContext,
)

SEED, COUNT = int(os.getenv("TABI_SEED", "1")), int(os.getenv("TABI_SIGNATURES", "40"))
SIZES = list(itertools.product(range(2, 8), repeat=2))  # PyTorch makes no symbol of 0 or 1
ARITHMETIC = [
    "sum",
    "difference",
    "product",
    "quotient",
    "mod",
    "floor_div",
    "ceil_div",
    "min",
    "max",
]


def dim(dice, depth, names):
    """Differences are common, so operands are often negative or zero."""
    if depth == 0:
        return dice.choice([*names, *names, dice.randrange(9)])
    tag = dice.choice([*ARITHMETIC, *["difference"] * 3])
    return [tag, *(dim(dice, dice.randrange(depth), names) for _ in range(2))]


def condition(dice, depth, names):
    if depth == 0:
        tag = dice.choice(["==", "!=", "<", "<=", ">", ">=", "one_of"])
        others = [0, 1, 4] if tag == "one_of" else [dim(dice, dice.randrange(2), names)]
        return [tag, dim(dice, 2, names), *others]
    tag = dice.choice(["not", "and", "or", "or", "iff", "xor"])
    return [tag, *(condition(dice, depth - 1, names) for _ in range(1 if tag == "not" else 2))]


def signature(first, where, result):
    return [vector(first), vector("m"), *[["where", where]] * bool(where)], [vector(result)]


def random_signature(dice):
    """The first input's dim may have to be solved for n."""
    known = dim(dice, dice.randrange(2), ["m"])
    solved = [dice.choice(ARITHMETIC[:4]), *dice.sample(["n", known], 2)]
    return signature(
        dice.choice(["n", "n", solved]),
        dice.choice([None, condition(dice, dice.randrange(3), "nm")]),
        ["sum", dim(dice, 3, "nm"), dice.choice([1, 20])],
    )


N_LESS_M = ["difference", "n", "m"]
SIGNATURES = [
    signature("n", None, ["sum", ["ceil_div", "n", ["difference", "m", 8]], 20]),
    signature("n", ["or", ["!=", ["mod", "n", 2], 0], ["==", ["quotient", "n", 2], "m"]], "n"),
    signature("n", ["or", ["==", "n", "m"], ["==", ["mod", "n", N_LESS_M], 0]], "n"),
    signature(["sum", ["product", ["difference", "m", 4], "n"], "m"], [">", "n", 0], "m"),
    signature(["quotient", "n", ["floor_div", "m", 4]], None, "m"),
    *map(random_signature, [random.Random(SEED)] * COUNT),
]
module = described(**{f"f{i}": each for i, each in enumerate(SIGNATURES)})
ops = tabi.torch.register(module, "shapes")
# Some are no signatures, such as those with a sum of numbers alone.
each_signature = pytest.mark.parametrize("index", sorted(int(name[1:]) for name in module.__all__))


def eagerly(index):
    """The result's size for each pair of sizes, or None if they are refused."""

    def size(sizes):
        try:
            return getattr(module, f"f{index}")(*(np.empty(n, "f") for n in sizes)).size
        except ValueError:
            return None

    return {sizes: size(sizes) for sizes in SIZES}


def traced(index, sizes):
    """Gives a function from other sizes to the result's, which is None where a guard fails."""
    guards = ShapeEnv()
    mode = FakeTensorMode(shape_env=guards)
    dynamic = StatelessSymbolicContext(dynamic_sizes=[DimDynamic.DYNAMIC])
    inputs = [mode.from_tensor(torch.empty(n), symbolic_context=dynamic) for n in sizes]
    symbols = [x.shape[0].node.expr for x in inputs]
    with mode:
        size = getattr(ops, f"f{index}")(*inputs).shape[0]
    result = size.node.expr if isinstance(size, torch.SymInt) else size

    def at(others):
        values = dict(zip(symbols, others, strict=True))
        if all(each.expr.subs(values) for each in guards.guards):
            return result if isinstance(result, int) else int(result.subs(values))
        return None

    return at


@each_signature
def test_a_trace_in_pytorch_agrees_wherever_its_guards_hold(index):
    wanted = eagerly(index)
    dice = random.Random(index)
    accepted = [sizes for sizes in SIZES if wanted[sizes] is not None]
    refused = [sizes for sizes in SIZES if wanted[sizes] is None]
    for sizes in dice.sample(refused, min(1, len(refused))):
        with raises(RuntimeError, f"f{index}: "):
            traced(index, sizes)
    for sizes in dice.sample(accepted, min(2, len(accepted))):
        at = traced(index, sizes)
        assert at(sizes) == wanted[sizes], (SIGNATURES[index], sizes)
        for others in dice.sample(SIZES, 12):
            assert at(others) in (None, wanted[others]), (SIGNATURES[index], sizes, others)


def test_one_trace_serves_both_sides_of_a_condition():
    for index, sizes in (0, (6, 5)), (1, (5, 6)), (2, (5, 5)):
        at = traced(index, sizes)
        assert {others: at(others) for others in SIZES} == eagerly(index)


@each_signature
def test_a_symbolic_shape_in_jax_is_right_wherever_the_call_is_accepted(index):
    accepted = {sizes: size for sizes, size in eagerly(index).items() if size is not None}
    function = tabi.jax.function(getattr(module, f"f{index}"))
    inputs = [jax.ShapeDtypeStruct([each], "f") for each in jax.export.symbolic_shape("a, b")]
    try:
        (size,) = jax.eval_shape(function, *inputs).shape
    except InconclusiveDimensionOperation:  # JAX's own refusal of a divisor
        return
    except ValueError:
        assert not accepted, SIGNATURES[index]
        return
    functions = {"floordiv": lambda a, b: a // b, "mod": lambda a, b: a % b}
    for (a, b), wanted in accepted.items():
        found = eval(str(size).replace("^", "**"), functions | {"a": a, "b": b})
        assert found == wanted, (SIGNATURES[index], a, b)


def test_a_negative_extent_is_refused_beside_symbols():
    extent = described(f=([vector(), vector("m"), ["extent", N_LESS_M]], [vector()]))
    batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch"), "f")
    with raises(ValueError, "f: args[2] >= 0 fails"):
        jax.eval_shape(lambda x: tabi.jax.function(extent.f)(x, x, -2), batch)
