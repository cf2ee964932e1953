import ctypes
import os
import resource
import types

import pytest
import tabi
import torch
from support import ELEMENT_TYPES, INEXPRESSIBLE, described, k, python, raises, vector
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.export import Dim, export
from torch.testing._internal.two_tensor import TwoTensor
from torch_ops import (
    GRADIENTS,
    Calling,
    compiled_and_not,
    each_call,
    forget_compilations,
    ops,
    r,
    refusals,
)

pytestmark = pytest.mark.usefixtures(forget_compilations.__name__)


def test_the_schema_comes_from_the_signature():
    for text in [
        "scale(Tensor x, float factor=2.) -> Tensor",
        "shift(Tensor x, Tensor? before=None, Tensor? after=None, float? more=None) -> Tensor",
        "swap_in(Tensor x, Tensor(a1!)[] cache) -> Tensor",
        "accumulate(Tensor(a0!) sum, Tensor x) -> ()",
        "append(Tensor[] past_key, Tensor[] past_value, float x) -> (Tensor[], Tensor[])",
        "head(Tensor x, SymInt count=2) -> Tensor",
        "join(Tensor arg0, Tensor arg1) -> Tensor",
        "late(Tensor? bias, Tensor x, float lambda_) -> Tensor",
        "options(Tensor x, int bits, SymInt[2] stride=[1, 2], float[] weights=[0.5, 0.25],"
        ' bool flip=False, str mask="none", float? limit=None, str? label=None) -> Tensor',
    ]:
        assert str(getattr(ops, text.partition("(")[0]).default._schema) == f"mine::{text}"


def test_what_pytorch_cannot_express_is_refused_by_name():
    reasons = {name: words.format("PyTorch") for name, words in INEXPRESSIBLE.items()} | {
        "does_nothing": "PyTorch drops a call that has no result and no Writable array",
        'odd name"': "PyTorch takes only ASCII identifiers as names",
        "lambda": "PyTorch cannot compile a call of a Python keyword",
        "_t": 'PyTorch needs distinct names, and would get two of "in_"',
        "in_i4": "args.x: PyTorch has no place for that element type",
    }
    assert len(refusals) == len(reasons)
    for name, reason in reasons.items():
        assert any(each.startswith(f"not registered: {name}: {reason}") for each in refusals), name
        assert not hasattr(ops, name)


def test_a_wrong_registration_is_refused():
    with raises(TypeError, "expected a module with tabi's functions"):
        tabi.torch.register("libkernels.so", "other")
    with raises(ValueError, 'got "a::b"'):
        tabi.torch.register(k, "a::b")
    some = types.SimpleNamespace(scale=k.scale, join=k.join, total=k.total)
    with pytest.warns(UserWarning, match="torch.ops.mine.* exists already"):
        tabi.torch.register(some, "mine")
    with raises(ValueError, "got 'sclae'"):
        tabi.torch.register(some, "other", gradients={"sclae": "join"})
    with raises(
        ValueError, "join, for scale: args[0]: expected one of the names ['grad_result0', 'x',"
    ):
        tabi.torch.register(some, "other", gradients={"scale": "join"})
    assert not hasattr(torch.ops.other, "scale")


def test_a_second_registration_changes_nothing():
    with pytest.warns(UserWarning, match="not registered"):
        assert tabi.torch.register(k, "mine", gradients=GRADIENTS) is ops
    x = r(2, requires_grad=True)
    ops.scale(x).sum().backward()
    assert x.grad.tolist() == [2, 2]


def test_what_pytorch_would_fail_on_is_left_out():
    written = ["py_homogeneous_list", vector(writable=True)]
    module = described(
        a_wide=([vector()] * 65, [vector()]),
        b_listed=([written], [["py_homogeneous_list", vector()]]),
        c_fits=([vector()] * 64, [vector()]),
    )
    with pytest.warns(UserWarning, match="not registered") as seen:
        wide = tabi.torch.register(module, "wide")
    assert [str(each.message).removeprefix("not registered: ") for each in seen] == [
        "a_wide: PyTorch takes at most 64 inputs, found 65",
        "b_listed: PyTorch cannot compile a call with a Writable array and a list of results",
    ]
    assert wide.c_fits(*[r(2)] * 64).shape == (2,)


