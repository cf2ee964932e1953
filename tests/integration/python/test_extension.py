"""The package takes the functions of a TABI_PYTHON_MODULE too."""

import importlib.machinery
import importlib.util
import os
import types

import jax.numpy as jnp
import numpy as np
import tabi
import torch
from support import raises


def load(name):
    loader = importlib.machinery.ExtensionFileLoader(name, os.environ["EXTENSION"])
    module = importlib.util.module_from_spec(importlib.util.spec_from_loader(name, loader))
    loader.exec_module(module)
    return module


kernels = load("kernels")
wrap = load("by_hand").wrap


def test_its_functions_become_operators():
    ops = tabi.torch.register(types.SimpleNamespace(score=kernels.score), "extension")
    assert ops.score(torch.ones(2, 4), torch.ones(4), 0.5).tolist() == [2, 2]
    score = tabi.jax.function(kernels.score)
    assert score(np.ones((2, 4), "f"), np.ones(4, "f"), 0.5).tolist() == [2, 2]


def test_it_gives_jax_a_tensor_of_its_own():
    assert isinstance(kernels.score(jnp.ones((2, 4)), jnp.ones(4), 0.5), tabi.Tensor)


def test_a_function_that_tabi_checks_for():
    ops = tabi.torch.register(types.SimpleNamespace(engine=wrap("engine")), "unchecked")
    with raises(RuntimeError, "engine: args[0]: rank must be 1, found 2"):
        ops.engine(torch.ones(2, 2))


def test_what_an_operator_would_lose_is_refused():
    for name in "into", "pinned":
        with raises(NotImplementedError, f"{name}: must be a plain function"):
            tabi.jax.function(wrap(name))
    with raises(NotImplementedError, "unreflected: JAX needs a signature"):
        tabi.jax.function(wrap("unreflected"))
