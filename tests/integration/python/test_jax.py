import array
import ctypes
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tabi
from support import ELEMENT_TYPES, INEXPRESSIBLE, described, k, raises, strict, vector

jax.config.update("jax_num_cpu_devices", 2)


class Functions:
    def __getattr__(self, name):
        return tabi.jax.function(getattr(k, name))


f = Functions()
x = jnp.arange(4.0)


def lists(tree):
    return jax.tree.map(lambda each: each.tolist(), tree)


def jitted(function, *args, **kwargs):
    """The arguments are static, but for arrays."""
    leaves, structure = jax.tree.flatten((args, kwargs))

    def step(arrays):
        merged = [leaf if a is None else a for a, leaf in zip(arrays, leaves, strict=True)]
        args, kwargs = jax.tree.unflatten(structure, merged)
        return function(*args, **kwargs)

    return lists(jax.jit(step)([a if isinstance(a, jax.Array) else None for a in leaves]))


def test_it_is_one_custom_call_with_the_kernels_parameters():
    text = jax.jit(f.scale).lower(x).as_text()
    assert text.count("custom_call") == 1
    assert "@tabi.plugin.scale" in text
    assert "callback" not in text
    assert inspect.signature(f.scale) == inspect.signature(k.scale)
    assert f.scale.__doc__ == k.scale.__doc__


def test_values_arrive_and_return():
    assert f.scale(np.ones(2, "f"), factor=3).tolist() == [3, 3]
    assert jitted(f.shift, x, after=x, more=1) == [1, 12, 23, 34]
    assert jitted(f.total, (x, x, x)) == [0, 3, 6, 9]
    assert jitted(f.options, x, 4) == [4, 1, 2, 0.75, 0, 0, float("inf"), 9]
    given = jitted(f.options, x, 8, [3, 4], [], True, "causal", -1.5, "a\0c")
    assert given == [8, 3, 4, 0, 1, 1, -1.5, 3]
    past = [{"key": x[:1], "value": x[1:2]}, {"value": x[3:], "key": x[2:3]}]
    present = [{"key": [0, 7], "value": [1, -7]}, {"key": [2, 7], "value": [3, -7]}]
    assert jitted(f.append, past, 7) == present
    assert jitted(f.append, [], 7) == []
    assert jitted(f.head, x, 3) == [0, 1, 2]
    assert (f.convert_to(x).dtype, f.convert_to(x, jnp.float32).dtype) == ("float16", "float32")
    assert jitted(f.count_true, x > 0) == (3, 1.5)
    assert jitted(f.twice, x, False) == jitted(f.twice, x, True) == [0, 2, 4, 6]
    assert jitted(f.scale, jnp.zeros((0, 2))) == []
    assert jitted(getattr(f, 'odd name"'), x + 1) == 1
    assert f.does_nothing(x) is None


def test_numbers_may_be_traced():
    assert jax.jit(f.scale)(x, 0.5).tolist() == [0, 0.5, 1, 1.5]
    assert jax.jit(f.scale)(x, jnp.bfloat16(3)).tolist() == [0, 3, 6, 9]
    given = jax.jit(lambda n, b: f.options(x, n, (n, 3), [1.5, n], b, limit=n))(8, True)
    assert given.tolist() == [8, 8, 3, 9.5, 1, 0, 8, 9]
    with raises(TypeError, "head: args.count: must be static, since it is a dim"):
        jax.jit(f.head)(x, 2)


def test_layouts():
    rows = jnp.arange(15.0).reshape(3, 5)
    assert jitted(f.copy_columns, rows) == jitted(f.pad_rows, rows) == rows.tolist()
    assert jax.vmap(f.copy_columns)(jnp.stack([rows, -rows]))[1].tolist() == (-rows).tolist()


def test_a_writable_argument_is_an_aliased_result():
    before = jnp.ones(4)
    assert f.accumulate(before, x).tolist() == [1, 2, 3, 4]
    assert before.tolist() == [1] * 4
    assert jitted(f.accumulate, x, x) == [0, 2, 4, 6]
    assert jitted(f.swap_in, x[:1], [x[1:2], x[2:3]]) == ([3], [[0], [0]])


def test_nothing_is_copied():
    written = jnp.ones(4) + 1
    places = [written.unsafe_buffer_pointer(), x.unsafe_buffer_pointer()]
    low, after = jax.jit(f.addresses, donate_argnums=0)(written, x)
    assert low.tolist() == [each % 2**32 for each in [*places, low.unsafe_buffer_pointer()]]
    assert after.unsafe_buffer_pointer() == places[0]


