"""The handlers for CUDA, which are called here as XLA would call them."""

import ctypes as c
import os

import pytest
import tabi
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
    (native, *_), _ = _core.xla_operator(kernel)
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
