"""The callables: errors, help, threads and lifetimes."""

import contextlib
import ctypes
import gc
import inspect
import itertools
import os
import pickle
import pydoc
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from alone import run_alone
from extension import each_framework, k, load, ones, pointer, raises, unlocked, wrap
from producers import Tagged, exported, framework


def test_each_code_has_its_exception():
    kinds = dict.fromkeys([2, 3], TypeError) | dict.fromkeys([4, 5, 6, 7, 8, 9, 16], ValueError)
    for code in range(1, 20):
        with pytest.raises(kinds.get(code, RuntimeError), match=r"^fail_with: as asked$"):
            k.fail_with(code)
    with raises(RuntimeError, "throws: threw an exception: oops"):
        unlocked.throws()


def test_signatures_and_help():
    score = "(arg0: 'f32[batch,4]', arg1: 'f32[4]', /, scale: 'f32') -> 'f32[batch]'"
    assert str(inspect.signature(k.score)) == score
    assert str(inspect.signature(k.keywords)).startswith(
        "(arg0: 'i32', /, second: 'optional i32' = None, *, third: 'i32', **kwargs: "
    )
    assert str(inspect.signature(k.throws)) == "() -> None"
    assert str(inspect.signature(wrap("unreflected"))) == "(*args)"
    for subject in (k.score, k):
        text = pydoc.plain(pydoc.render_doc(subject))
        assert f"score{score}" in text
        assert "score(f32[batch,4], f32[4], scale: f32) -> f32[batch]" in text
    assert (k.score.__name__, k.score.__module__) == ("score", "kernels")
    assert pickle.loads(pickle.dumps(k.score)) is k.score


def test_a_signature_binds_what_a_call_accepts():
    signature = inspect.signature(k.gap)
    assert str(signature) == "(a: 'optional i32' = None, b: 'i32') -> 'i32'"
    for args, keywords, result in [((), {"b": 2}, 2), ((1, 2), {}, 12), ((1,), {"b": 2}, 12)]:
        bound = signature.bind(*args, **keywords)
        assert k.gap(*bound.args, **bound.kwargs) == result
    for call in (signature.bind, k.gap):
        with raises(TypeError, "missing"):
            call(1)


def test_a_function_has_weak_references():
    function, died = wrap("engine"), []
    reference = weakref.ref(function, died.append)
    assert reference() is function
    del function
    assert died == [reference]


@each_framework
@pytest.mark.parametrize("name", ["engine", "unreflected"])
def test_any_callee_may_keep_a_tensor(xp, name):
    x = ones(xp, 3)
    address, source = pointer(x), weakref.ref(x)
    y = wrap(name)(x)
    del x
    assert (type(y), pointer(y), y.tolist()) == (type(source()), address, [1, 1, 1])
    del y
    assert source() is None


def test_other_dyn_functions():
    with raises(ValueError, "engine: args[0]: rank must be 1, found 2"):
        wrap("engine")(ones(np, 2, 2))
    assert wrap("kinds")([{"b": "text", "a": 0.5}]) == 774
    with raises(TypeError, 'a function without reflection takes no keywords, found "a"'):
        wrap("unreflected")(a=1)
    into = wrap("into")
    first, second = into(ones(np, 2)), into(np.full(2, 5, np.float32))
    assert (pointer(first), first.tolist()) == (pointer(second), [5, 5])
    with raises(RuntimeError, "never bound"):
        wrap("nothing")


def test_the_gil_can_be_released():
    assert (k.holds_gil(), unlocked.holds_gil()) == (True, False)
    assert (wrap("engine").release_gil, wrap("engine", True).release_gil) == (False, True)
    k.holds_gil.release_gil = True
    assert not k.holds_gil()
    k.holds_gil.release_gil = False


def test_arguments_are_safe_from_other_threads():
    lazy, given = k.echo({"inner": [1]}), [ones(np, 2)]
    source = weakref.ref(given[0])
    with ThreadPoolExecutor() as pool:
        call = pool.submit(unlocked.wait_for_python, [lazy, given])
        while k.stage() != 1 and not call.done():
            time.sleep(0.001)
        given.clear()
        assert source() is not None
        with raises(RuntimeError, "a container must not change while a call has it"):
            lazy["inner"].append(2)
        k.resume()
        assert call.result()
    lazy["inner"].append(2)
    assert (source(), lazy) == (None, {"inner": [1, 2]})