def test_vmap_scan_and_eval_shape():
    rows = jnp.arange(8.0).reshape(2, 4)
    assert jax.vmap(f.add, (0, None))(rows, x).tolist() == (rows + x).tolist()
    assert jax.vmap(f.scale)(rows, x[1:3]).tolist() == (rows * x[1:3, None]).tolist()
    at_once = tabi.jax.function(k.scale, vmap_method="broadcast_all")
    assert jax.vmap(at_once)(rows).tolist() == (2 * rows).tolist()
    total, each = jax.lax.scan(lambda c, row: (f.accumulate(c, row), f.scale(row)), x, rows)
    assert lists((total, each)) == ([4, 7, 10, 13], (2 * rows).tolist())
    shapes = jax.eval_shape(f.pool, jax.ShapeDtypeStruct((6, 8), "f"), x[:2])
    assert [(y.shape, y.dtype) for y in shapes] == [((2, 8), "f"), ((6,), "f"), ((3,), "i")]


def test_export_keeps_a_symbolic_batch():
    (batch,) = jax.export.symbolic_shape("batch")
    checks = [
        jax.export.DisabledSafetyCheck.custom_call(f"tabi.plugin.{x}") for x in ("join", "head")
    ]
    step = jax.jit(lambda a: f.head(f.join(a, x), a.shape[0] + 1))
    exported = jax.export.export(step, disabled_checks=checks)(jax.ShapeDtypeStruct((batch,), "f"))
    assert str(exported.out_avals[0].shape) == "(batch + 1,)"
    assert exported.call(x[2:]).tolist() == [2, 3, 0]


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda x: f.add(x, x[1:]), ValueError, "add: args.b: axis 0 (n) must be 4 as in args.a"),
        (lambda x: f.pool(x.reshape(2, 2), x[:1]), ValueError, "pool: n % 4 == 0 fails: n = 2"),
        (lambda x: f.options(x, 5), ValueError, "options: args.bits: must be"),
        (lambda x: f.options(x, x[0]), TypeError, "options: args.bits: must be an integer"),
        (lambda x: f.options(x, 4, mask="up"), ValueError, "options: args.mask: must be"),
        (lambda x: f.options(x, 4, 1), TypeError, "options: args.stride: must be a list, got int"),
        (lambda x: f.options(x, 4, [1]), TypeError, "options: args.stride: must have 2 items"),
        (lambda x: f.scale(x, "2"), TypeError, "scale: args.factor: must be a float"),
        (lambda x: f.scale(x, object()), TypeError, "scale: args.factor: must be a float"),
        (lambda x: f.scale(x, x), TypeError, "args.factor: must be a number, got float32[4]"),
        (lambda x: f.scale("x"), TypeError, "scale: args.x: must be an array, got str"),
        (lambda x: f.scale(None), TypeError, "scale: args.x: must be an array, found null"),
        (lambda x: f.scale(x, fator=1), TypeError, 'scale: args: unknown keyword "fator"'),
        (lambda x: f.append([{"key": x}], 1), TypeError, 'args.past[0]: missing key "value"'),
        (lambda x: f.append([{"key": x, "v": x}], 1), TypeError, 'args.past[0]: unknown key "v"'),
        (lambda x: f.append([(x, x)], 1), TypeError, "args.past[0]: must be a dict, found a list"),
        (lambda x: f.total([]), ValueError, "total: results[0]: axis 0 (n) must be known"),
        (lambda x: f.scale(jax.random.key(0)), TypeError, "must have an element type that tabi"),
    ],
)
def test_bad_input_is_refused_while_tracing(call, kind, words):
    with raises(kind, words):
        jax.eval_shape(call, x)


def test_no_array_is_cast():
    for given in jnp.arange(2), np.ones(2), array.array("d", [1]):
        with raises(TypeError, "scale: args.x: element type must be f32, found"):
            jax.eval_shape(lambda given=given: f.scale(given))


