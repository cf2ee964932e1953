"""Threads, workspaces, outputs, plans and prepared calls, in eager calls."""

import copy
import gc
import os
import threading
import weakref

import numpy as np
import pytest
import tabi
import torch
from support import described, k, raises, vector

r = tabi.load(os.environ["RESOURCES"])
rows = np.arange(35, dtype="f").reshape(7, 5)
frameworks = pytest.mark.parametrize("make", [np.array, torch.tensor], ids=["numpy", "torch"])


def test_threads():
    x = np.ones(1, "f")
    assert r.meet(x).tolist() == [1, 1, 1]
    assert r.meet.with_context(threads=3)(x).tolist() == [3, 2, 2]
    with raises(RuntimeError, "reverse_rows: threw an exception: a row starts below zero"):
        r.reverse_rows.with_context(threads=3)(rows - 1)
    with raises(ValueError, "threads: the count must be at least 1 and below 2^31, found 0"):
        r.meet.with_context(threads=0)


def test_a_call_with_pytorchs_tensors_has_its_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert r.meet(torch.ones(1)).tolist() == [2, 2, 2]
        assert r.meet(torch.ones(1).double()).tolist() == [2, 2, 2]
        assert r.meet.with_context(threads=1)(torch.ones(1)).tolist() == [1, 1, 1]
    finally:
        torch.set_num_threads(before)


@frameworks
def test_into(make):
    x, y = make(rows), make(np.zeros_like(rows))
    returned = r.reverse_rows.into(y)(x)
    assert returned is y
    assert y.tolist() == rows[:, ::-1].tolist()
    r.reverse_rows.into(x)(x=x)
    assert x.tolist() == rows[:, ::-1].tolist()
    with raises(ValueError, "reverse_rows: into[0]: axis 0 (m) must be 7 as in args.x axis 0"):
        r.reverse_rows.into(y[:2])(x)
    with raises(TypeError, "reverse_rows: into[0]: must be an array"):
        r.reverse_rows.into(rows.tolist())(x)


def test_an_output_must_be_writable():
    y = np.zeros_like(rows)
    y.flags.writeable = False
    with raises(ValueError, "into[0]: must be writable"):
        r.reverse_rows.into(y)(rows)
    with raises(ValueError, "into[0]: must be writable, found a leaf that requires grad"):
        r.reverse_rows.into(torch.zeros(7, 5, requires_grad=True))(rows)


def aligned(size):
    room = np.full(size + 256, 7, np.uint8)
    return room[-room.ctypes.data % 256 :][:size]


def test_a_workspace():
    f = r.reverse_rows.with_context(threads=3)
    size = f.scratch_bytes(rows)
    assert (size, r.reverse_rows.scratch_bytes(rows)) == (3 * 5 * 4, 5 * 4)
    room = aligned(size)
    assert f.with_context(workspace=room)(rows).tolist() == rows[:, ::-1].tolist()
    assert room.view("f")[-5:].tolist() == rows[-1, ::-1].tolist()
    for bad, kind, words in [
        (room[:-1], ValueError, "workspace: must have at least 60 bytes"),
        (room[:0], ValueError, "workspace: must have at least 60 bytes"),
        (aligned(99)[4:], ValueError, "workspace must be aligned to 256 bytes"),
        (aligned(200)[::2], ValueError, "workspace: "),
        (bytes(100), ValueError, "must be writable"),
        ("room", TypeError, "workspace: "),
    ]:
        with raises(kind, words):
            f.with_context(workspace=bad)(rows)


