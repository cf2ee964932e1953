"""The order of work on streams, on the model of CUDA's driver, whose streams defer their work."""

import contextlib
import ctypes as c
import gc
import sys
import types
import weakref

import numpy as np
import pytest
from extension import k, raises
from producers import CUDA, VERSIONED, Managed, Tagged, capsule_pointer, driver, framework

pytestmark = pytest.mark.skipif(driver is None, reason="the model is built only for Linux")

GPU, A, B = (CUDA, 0), 1000, 2000


def values(x):
    return np.ctypeslib.as_array(c.cast(x.data, c.POINTER(c.c_float)), (x.shape[0],))


def filled(x, *numbers):
    values(x)[:] = numbers
    return x


def finish(stream):
    driver.cuStreamSynchronize(c.c_void_p(stream))


def copy_on(stream, source, target):
    driver.cuMemcpyAsync(*map(c.c_void_p, (target.data, source.data, 4 * source.shape[0], stream)))


@pytest.fixture(autouse=True)
def new_model(monkeypatch):
    """Memory outlasts its array here, as it does the work on a framework's own stream."""
    kept, make = [], Tagged.__init__
    monkeypatch.setattr(
        Tagged, "__init__", lambda x, *args: make(x, *args) or kept.append(x.memory)
    )
    driver.model_reset()
    yield
    gc.collect()
    driver.model_reset()


def test_one_stream_asks_nothing_of_the_driver():
    kind = framework(A)
    x = filled(kind(GPU), 1, 2, 3)
    y = k.gpu_copy(k.gpu_copy(x))
    state = k.echo([k.gpu_copies([y])])
    (z,) = k.gpu_copies(state[0])
    assert driver.model_calls() == 0
    finish(A)
    assert values(z).tolist() == [1, 2, 3]


@pytest.mark.parametrize("made_by", ["a call", "Python"])
def test_a_lazy_container_knows_the_stream_of_each_tensor(made_by):
    first, second = framework(A), framework(B)
    x = filled(first(GPU), 1, 2, 3)
    if made_by == "a call":
        state = k.gpu_copies([x])
    else:
        state = k.echo([])
        state.append(k.gpu_copy(x))
    y = k.gpu_copies_after(second(GPU), state)
    finish(B)
    assert values(y[0]).tolist() == [1, 2, 3]


def test_memory_goes_back_to_its_framework_after_its_last_use():
    first, second = framework(A), framework(B)
    state = k.gpu_copies([filled(first(GPU), 1, 2, 3)])
    memory = first.allocated
    y = k.gpu_copies_after(second(GPU), state)
    del state
    copy_on(A, junk := filled(first(GPU), 9, 9, 9), memory)  # as a caching allocator's next user
    finish(A)
    finish(B)
    assert (values(y[0]).tolist(), values(junk).tolist()) == ([1, 2, 3], [9, 9, 9])


def test_an_item_that_is_read_on_another_stream_is_ready_there():
    kind = framework(A)
    state = k.gpu_copies([filled(kind(GPU), 1, 2, 3)])
    kind.first_stream = B
    y = state[0]
    finish(B)
    assert values(y).tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("stream", "is_ordered"), [(B, True), (None, True), (1, True), (-1, False)]
)
def test_dlpack_orders_the_consumers_stream(stream, is_ordered):
    kind = framework(A)
    kind.failing.add("from_managed")
    x = filled(kind(GPU), 1, 2, 3)
    y = k.gpu_copy(x)
    assert type(y).__name__ == "Tensor"
    y.__dlpack__(stream=stream, max_version=(1, 0))
    finish(B if stream in (B, -1) else None)
    assert (values(kind.allocated).tolist() == [1, 2, 3]) == is_ordered
    with raises(TypeError, "__dlpack__: stream must be None, -1 or the number of a stream"):
        y.__dlpack__(stream="main")


def test_a_guest_waits_for_the_call():
    x, y = filled(framework(A)(GPU), 1, 2, 3), framework(B)(GPU)
    k.gpu_copy_to(x, y)
    assert y.streams == [A]
    finish(B)
    assert values(y).tolist() == [1, 2, 3]


def test_rocm_refuses_to_write_where_another_stream_would_not_wait():
    first, second = framework(A), framework(B)
    k.any_write(first((10, 0)), first((10, 0)))
    k.any_write(first((10, 0)), framework(A)((10, 0)))
    with raises(ValueError, "args[1]: must be on the call's stream to be written under ROCm"):
        k.any_write(first((10, 0)), second((10, 0)))