def test_lists_and_numbers_have_the_eager_calls_values():
    def both(call):
        return np.asarray(call(f)).tolist(), np.asarray(jax.jit(lambda: call(f))()).tolist()

    for call in [
        lambda m: m.same(array.array("q", [2**40 + 1])),
        lambda m: m.same([2**40 + 1]),
        lambda m: m.affine([0.1], [], 1),
        lambda m: m.affine([5e-324], [], 2),
        lambda m: m.scale([[1, 2]]),
        lambda m: m.add([0.1], np.zeros(1, "e")),
        lambda m: m.add([0.1], np.zeros(1, "f")),
        lambda m: m.total([[1], range(1)]),
        lambda m: m.convert_to([0.1], "f16"),
    ]:
        assert both(call) == (np.asarray(call(k)).tolist(),) * 2
    beside = jax.jit(lambda n: f.affine([0.0], [1e300, n], 1))(1.0)
    assert beside.tolist() == [1e300]
    assert jax.jit(lambda n: f.scale([n, n]))(1.0).tolist() == [2, 2]
    with raises(ValueError, "count_true: args.flags: element [1] must be"):
        jax.jit(lambda n: f.count_true([n, 2]))(True)
    with raises(ValueError, "high_bits: args.ids: element [0] must be a whole number"):
        f.high_bits([0.5], 0, 0.0)
    with raises(TypeError, "scale: args.x: must be an array"):
        tabi.jax.function(strict.scale)([1.0])


def test_lists_that_share_a_type_variable_are_weighed_together():
    element = ["typevar", "T", "f32", "i64"]
    kernel = described(f=([vector(element=element)] * 2, [vector(element=element)])).f
    for a, b, dtype in ([1], [2.0], "float32"), ([1.0], [2], "float32"), ([1], [2], "int64"):
        assert tabi.jax.function(kernel)(a, b).dtype == np.asarray(kernel(a, b)).dtype == dtype


def test_a_traced_item_gives_a_list_the_eager_calls_type():
    one = jnp.float16(1)
    for call in [
        lambda m, s: m.add([2049.0, s], [0, 0]),
        lambda m, s: m.affine([0.1, s], [], 1),
        lambda m, s: m.scale([[2049.0, s], [s, 3]]),
        lambda m, s: m.total([x[:2], [0.1, s]]),
    ]:
        eager, traced = np.asarray(call(k, one)), jax.jit(call, static_argnums=0)(f, one)
        assert (traced.dtype, traced.tolist()) == (eager.dtype, eager.tolist())
    assert jax.jit(lambda n: f.scale([n, 0.5]))(3).tolist() == [6, 1]
    with raises(TypeError, "args.ids: must be a list whose traced items fit int64, got float16[]"):
        jax.jit(lambda s: f.high_bits([s], 0, 0.0))(one)


def test_a_disjoint_input_that_overlaps_another_is_copied():
    apart = tabi.jax.function(described(f=([vector(disjoint=True), vector()], [vector()])).f)
    assert jax.jit(lambda y: apart(y, jnp.copy(y)))(x).block_until_ready().shape == (4,)


def test_a_program_that_version_0_1_exported_keeps_its_numbers():
    f.scale(x)
    target = "tabi.plugin.scale"
    attributes = {"tabi.target": target, "tabi.counts": np.array([1, -1, 1])}
    scale = jax.ffi.ffi_call(target, jax.ShapeDtypeStruct(x.shape, x.dtype))
    assert scale(x, factor=np.array([5.0]), **attributes).tolist() == [0, 5, 10, 15]


def test_a_number_may_have_any_name():
    assert jitted(f.affine, np.ones(1), ctx=[1, 2], self=4) == [7]


def test_an_input_that_is_also_written_keeps_its_values():
    assert jax.jit(lambda y: f.reverse(y, y), donate_argnums=0)(x + 0).tolist() == [3, 2, 1, 0]


def test_results_vary_over_a_mesh_as_the_inputs_do():
    mesh = jax.sharding.Mesh(jax.devices()[:2], "i")
    twice = jax.custom_vjp(lambda x: f.scale(x))
    twice.defvjp(lambda x: (twice(x), x), lambda x, dy: (f.scale_gradient(dy, 2),))

    def sharded(step, out="i"):
        return jax.shard_map(step, mesh=mesh, in_specs=jax.P("i"), out_specs=jax.P(*out))

    def looped(x):
        return jax.lax.scan(
            lambda y, _: (f.accumulate(f.scale(y), jnp.ones(2)), None), x, length=2
        )[0]

    assert sharded(f.scale)(x).tolist() == [0, 2, 4, 6]
    gradient = jax.grad(lambda x: sharded(lambda x: twice(x) * x)(x).sum())
    assert jax.jit(gradient)(x).tolist() == [0, 4, 8, 12]
    assert jax.jit(sharded(looped))(x).tolist() == [3, 7, 11, 15]
    with raises(ValueError, "replication"):
        sharded(f.scale, out=())(x)