def test_a_plan_needs_no_data():
    y = r.reverse_rows.infer(tabi.TensorSpec(torch.float32, (7, 5)))
    assert (y.dtype, y.shape, y.strides, y.device, y.byte_size) == (
        "f32",
        (7, 5),
        (5, 1),
        "cpu:0",
        140,
    )
    assert r.reverse_rows.scratch_bytes(x=y) == 20
    assert r.reverse_rows.infer([[1, 2]]).shape == (1, 2)
    on_gpu = r.which.infer(tabi.TensorSpec("f16", [3], "cuda:1"))
    assert repr(on_gpu) == "TensorSpec('f16', (3,), 'cuda:1')"
    with raises(ValueError, "reverse_rows: args.x: rank must be 2"):
        r.reverse_rows.infer(tabi.TensorSpec(np.float32, [3]))
    # Nothing reads a spec where a number or a row should be.
    with raises(TypeError, "args.factor: must have data to be converted"):
        k.scale.infer(y, tabi.TensorSpec("f32", ()))
    with raises(TypeError, "args.x[0]: must have data to be converted"):
        r.reverse_rows.infer([tabi.TensorSpec("f32", [5])] * 2)


def test_a_plan_has_the_shape_of_the_results():
    x = tabi.TensorSpec("f32", [4])
    past = [{"key": x, "value": x}] * 2
    grown = k.append.infer(k.append.infer(past, 1), 1)
    assert [{name: each.shape for name, each in layer.items()} for layer in grown] == [
        {"key": (6,), "value": (6,)}
    ] * 2


@pytest.mark.parametrize(
    ("args", "kind", "words"),
    [
        (("f33", [1]), TypeError, 'TensorSpec: expected an element type, got "f33"'),
        (("f32", [1], "gpu"), ValueError, 'expected a device such as "cpu" or "cuda:0", got "gpu"'),
        (("f32", [1], "cuda:x"), ValueError, 'got "cuda:x"'),
        (("f32", [1], "cuda:-1"), ValueError, 'got "cuda:-1"'),
        (("f32", [-5]), ValueError, "TensorSpec: tensor: axis 0 must not be negative"),
        ((None, [1]), TypeError, "expected an element type"),
        (("f32", [1.5]), TypeError, "integer"),
    ],
)
def test_a_spec_that_is_none(args, kind, words):
    with raises(kind, words):
        tabi.TensorSpec(*args)


@frameworks
def test_a_prepared_call(make):
    x, y, room = make(rows), make(np.zeros_like(rows)), aligned(40)
    call = r.reverse_rows.with_context(threads=2, workspace=room).into(y).prepare(x)
    kept = weakref.ref(room)
    del room
    gc.collect()
    assert not y.any()
    for _ in range(2):
        x += 1
        assert call() is None
        assert y.tolist() == np.asarray(x)[:, ::-1].tolist()

    with raises(ValueError, "reverse_rows: into[0]: axis 0 (m) must be 2"):
        call.set(x=x[:2])
    with raises(
        TypeError, 'reverse_rows: set: no argument or result is named "z"; it has "x", "0"'
    ):
        call.set(z=x)
    call.set(y[:2], x=make(rows[:2] * 2))
    call()
    assert y[:2].tolist() == (2 * rows[:2, ::-1]).tolist()
    assert kept() is not None
    del call
    assert kept() is None


def test_a_prepared_call_converts_and_copies_nothing():
    y = np.zeros_like(rows)
    for x, kind, words in [
        (rows.astype("d"), TypeError, "reverse_rows: args.x: element type must be f32"),
        (rows.tolist(), TypeError, "reverse_rows: args.x: must be an array"),
    ]:
        with raises(kind, words):
            r.reverse_rows.into(y).prepare(x)
    with raises(ValueError, "reverse_rows: into[0]: would need a copy"):
        r.reverse_rows.into(y[1:]).prepare(y[:-1])
    with raises(TypeError, "reverse_rows: a prepared call returns nothing"):
        r.reverse_rows.prepare(rows)


def test_autograd_hears_of_each_prepared_run():
    x, y = torch.tensor(rows), torch.zeros(7, 5)
    call = r.reverse_rows.into(y).prepare(x)
    weight = torch.ones(5, requires_grad=True)
    loss = (y * weight).sum()
    call()
    with raises(RuntimeError, "modified by an inplace operation"):
        loss.backward()
    x.requires_grad_()
    call()
    with raises(RuntimeError, "reverse_rows: into[0] of a tabi function was written"):
        y.sum().backward()
    with raises(RuntimeError, "not resizable"):
        y.detach().untyped_storage().resize_(0)