@pytest.fixture
def cupy(monkeypatch):
    """What tabi uses of CuPy, which cannot be imported without a GPU."""
    module = types.ModuleType("cupy")

    class Stream:
        def __init__(self, ptr):
            self.ptr = ptr

        def __del__(self):
            driver.cuStreamDestroy_v2(c.c_void_p(self.ptr))

    class Device(tuple, contextlib.nullcontext):
        enter_result = None

    class ndarray(Tagged):  # noqa: N801
        def __dlpack_device__(self):
            return self.device

        def __setitem__(self, _, source):
            module.assigned.append((source.shape[0], source.strides[0]))
            for i in range(self.shape[0]):
                to, start = self.data + 4 * i, source.data + 4 * i * source.strides[0]
                driver.cuMemcpyAsync(*map(c.c_void_p, (to, start, 4, module.stream.ptr)))

    def from_dlpack(x):
        made = ndarray(x.__dlpack_device__(), x.shape[0])
        made.capsule = x.__dlpack__(stream=module.stream.ptr, max_version=(1, 0))
        given = Managed.from_address(capsule_pointer(id(made.capsule), VERSIONED)).tensor
        made.data, made.strides[0] = given.data, given.strides[0]
        made.device = Device(made.device)
        return made

    module.ndarray, module.from_dlpack, module.Stream = ndarray, from_dlpack, Stream
    module.stream, module.assigned = Stream(A), []
    module.empty = lambda size, dtype: ndarray(GPU, size)
    module.cuda = types.SimpleNamespace(
        get_current_stream=lambda index: module.stream, Device=contextlib.nullcontext
    )
    monkeypatch.setitem(sys.modules, "cupy", module)
    yield module
    module.stream = None


def test_cupy_has_its_stream_its_memory_and_its_arrays(cupy):
    x = filled(cupy.ndarray(GPU), 1, 2, 3)
    assert k.where(x) == (CUDA, 0, A, True)
    y = k.gpu_copy(x)
    assert (type(y), x.streams) == (cupy.ndarray, [A, A])
    finish(A)
    assert values(y).tolist() == [1, 2, 3]
    cupy.empty = lambda size, dtype: 1 / 0
    with raises(RuntimeError, "the allocator failed: ZeroDivisionError"):
        k.gpu_copy(x)


def test_cupy_is_a_guest_of_a_framework_that_comes_after_it(cupy):
    source, x, y = filled(Tagged(GPU), 1, 2, 3), cupy.ndarray(GPU), framework(B)(GPU)
    cupy.ndarray.__dlpack__ = lambda x, **asked: (
        asked["stream"] == B and finish(A),
        Tagged.__dlpack__(x, **asked),
    )[1]
    copy_on(A, source, x)
    k.gpu_copy_to(x, y)
    finish(A)
    assert (values(y).tolist(), x.streams) == ([1, 2, 3], [A, B])


def test_cupys_managed_memory_has_its_stream(cupy):
    x, y = filled(cupy.ndarray((13, 0)), 1, 2, 3), cupy.ndarray((13, 0))
    k.gpu_copy_to(x, y)
    finish(A)
    assert values(y).tolist() == [1, 2, 3]


def test_a_negative_stride_as_cupy_exports_it(cupy):
    x = filled(cupy.ndarray(GPU), 1, 2, 3)
    x.data, x.strides[0] = x.data + 8, 2**62 - 1
    y = k.gpu_copy(x)
    finish(A)
    assert values(y).tolist() == [3, 2, 1]


def test_cupy_gathers_on_its_own_stream_and_the_host_does_not_wait(cupy):
    source, x = filled(Tagged(GPU, 5), 1, 2, 3, 4, 5), cupy.ndarray(GPU, 5)
    copy_on(A, source, x)
    x.shape[0], x.strides[0] = 3, 2
    y = k.gpu_copy(x)
    assert (cupy.assigned, values(y).tolist()) == ([(3, 2)], [0, 0, 0])
    finish(A)
    assert values(y).tolist() == [1, 3, 5]


def test_a_result_keeps_cupys_stream(cupy):
    state = k.gpu_copies([filled(cupy.ndarray(GPU), 1, 2, 3)])
    first = weakref.ref(cupy.stream)
    cupy.stream = cupy.Stream(B)
    (y,) = k.gpu_copies(state)
    finish(B)
    assert values(y).tolist() == [1, 2, 3]
    assert first() is not None
    del state
    assert first() is None


def test_a_tensor_on_a_gpu_is_converted_as_on_the_host():
    kind = framework(A)
    source, x = filled(kind(GPU, 5), 1, 2, 3, 4, 5), kind(GPU, 5)
    copy_on(A, source, x)
    x.data, x.shape[0], x.strides[0] = x.data + 16, 3, -2
    y = k.gpu_copy(x)
    finish(A)
    assert values(y).tolist() == [5, 3, 1]

    assert k.gpu_integers(source) == 5
    with raises(ValueError, "gpu_integers: args[0]: element [1] must be a whole number"):
        k.gpu_integers(filled(kind(GPU), 1, 2.5, 3))