# Each child is a new process to PyTorch, and saves the time of importing it.
IN_NEW_PROCESSES = """
import os, warnings, tabi, torch, torch._inductor.compile_fx
from support import described, vector

def compiled(result):
    ops = tabi.torch.register(described(f=([vector()], [result])), "cached")
    y = torch.compile(lambda x: ops.f(x).view(1, -1), fullgraph=True)(torch.ones(4))
    print(y.dtype, y.numel(), flush=True)

def many(count):
    module = described(**{f"f{i:04}": ([vector()], [vector()]) for i in range(count)})
    with warnings.catch_warnings(record=True) as caught:
        ops = tabi.torch.register(module, "many")
    print(ops.f1023(torch.ones(3)).numel(), hasattr(ops, "f1024"), caught[0].message, flush=True)

for step, given in (compiled, vector()), (compiled, vector(["sum", "n", 1], "i32")), (many, 1025):
    if os.fork() == 0:
        step(given)
        os._exit(0)
    os.wait()
"""


def test_a_new_signature_misses_the_cache_and_operators_run_out_by_name():
    done = python("-c", IN_NEW_PROCESSES, cwd=os.path.dirname(__file__))
    assert done.stdout.splitlines() == [
        "torch.float32 4",
        "torch.int32 5",
        "3 False not registered: f1024: PyTorch can have at most 1024 of tabi's operators from"
        " one library",
    ], done.stderr


def test_values_arrive_and_return():
    x = torch.arange(4.0)
    assert ops.shift(x, after=x, more=1).tolist() == [1, 12, 23, 34]
    assert ops.options(x, 4).tolist() == [4, 1, 2, 0.75, 0, 0, float("inf"), 9]
    given = ops.options(x, 8, [3, 4], [], True, "causal", -1.5, "abc")
    assert given.tolist() == [8, 3, 4, 0, 1, 1, -1.5, 3]
    keys, values = ops.append([x[:1], x[1:2]], [x[2:3], x[3:]], 7)
    assert [each.tolist() for each in keys + values] == [[0, 7], [1, 7], [2, -7], [3, -7]]
    assert ops.append([], [], 7) == ([], [])
    assert ops.convert_to(x).dtype == torch.half
    count, half = ops.count_true(torch.tensor([2, 0, 255], dtype=torch.uint8).view(torch.bool))
    assert (count.item(), count.dtype, half.item(), half.shape) == (2, torch.int64, 1, ())
    assert ops.positive(x - 1).tolist() == [1, 2]
    assert ops.scale(torch.empty(0, 3)).shape == (0, 3)


def test_layouts():
    x = r(3, 5)
    assert torch.equal(ops.pad_rows(x), x)
    y = ops.copy_columns(x)
    assert torch.equal(y, x)
    assert y.stride() == (1, 3)


def test_nothing_is_copied_and_outputs_are_torchs_own():
    written, x = r(4), r(4)
    y = ops.addresses(written, x)
    assert y.tolist() == [each.data_ptr() % 2**32 for each in (written, x, y)]
    for y in ops.scale(x), ops.twice(x, True), ops.twice(x, False):
        assert torch.equal(y, 2 * x)
        assert y.untyped_storage().resizable()