def test_the_handler_speaks_the_hosts_version():
    """XLA's side of the question, in words of 8 bytes, as from a host of version 0.77."""
    api = (ctypes.c_uint64 * 5)(0, 0, 0, 0, 77 << 32)
    metadata = (ctypes.c_uint64 * 6)()
    extension = (ctypes.c_uint64 * 4)(0, 1, 0, ctypes.addressof(metadata))
    frame = (ctypes.c_uint64 * 3)(0, ctypes.addressof(extension), ctypes.addressof(api))
    native, _ = tabi._core.xla_operator(k.scale)
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(
        tabi._core.xla_handlers(native, "asked")["cpu"], None
    )
    assert ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(address)(frame) is None
    assert metadata[3] == api[4]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: f.fails(x, False), "fails: it did not converge"),
        (lambda: f.fails(x, True), "fails: threw an exception: out of luck"),
        (lambda: f.options(x, jnp.int32(5)), "options: args.bits: must be"),
        (lambda: f.on_gpu(x), "on_gpu: args.x: must be on a CUDA device"),
    ],
)
def test_an_error_in_the_kernel_is_jaxs_own(call, words):
    with raises(jax.errors.JaxRuntimeError, words):
        jax.block_until_ready(jax.jit(call)())


def test_no_bits_are_lost_on_the_way():
    ids = np.array([5 << 32])
    for function in f.high_bits, tabi.jax.function(strict.high_bits):
        assert lists(function(ids, 2**63, 0.0)) == (5, 2**31, False)
        assert lists(function(ids, 2**63, -0.0)) == (5, 2**31, True)
    with raises(TypeError, "element type must be f32, found f64"):
        tabi.jax.function(strict.scale)(np.ones(3))
    with raises(TypeError, "args.seed: must be an integer, got"):
        jax.jit(lambda seed: f.high_bits(ids, seed, 0.0))(3.5)


def test_what_jax_cannot_express_is_refused_by_name():
    reasons = {name: words.format("JAX") for name, words in INEXPRESSIBLE.items()} | {
        "positive": "results[0]: JAX has no place for a result whose shape the arguments do not",
        "writes_aligned": "args.x: JAX has no place for a Writable array that is aligned to more",
        "in_i4": "args.x: JAX has no place for that element type",
    }
    for name, reason in reasons.items():
        with raises(NotImplementedError, f"{name}: {reason}"):
            getattr(f, name)
    with raises(TypeError, "expected a tabi.Function, got builtin_function_or_method"):
        tabi.jax.function(len)


def test_grad_raises_and_custom_vjp_works():
    with raises(ValueError, "`tabi.plugin.scale` cannot be differentiated"):
        jax.grad(lambda x: f.scale(x).sum())(x)
    triple = jax.custom_vjp(lambda x: f.scale(x, 3))
    triple.defvjp(lambda x: (triple(x), x), lambda x, dy: (f.scale_gradient(dy, 3),))
    assert jax.jit(jax.grad(lambda x: (triple(x) * x).sum()))(x).tolist() == [0, 6, 12, 18]


def test_a_custom_call_from_elsewhere_is_refused():
    f.scale(x)
    call = jax.ffi.ffi_call("tabi.plugin.scale", jax.ShapeDtypeStruct((2,), "f"))
    given = {"tabi.target": "tabi.plugin.scale", "tabi.1": np.ones(1)}
    for counts, words in ([1], "other inputs"), ([1, 1, 1], "too few"), ([1, -1, 1], "f32[2]"):
        with raises((ValueError, jax.errors.JaxRuntimeError), words):
            call(x, **given, **{"tabi.counts": np.array(counts)}).block_until_ready()


@pytest.mark.parametrize(
    "name", [*ELEMENT_TYPES, "float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz"]
)
def test_each_element_type(name):
    with jax.enable_x64(True):
        given = jnp.asarray(np.array([1, 2], "f").astype(name))
        y = f.same(given)
    assert (y.dtype, y.tolist()) == (given.dtype, given.tolist())