@pytest.mark.parametrize(
    "make", [lambda: np.ones(2), lambda: torch.ones(2), Tagged], ids=["numpy", "torch", "dlpack"]
)
def test_a_deleter_takes_the_gil_on_any_thread(make):
    x, held = make(), []
    weakref.finalize(x, lambda: held.append(ctypes.pythonapi.PyGILState_Check()))
    k.keep(x)
    del x
    assert held == []
    unlocked.drop_on_thread()
    assert held == [1]


def test_a_deleter_may_run_while_an_exception_passes():
    before = len(exported)
    with pytest.raises(ZeroDivisionError):
        _ = [k.echo([Tagged()]), 1 / 0]
    assert len(exported) == before


def test_a_tensor_may_be_kept_until_the_process_ends():
    run_alone("""
        import array
        k.keep(array.array('f', [1]))
        lazy = k.echo([array.array('f', [1])])
        assert 'numpy' not in sys.modules and 'torch' not in sys.modules
    """)


@each_framework
def test_reference_counts(xp):
    x = ones(xp, 3)
    count = sys.getrefcount(x)
    k.address(x)
    assert sys.getrefcount(x) == count
    source, lazy = weakref.ref(x), k.echo({"a": [x]})
    item = lazy["a"][0]
    del x, lazy
    assert source() is not None
    del item
    assert source() is None


def heap_bytes():
    """What malloc has handed out, where the C library says."""

    class Info(ctypes.Structure):
        _fields_ = [("counts", ctypes.c_size_t * 10)]

    function = getattr(ctypes.CDLL(None), "mallinfo2", None) if os.name == "posix" else None
    if function is None:
        return 0
    function.restype = Info
    counts = function().counts
    return counts[4] + counts[7]


@each_framework
def test_nothing_grows_over_100_000_good_and_failing_calls(xp):
    x, rows, wide = ones(xp, 4), ones(xp, 1, 4), xp.ones(4, dtype=xp.float64)
    text, number, odd = "".join(["te", "xt"]), 10**30, object()
    record, lazy = {"pair": (x, 1), "list": [0.5, text]}, k.echo([x])
    request = {"x": x, "opts": (1, 2, True), "tag": text}
    gpus = [k.echo([framework()((2, index))]) for index in range(2)]

    class Broken:
        def __dlpack__(self, **_):
            raise BufferError(text)

    broken, buffer = Broken(), bytearray(4)
    swapped, objects = np.ones(4, ">f4"), np.array([number], object)
    turns = itertools.count()
    good = [
        lambda: k.score(rows, wide, scale=1),
        lambda: k.echo_record(record) and k.describe(request) and k.address(objects),
        lambda: k.echo({text: lazy})[text][0],
        lambda: unlocked.allocate(x, 2)[0],
        lambda: k.echo(buffer).__dlpack__(),
    ]
    failing = [
        lambda: k.score(rows, x, scales=1),
        lambda: k.address(rows) if next(turns) % 2 else k.as_f32([swapped, x, odd]),
        lambda: k.echo([x, lazy, {text: odd}]),
        lambda: k.echo([x, broken]),
        lambda: k.where([text, gpus, number]),
    ]

    def run(calls):
        """Makes that many calls of each sort."""
        failures = 0
        for _ in range(calls // len(good)):
            for call in good:
                call()
            for call in failing:
                with contextlib.suppress(TypeError, ValueError):
                    call()
                    failures -= 1
                failures += 1
        assert failures == calls
        gc.collect()
        watched = [x, rows, wide, text, number, odd, record, lazy, broken, buffer, type(lazy)]
        watched += [swapped, objects]
        return [sys.getrefcount(each) for each in watched], sys.getallocatedblocks(), heap_bytes()

    counts, blocks, heap = run(1000)
    counts_after, blocks_after, heap_after = run(50_000)
    assert counts_after == counts
    # One leak in one kind of call would be 10,000 blocks, of 16 bytes at least.
    assert blocks_after - blocks < 1000
    assert heap_after - heap < 100_000


def test_a_module_may_refuse_conversions():
    strict = load("strict")
    x, w = ones(np, 2, 4), ones(np, 4)
    assert (strict.score.convert, strict.score.release_gil, k.score.convert) == (False, True, True)
    assert strict.score(x, w, scale=1).tolist() == [4, 4]
    with raises(TypeError, "element type must be f32, found f64"):
        strict.score(x.astype("d"), w, scale=1)