def test_a_layout_is_mended_and_nothing_is_cast():
    x = torch.arange(8.0)
    for given in x[::2], torch._neg_view(-x[::2]):
        assert ops.scale(given).tolist() == [0, 4, 8, 12]
    with raises(RuntimeError, "scale: args.x: "):
        torch.ops.strict.scale(x[::2])
    for device in "cpu", "meta":
        y = x.to(device)
        with raises(RuntimeError, "scale: args.x: element type must be f32, found f64"):
            ops.scale(y.double())
        with raises(RuntimeError, "total: args.parts[1]: element type must be f32, found i32"):
            ops.total([y[::2], y[:4].int()])
        with raises(RuntimeError, "add: args.b: element type must be"):
            ops.add(y.half(), y.double())


def test_an_input_that_overlaps_a_written_one_is_copied():
    def step(x):
        ops.reverse(x, x.clone())

    for call in torch.compile(step, fullgraph=True), lambda x: torch.ops.strict.reverse(x, x):
        x = torch.arange(4.0)
        call(x)
        assert x.tolist() == [3, 2, 1, 0]
    x = torch.arange(8.0)
    ops.reverse(x[1:5], x[::2])
    assert x.tolist() == [0, 6, 4, 2, 0, 5, 6, 7]


def test_a_disjoint_input_that_overlaps_another_is_copied():
    apart = described(f=([vector(disjoint=True), vector()], [vector()]))
    op, x = tabi.torch.register(apart, "apart").f, torch.ones(4)
    assert torch.compile(lambda x: op(x, x.clone()), fullgraph=True)(x).shape == (4,)
    assert op(x[1:], x[:3]).shape == (3,)
    with raises(ValueError, "must overlap no other argument"):
        apart.f(x, x)


def negated():
    return torch.tensor([1 + 2j]).conj().imag


def test_tensors_in_optional_lists_are_seen():
    assert ops.sum_firsts([negated()], []) == ops.sum_firsts(None, [None, negated()]) == -2
    for step in lambda x: ops.sum_firsts([x], []), lambda x: ops.sum_firsts(None, [None, x]):
        for each in compiled_and_not(lambda x, step=step: step(x) + x):
            with pytest.raises(Exception, match="derivative for mine::sum_firsts"):
                each(r(1, requires_grad=True)).backward()
        with raises(NotImplementedError, "forward AD with mine::sum_firsts"):
            torch.func.jvp(step, (r(1),), (r(1),))


def test_a_gradient_reaches_into_lists():
    gaps, parts = (["py_homogeneous_list", x] for x in (["optional", vector()], vector()))
    module = described(
        f=({"x": vector(), "gaps": gaps}, {"y": vector()}),
        df=({"grad_y": vector(), "gaps": gaps}, {"grad_gaps": parts}),
    )
    lists = tabi.torch.register(module, "lists", gradients={"f": "df"})
    x = r(3, requires_grad=True)
    lists.f(r(3), [None, x]).sum().backward()
    assert x.grad.shape == (3,)


def test_a_tensor_that_cannot_be_written_is_refused():
    with raises(RuntimeError, "args.sum: must be writable, found a view that is negated"):
        ops.accumulate(negated(), r(1))
    with torch.inference_mode():
        x = torch.zeros(1)
        ops.accumulate(x, negated())
    with raises(RuntimeError, "args.sum: must be writable, found an inference tensor outside"):
        ops.accumulate(x, torch.ones(1))
    assert x.item() == -2


def test_a_refused_call_leaves_no_mark():
    for x in r(4), r(4, device="meta"), TwoTensor(r(4), r(4)):
        with raises(RuntimeError, "accumulate: args.x: axis 0"):
            ops.accumulate(x, x[1:].clone().requires_grad_())
        assert (x._version, x.requires_grad) == (0, False)


def test_a_call_that_autograd_does_not_record_counts_one_write_unless_it_is_refused():
    x = torch.zeros(4)
    with raises(RuntimeError, "accumulate: args.x: axis 0"):
        ops.accumulate(x, torch.ones(3))
    assert x._version == 0
    for version, added in enumerate([torch.ones(4), torch.ones(8)[::2]], 1):  # the last is copied
        ops.accumulate(x, added)
        assert (x._version, x.tolist()) == (version, [version] * 4)


