"""Threads, scratch and overloads, in each host."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tabi
import torch
from support import raises

k = tabi.load(os.environ["RESOURCES"])
ops = tabi.torch.register(k, "resources")
rows = np.arange(35, dtype="f").reshape(7, 5)


def in_torch(name, x):
    return getattr(ops, name)(torch.from_numpy(x)).numpy()


def in_compiled_torch(name, x):
    op = getattr(ops, name)
    compiled = torch.compile(lambda t: op(t), backend="aot_eager", fullgraph=True, dynamic=True)
    return compiled(torch.from_numpy(x)).numpy()


def in_jax(name, x):
    with jax.enable_x64(True):
        return np.asarray(jax.jit(tabi.jax.function(getattr(k, name)))(x))


def in_onnxruntime(name, x):
    from test_onnxruntime import new_options, session

    options = new_options(os.environ["RESOURCES"])
    options.intra_op_num_threads = 2
    word = {"float32": "float", "float64": "double", "float16": "float16"}[x.dtype.name]
    made = session(f"{word}[{','.join('?' * x.ndim)}] x", "y", f"y = @{name}(x)", options)
    return made.run(None, {"x": np.ascontiguousarray(x)})[0]


def eagerly(name, x):
    return np.asarray(getattr(k, name)(x))


HOSTS = [in_torch, in_compiled_torch, in_jax, in_onnxruntime]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
@pytest.mark.parametrize("call", HOSTS)
def test_pieces_run_at_once_on_the_hosts_threads(call):
    torch.set_num_threads(2)
    count, met, kept_subnormals = call("meet", rows[0]).tolist()
    assert (count >= 2, met, kept_subnormals) == (True, 2, 2)


def test_the_count_of_threads_is_pytorchs():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    assert in_torch("meet", rows[0]).tolist() == eagerly("meet", rows[0]).tolist() == [1, 1, 1]
    torch.set_num_threads(before)


@pytest.mark.parametrize("call", [*HOSTS, eagerly])
def test_each_part_has_its_own_scratch(call):
    for x in (rows, rows[:0], rows[:, :0], np.arange(64 * 999, dtype="f").reshape(64, 999)):
        np.testing.assert_array_equal(call("reverse_rows", x), x[:, ::-1])


@pytest.mark.parametrize("call", [*HOSTS, eagerly])
def test_what_one_piece_throws_is_the_calls_error(call):
    with raises(Exception, "a row starts below zero"):
        call("reverse_rows", 29 - rows)


@pytest.mark.parametrize("call", [*HOSTS, eagerly])
def test_the_first_overload_that_fits_runs(call):
    x = np.zeros(8, "f")
    assert call("which", x[:2]).tolist() == [1, 1]
    assert call("which", x[:3]).tolist() == [2, 2, 2]
    assert call("which", x[::4]).tolist() == [1, 1]
    assert call("which", x.astype("d")[::4]).tolist() == [3, 3]


@pytest.mark.parametrize("call", HOSTS)
def test_an_operator_casts_for_no_overload(call):
    with raises(Exception, "overload 1: args.x: element type must be f32, found f16"):
        call("which", np.zeros(2, "e"))


def test_pytorch_sees_the_scratch_as_its_own_memory():
    with torch.profiler.profile(profile_memory=True) as profile:
        ops.which(torch.zeros(3))
    assert 12000 in [event.nbytes() for event in profile.profiler.kineto_results.events()]


def test_xla_plans_the_scratch_among_its_buffers():
    f = jax.jit(tabi.jax.function(k.which))
    assert f.lower(jnp.zeros(101)).compile().memory_analysis().temp_size_in_bytes >= 404000
    assert jax.vmap(f)(jnp.zeros((2, 3))).tolist() == [[2, 2, 2]] * 2


def test_an_export_for_any_size_allocates_its_scratch():
    like = jax.ShapeDtypeStruct(jax.export.symbolic_shape("m, n"), "f")
    f = jax.jit(tabi.jax.function(k.reverse_rows))
    allowed = [jax.export.DisabledSafetyCheck.custom_call(f"tabi.{k.__name__}.reverse_rows")]
    exported = jax.export.export(f, disabled_checks=allowed)(like)
    np.testing.assert_array_equal(exported.call(rows), rows[:, ::-1])
