"""JAX on a GPU, with none: the handlers are called as XLA would, and the arrays are stand-ins."""

import ctypes as c
import os
from pathlib import Path

import jax
import pytest
import tabi
import tabi.jax
from support import python
from tabi import _core

r = tabi.load(os.environ["RESOURCES"])
Word = c.c_uint64
Callback = c.CFUNCTYPE(c.c_void_p, c.POINTER(Word))
pointer_in = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(
    ("PyCapsule_GetPointer", c.pythonapi)
)
EXECUTE, STRING = 3, 4


def words(*values):
    return (Word * len(values))(
        *(x if isinstance(x, int) else c.cast(x, c.c_void_p).value for x in values)
    )


def handle(capsule, frame):
    return Callback(pointer_in(capsule, None))(frame)


def handler_for(kernel):
    native, _ = _core.xla_operator(kernel)
    return _core.xla_handlers(native, f"by_hand.{kernel.__name__}")["CUDA"]


def run(handler, target=b""):
    """On stream 77 of GPU 1, with no buffers. Gives the messages of its errors."""
    errors = []

    @Callback
    def new_error(args):
        errors.append(c.string_at(args[2]).decode())
        return 1

    get_stream = Callback(lambda args: args.__setitem__(3, 77))
    get_device = Callback(lambda args: args.__setitem__(3, 1))
    api = words(*[0] * 6, new_error, 0, 0, 0, get_stream, *[0] * 12, get_device)
    name, value = words(b"tabi.target", 11), words(target, len(target))
    kinds, names, values = words(STRING), words(name), words(value)
    handle(handler, words(0, 0, api, 0, EXECUTE, *[0] * 12, 1, kinds, names, values))
    return errors


@pytest.mark.parametrize(("name", "traits"), [("gpu_zeros", 1), ("which", 0)])
def test_only_a_capturable_kernel_joins_command_buffers(name, traits):
    metadata = words(0, 0, 0, 0, 7)
    extension = words(0, 1, 0, metadata)
    handle(handler_for(getattr(r, name)), words(0, extension, 0, 0, 0))
    assert metadata[4] == traits


def test_a_host_kernel_is_refused_in_tabis_words():
    (error,) = run(handler_for(r.meet), b"by_hand.meet")
    assert error.startswith("meet: args.x: needs the CPU, found a call that JAX has put on cuda:1")


def test_the_probe_finds_the_stream():
    assert run(_core.xla_stream_probe()) == []
    assert _core.xla_probed_stream() == 77


EAGER = """if True:
    import ctypes as c, os, sys, types
    sys.path.insert(0, sys.argv[1])
    from producers import CUDA, Tagged, driver
    import jax, numpy as np, tabi, tabi.jax

    class Device:
        platform = "gpu"

    class Array(Tagged):
        committed, gpu = True, Device()
        devices = lambda self: [self.gpu]
        __dlpack_device__ = lambda self: self.device

    def from_dlpack(tensor):
        made = Array((CUDA, 0))
        made.capsule, made.data = tensor.__dlpack__(stream=77), k.any_address(tensor)
        return made

    def values(x):
        return np.ctypeslib.as_array(c.cast(x.data, c.POINTER(c.c_float)), (3,))

    asked = []
    jax.Array, jax.dlpack.from_dlpack = Array, from_dlpack
    tabi.jax._compute_stream = lambda index: 77
    tabi.jax._new_bytes = lambda index, size: asked.append(size) or Array((CUDA, index), size)
    k, x = tabi.load(os.environ["EXTENSION"]), Array((CUDA, 0))
    values(x)[:] = 1, 2, 3
    y = k.gpu_copy(x)
    print(type(y).__name__, x.streams, asked, values(y), end=" ")
    driver.cuStreamSynchronize(c.c_void_p(77))
    print(values(y))"""


@pytest.mark.skipif("CUDA_MODEL" not in os.environ, reason="the model is built only for Linux")
def test_an_eager_call_has_xlas_stream_and_jaxs_memory():
    done = python("-c", EAGER, Path(__file__).parents[2] / "unit" / "interop" / "python")
    assert done.stdout == "Array [77] [12] [0. 0. 0.] [1. 2. 3.]\n", done.stderr


def test_jax_runs_the_probe_and_gives_bytes_even_while_it_traces(monkeypatch):
    """On the CPU, where XLA runs the probe and has no stream for it."""
    monkeypatch.setattr(tabi.jax, "_gpu", lambda index: jax.devices("cpu")[index])
    jax.ffi.register_ffi_target("tabi._stream", _core.xla_stream_probe(), "cpu")

    def traced():
        made = tabi.jax._new_bytes(0, 12)
        assert (made.nbytes, made.__dlpack_device__()) == (12, (1, 0))
        with pytest.raises(jax.errors.JaxRuntimeError, match="GPU context is not available"):
            tabi.jax._compute_stream(0)

    jax.jit(traced)()