def freed():
    x = r(8)[2:]
    x.untyped_storage().resize_(0)
    return x


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ops.fails(r(2), False), "fails: it did not converge"),
        (lambda: ops.fails(r(2), True), "fails: threw an exception: out of luck"),
        (lambda: ops.add(r(2), r(3)), "add: args.b: axis 0 (n) must be 2 as in args.a axis 0"),
        (lambda: ops.append([r(2)], [], 1), "past_value: must be a list of 1 item, as past_key is"),
        (lambda: ops.append([r(2)], [r(3)], 1), "append: args.past[0].value: axis 0 (n) must be 2"),
        (lambda: ops.options(r(2), 5), "options: args.bits: must be"),
        (lambda: ops.options(r(2), 4, [1, 2, 3]), "options: args.stride: must have 2 items"),
        (lambda: ops.convert_to(r(2), torch.int8), "convert_to: args.dtype:"),
        (lambda: ops.scale(r(2).to_sparse()), "scale: args.x: the tensor must be dense"),
        (lambda: ops.scale(freed()), "scale: args.x: the tensor must be one that has storage"),
        (lambda: ops.scale(r(2).byte().view(torch.bits8)), "must be of an element type that tabi"),
        (lambda: ops.join(None, r(2)), "join: args[0]: must be an array, found null"),
        (lambda: ops.accumulate(r(4)[::2], r(2)), "accumulate: args.sum:"),
        (lambda: ops.on_gpu(r(2)), "on_gpu: args.x: must be on a CUDA device"),
    ],
)
def test_an_error_is_a_runtime_error_in_tabis_words(call, words):
    with raises(RuntimeError, words):
        call()


def test_calls_leak_nothing():
    x = r(1 << 14)

    def run(count):
        for _ in range(count):
            ops.append([x], [x + 1], 1)
            ops.shift(x, x + 1, None, 1.0)
            ops.twice(x, True)
            ops.options(x, 4, label="a" * (1 << 16))
            with pytest.raises(RuntimeError):
                ops.fails(x + 1, True)
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    before = run(100)
    assert run(3000) - before < 50_000  # KiB; a leak of one array a call would be 192,000


def test_a_recorded_write_leaks_nothing():
    class Heap(ctypes.Structure):
        _fields_ = [
            ("before", ctypes.c_size_t * 7),
            ("used", ctypes.c_size_t),
            ("after", ctypes.c_size_t * 2),
        ]

    heap = ctypes.CDLL(None).mallinfo2
    heap.restype = Heap
    x = r(4, requires_grad=True)

    def run(count):
        for _ in range(count):
            ops.accumulate(torch.zeros(4), x)
        return heap().used

    before = run(100)
    assert run(2000) - before < 20_000  # a string a call would be 96,000


@each_call
def test_opcheck(call):
    op, *args = call
    if op is ops.options:  # opcheck takes infinity for a difference
        args += [[1, 2], [], False, "none", 1.0]
    assert set(torch.library.opcheck(op.default, args).values()) == {"SUCCESS"}


@each_call
def test_meta_tensors(call):
    op, *args = call
    meta = torch.utils._pytree.tree_map_only(torch.Tensor, lambda x: x.to("meta"), args)
    if op is ops.positive:
        with raises(RuntimeError, "data-dependent shape"):
            op(*meta)
        return
    found, wanted = (torch.utils._pytree.tree_leaves([op(*x)]) for x in (meta, args))
    for a, b in zip(found, wanted, strict=True):
        assert a is b or (
            a.is_meta and (a.shape, a.stride(), a.dtype) == (b.shape, b.stride(), b.dtype)
        )