def test_a_spec_is_a_value():
    spec = tabi.TensorSpec("f16", (2, 3))
    assert {spec, copy.deepcopy(spec)} == {tabi.TensorSpec(np.float16, [2, 3])}
    assert np.empty(spec.shape, spec.framework_dtype).nbytes == spec.byte_size
    row = tabi.TensorSpec("f32", [3])
    assert k.scale.infer(row, np.array(2.0)) == row
    with pytest.raises(AttributeError):
        spec.shape = (5,)
    loop = []
    loop += [loop, loop]
    with pytest.raises((TypeError, ValueError)):
        k.total.infer(loop)


def test_a_workspace_has_a_new_version_and_no_other_part_in_the_call():
    room = torch.from_numpy(aligned(4096)).view(torch.float32)
    f = r.reverse_rows.with_context(workspace=room)
    assert type(f(rows)) is np.ndarray
    for run in lambda: f(torch.ones(1, 2, requires_grad=True)), f.into(rows.copy()).prepare(rows):
        before = room._version
        run()
        assert (room._version > before, room.requires_grad) == (True, False)


def test_a_prepared_call_sees_what_has_changed():
    x, y = torch.tensor(rows), torch.zeros(7, 5)
    call = r.reverse_rows.into(y).prepare(x)
    x.data = torch.ones(7, 5)
    with raises(ValueError, "reverse_rows: args.x: must keep its memory"):
        call()
    call.set(x=x)
    call()
    assert y.sum() == 35

    flags = np.zeros(2, bool)
    call = described(f=([vector(element="i1")], [])).f.prepare(flags)
    flags.view("B")[0] = 2
    with raises(ValueError, "f: args[0]: bools must be the bytes 0 and 1"):
        call()

    shared = k.negate_all([x[0]])
    with raises(TypeError, "a prepared call takes no tabi.List"):
        k.negate_all.into(shared).prepare([x[0]])


def test_a_prepared_call_serves_one_thread():
    free = tabi.load(os.environ["RESOURCES"], release_gil=True)
    flags = np.zeros(2, np.int32)
    call = free.linger.prepare(flags)
    thread = threading.Thread(target=call)
    thread.start()
    try:
        while not flags[0] and thread.is_alive():
            pass
        for use in call, lambda: call.set(flags=flags):
            with raises(RuntimeError, "linger: a prepared call serves one thread at a time"):
                use()
    finally:
        flags[1] = 1
        thread.join()


def test_merge():
    wide = described(which=([["named", "x", vector(element="i64")]], [vector(element="i64")]))
    merged = tabi.merge(wide, r)
    assert merged.__all__ == sorted({*r.__all__, *wide.__all__})
    assert merged.which(np.ones(2, "f")).tolist() == [1, 1]
    assert merged.which(np.ones(2, "q")).dtype == np.int64
    assert merged.which.infer(np.ones(2, "q")).dtype == "i64"
    with raises(RuntimeError, "which: "):
        tabi.merge(r, described(which=([["named", "y", "i64"]], [])))
    with raises(TypeError, "modules[1]: expected a module with tabi's functions"):
        tabi.merge(r, 3)


def test_safetensors(tmp_path):
    from safetensors.numpy import save_file

    save_file({"rows": rows}, tmp_path / "a.safetensors")
    weights = tabi.load_safetensors(tmp_path / "a.safetensors")
    assert np.asarray(r.reverse_rows(weights["rows"])).tolist() == rows[:, ::-1].tolist()
    with raises(FileNotFoundError, "b.safetensors"):
        tabi.load_safetensors(tmp_path / "b.safetensors")


def test_only_a_capturable_kernel_joins_cuda_graphs():
    ops = tabi.torch.register(r, "graphs")
    unsafe = [
        torch.Tag.cudagraph_unsafe in op.default.tags for op in (ops.gpu_zeros, ops.meet, ops.which)
    ]
    assert unsafe == [False, True, True]


def test_an_operator_with_no_input_on_the_gpu_makes_its_output_there():
    ops = tabi.torch.register(r, "placed")
    with torch._subclasses.FakeTensorMode():
        assert ops.gpu_zeros(3).device.type == "cuda"