def test_tracing_refuses_in_the_same_words():
    with raises(RuntimeError, "pool: n % 4 == 0 fails: n = 6, from x axis 1"):
        ops.pool(r(4, 6, device="meta"), r(2, device="meta"))
    with pytest.raises(Exception, match="pool: n % 4 == 0 fails: n = 6, from x axis 1"):
        torch.compile(ops.pool, fullgraph=True, dynamic=True, backend="eager")(r(4, 6), r(2))


def test_a_gpu_kernel_can_be_traced():
    assert ops.on_gpu(r(3, device="meta")).is_meta
    with FakeTensorMode():
        assert ops.on_gpu(torch.empty(3, device="cuda:0")).device == torch.device("cuda:0")


def test_a_traced_result_is_on_its_inputs_device():
    anywhere = vector(device="any")
    devices = tabi.torch.register(described(f=([anywhere] * 2, [anywhere])), "devices")
    with FakeTensorMode() as mode:
        cpu, first, second = (
            FakeTensor(mode, r(3, device="meta"), torch.device(x))
            for x in ("cpu", "xpu:0", "xpu:1")
        )
        assert [devices.f(x, x).device for x in (cpu, second)] == [cpu.device, second.device]
        with raises(RuntimeError, "f: args[1]: device must be"):
            devices.f(first, second)
        with raises(RuntimeError, "scale: args.x: must be"):
            ops.scale(first)


def test_a_new_size_needs_no_new_compilation():
    def step(x, weight, cache):
        y, first, _ = ops.pool(ops.scale(x.sin()), weight)
        ops.accumulate(cache, first)
        (longer,), _ = ops.append([first], [cache], 1.0)
        return y.cos(), ops.head(ops.join(longer, weight), x.shape[0]), ops.copy_columns(x) + 1

    counter = CompileCounterWithBackend("inductor")
    compiled = torch.compile(step, fullgraph=True, dynamic=True, backend=counter)
    for rows, groups, width in (6, 2, 8), (15, 5, 12), (28, 4, 64):
        args = r(rows, width), r(groups), r(rows)
        copies = [each.clone() for each in args]
        torch.testing.assert_close(compiled(*args), step(*copies))
        torch.testing.assert_close(args[2], copies[2])
    assert counter.frame_count == 1


@pytest.mark.parametrize(("rows", "width"), [(6, 10), (6, 68), (7, 8)])
def test_conditions_become_guards(rows, width):
    compiled = torch.compile(
        lambda *args: ops.pool(*args), fullgraph=True, dynamic=True, backend="eager"
    )
    compiled(r(6, 8), r(3))
    with pytest.raises(torch._dynamo.exc.TorchRuntimeError, match="pool: "):
        compiled(r(rows, width), r(3))


def test_export_keeps_a_dynamic_batch():
    model = Calling(lambda x, y: (ops.scale(x), ops.join(y, y), ops.pool(x, torch.ones(1))[0]))
    batch = Dim("batch")
    program = export(model, (r(3, 8), r(3)), dynamic_shapes=(({0: batch}, {0: batch}),))
    assert "mine.scale" in program.graph_module.code
    args = r(9, 8), r(9)
    torch.testing.assert_close(program.module()(*args), model(*args))


def test_sizes_that_depend_on_data():
    def step(x):
        kept = ops.positive(x)
        return ops.add(ops.scale(kept), kept), ops.join(kept, x)

    compiled = torch.compile(step, fullgraph=True, backend="aot_eager")
    for x in r(9), r(9):
        torch.testing.assert_close(compiled(x), step(x))


@pytest.mark.parametrize("name", ELEMENT_TYPES)
def test_each_element_type(name):
    if name == "float8_e8m0fnu" and torch.__version__ < "2.11":
        pytest.skip("the stable ABI of PyTorch 2.10 lacks this type")
    given = torch.tensor([1.0, 2.0]).to(getattr(torch, name))
    y = ops.same(given)
    assert (y.dtype, y.tolist()) == (given.dtype, given.tolist())
    assert ops.same(given.to("meta")).dtype == given.dtype
