"""Kernels for schemas that exist. The first four are torchvision's and vLLM's own."""

import itertools
import os
import types

import pytest
import tabi
import torch
from support import described, raises, vector
from torch._subclasses.fake_tensor import FakeTensorMode
from torch_ops import compiled_and_not, forget_compilations, r

pytestmark = pytest.mark.usefixtures(forget_compilations.__name__)

k = tabi.load(os.environ["LIBRARY"])
library, numbers = torch.library.Library("public", "DEF"), itertools.count()
POOLING = "Tensor rois, float spatial_scale, SymInt pooled_height, SymInt pooled_width"
for each in [
    "nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor",
    "fused_add_rms_norm(Tensor! input, Tensor! residual, Tensor weight, float epsilon) -> ()",
    f"roi_align(Tensor input, {POOLING}, int sampling_ratio, bool aligned) -> Tensor",
    f"_roi_align_backward(Tensor grad, {POOLING}, SymInt batch_size, SymInt channels,"
    " SymInt height, SymInt width, int sampling_ratio, bool aligned) -> Tensor",
]:
    library.define(each)
tabi.torch.implement("public::nms", k.nms)
tabi.torch.implement("public::fused_add_rms_norm", k.add_norm)
tabi.torch.implement("public::_roi_align_backward", k.roi_align_backward)
tabi.torch.implement("public::roi_align", k.roi_align, gradient="public::_roi_align_backward")
ops = torch.ops.public


def implemented(schema, *kernels):
    name = f"op{next(numbers)}{schema.partition('(')[0]}"
    library.define(name + schema[schema.index("(") :])
    for kernel in kernels:
        tabi.torch.implement(f"public::{name}", kernel)
    packet, _, overload = name.partition(".")
    return getattr(getattr(ops, packet), overload or "default")


def passes_opcheck(op, *args):
    return set(torch.library.opcheck(op, args).values()) == {"SUCCESS"}


def test_a_result_that_depends_on_the_data():
    boxes = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 5], [9, 9, 12, 12]])
    scores = torch.tensor([0.5, 0.9, 0.7])
    for step in compiled_and_not(lambda *args: boxes[ops.nms(*args)][:, 3]):
        assert step(boxes, scores, 0.5).tolist() == [5, 12]
        assert step(boxes, scores, 0.9).tolist() == [5, 12, 4]
    assert passes_opcheck(ops.nms.default, boxes, scores, 0.5)
    with raises(RuntimeError, "nms: args.scores: axis 0 (n) must be 3"):
        ops.nms(boxes, r(2), 0.5)


def test_an_operator_that_writes_in_place():
    def step(x, residual, weight):
        ops.fused_add_rms_norm(x, residual, weight, 1e-5)
        return x + 1

    for each in compiled_and_not(step):
        x, residual, weight = r(3, 8), r(3, 8), r(8)
        total = x + residual
        wanted = torch.rms_norm(total, [8], weight, 1e-5)
        torch.testing.assert_close(
            (each(x, residual, weight), x, residual), (wanted + 1, wanted, total)
        )
    assert passes_opcheck(ops.fused_add_rms_norm.default, r(3, 8), r(3, 8), r(8), 1e-5)
    with raises(RuntimeError, "derivative for public::fused_add_rms_norm"):
        step(r(3, 8), r(3, 8), r(8, requires_grad=True)).sum().backward()


def test_a_backward_pass_that_takes_sizes_and_not_the_input():
    rois = torch.tensor([[1, 0.5, 0.5, 3.5, 2.5], [0, 1, 0, 3, 2]], dtype=torch.float64)

    def step(x):
        return ops.roi_align(x, rois, 1.0, 2, 3, 1, True)

    x = r(2, 2, 4, 5, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(step, x)
    y = step(x)  # PyTorch 2.10 frees what is saved along with the result
    assert [each is rois for each in y.grad_fn.saved_tensors if each is not None] == [True]
    compiled = torch.compile(step, fullgraph=True, dynamic=True, backend="aot_eager")
    for shape in (2, 3, 4, 6), (4, 5, 7, 8):
        x = r(*shape, dtype=torch.float64, requires_grad=True)
        torch.testing.assert_close(*(torch.autograd.grad(f(x).sum(), x) for f in (compiled, step)))
    assert passes_opcheck(ops.roi_align.default, x, rois, 1.0, 2, 3, 1, True)


def test_numbers_stay_numbers():
    op = implemented("(Tensor x, int limit) -> (bool, SymInt, float)", k.summary)
    assert [(type(x), x) for x in op(torch.ones(3), 2)] == [(bool, True), (int, -3), (float, 3)]
    mixed = implemented("(Tensor x, int limit) -> (Tensor, int, Tensor)", k.summary)
    assert [type(x) for x in mixed(torch.ones(3), 2)] == [torch.Tensor, int, torch.Tensor]
    with raises(RuntimeError, "summary: args.limit: "):
        op(torch.ones(3), -1)
    symbolic = implemented("(Tensor x, int limit) -> (Tensor, SymInt, Tensor)", k.summary)
    for each in op, symbolic:
        step = torch.compile(
            lambda x, f=each: x * f(x, 0)[1], fullgraph=each is symbolic, backend="aot_eager"
        )
        assert [step(torch.ones(n)).tolist() for n in (1, 2)] == [[-1], [-2, -2]]


def test_keywords_defaults_overloads_and_an_input_that_comes_back():
    schema = ".own(Tensor(a!) self, float? value=None, *, ScalarType dtype=half) -> Tensor(a!)"
    op, x = implemented(schema, k.fill), torch.zeros(2)
    assert op(x) is x
    assert (x.tolist(), op(x, 3, dtype=torch.float32).tolist()) == ([1, 1], [3, 3])
    meta = x.to("meta")
    assert op(meta) is meta
    for each in x, meta:
        with raises(RuntimeError, "fill: args.dtype: "):
            op(each, dtype=torch.int8)
    with raises(RuntimeError, "derivative for public::op"):
        op(r(2, requires_grad=True) * 2).sum().backward()


def test_a_list_may_have_fewer_gaps_than_the_signature_allows():
    assert implemented("(Tensor[] all) -> float", k.first_of)([torch.ones(1)]) == 1
    assert implemented("(Tensor?[] all) -> float", k.first_of)([torch.ones(1), None]) == 1


def test_each_kernel_serves_the_devices_of_its_signature():
    gpu, anywhere = vector(device="cuda"), vector(device="any")
    kernels = described(
        host=([vector()], [vector()]), gpu=([gpu], [gpu]), both=([anywhere], [anywhere])
    )

    def devices(op):
        has = torch._C._dispatch_has_kernel_for_dispatch_key
        return [key for key in ("CPU", "CUDA") if has(op.name(), key)]

    schema = "(Tensor x) -> Tensor"
    assert devices(implemented(schema, kernels.host)) == ["CPU"]
    assert devices(implemented(schema, kernels.gpu)) == ["CUDA"]
    assert devices(implemented(schema, kernels.both)) == ["CPU", "CUDA"]
    op = implemented(schema, kernels.gpu, kernels.host)
    with FakeTensorMode():
        assert [op(torch.empty(3, device=x)).device.type for x in ("cpu", "cuda")] == [
            "cpu",
            "cuda",
        ]


def test_a_librarys_own_fake_kernel_and_gradient_stay():
    name = library.define("own(Tensor x) -> (Tensor, Tensor)")
    torch.library.register_fake(
        "public::own", lambda x: (x.new_empty(7), x.new_empty(1)), lib=library
    )
    torch.library.register_autograd("public::own", lambda ctx, dy, _: 7 * dy, lib=library)
    tabi.torch.implement(f"public::{name}", k.norm)
    x = r(2, requires_grad=True)
    ops.own(x)[0].sum().backward()
    assert (x.grad.tolist(), ops.own(x.to("meta"))[0].shape) == ([7, 7], (7,))


@pytest.mark.filterwarnings("ignore:Warning only once")
def test_a_second_kernel_brings_its_own_shapes():
    kernels = described(same=([vector()], [vector()]), more=([vector()], [vector(["sum", "n", 1])]))
    op = implemented("(Tensor x) -> Tensor", kernels.same, kernels.more)
    assert op(r(3)).shape == op(r(3, device="meta")).shape == (4,)
    assert op.tags.count(torch.Tag.cudagraph_unsafe) == 1


def test_an_operator_that_waits_for_a_fake_kernel_gets_one(monkeypatch):
    torch.library.custom_op(
        "public::made", lambda x: None, mutates_args=(), schema="(Tensor x) -> (Tensor, Tensor)"
    )
    tabi.torch.implement("public::made", k.norm)
    # As after `set_python_module` in C++.
    monkeypatch.setattr(torch._C, "_dispatch_pystub", lambda *args: ("library.meta", ""))
    for op in ops.made, implemented("(Tensor x) -> (Tensor, Tensor)", k.norm):
        assert op(r(3, device="meta"))[0].shape == (3,)


def test_a_gradient_replaces_one_for_a_device():
    kernels = described(
        f=({"x": vector()}, {"y": vector()}), df=({"grad_y": vector()}, {"grad_x": vector()})
    )
    library.define("plain(Tensor x) -> Tensor")
    library.impl("plain", lambda x: 1 / 0, "AutogradCPU")
    tabi.torch.implement(
        "public::plain", kernels.f, gradient=implemented("(Tensor g) -> Tensor", kernels.df).name()
    )
    x = r(3, requires_grad=True)
    assert torch.autograd.grad(ops.plain(x), x, r(3))[0].shape == (3,)


def test_a_schema_that_is_defined_anew_with_other_inputs_is_refused():
    brief = torch.library.Library("anew", "FRAGMENT")
    brief.define("f(Tensor x) -> (Tensor, Tensor)")
    tabi.torch.implement("anew::f", k.norm)
    del brief
    torch.library.define("anew::f", "(int n, Tensor x) -> (Tensor, Tensor)")
    with raises(RuntimeError, "anew::f: it has been defined anew since it got its kernel"):
        torch.ops.anew.f(1, r(2))


@pytest.mark.parametrize("name", ["scale", "scale_too.other"])
def test_a_schema_that_is_defined_anew_with_other_types_is_refused(name):
    def call():
        packet, _, overload = name.partition(".")
        return getattr(getattr(torch.ops.anew, packet), overload or "default")(torch.ones(1), 3)

    for kind in "float", "int", "float", "int":
        brief = torch.library.Library("anew", "FRAGMENT")
        brief.define(f"{name}(Tensor x, {kind} factor) -> Tensor")
        if kind == "float":
            tabi.torch.implement(f"anew::{name}", tabi.load(os.environ["PLUGIN"]).scale)
            assert call().item() == 3
        else:
            with raises(RuntimeError, "call implement again"):
                call()
        del brief


NMS = "(Tensor dets, Tensor scores, float iou_threshold)"


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ("(Tensor dets, Tensor scores) -> Tensor", "the schema has 2 inputs, and the signature 3"),
        (
            "(Tensor scores, Tensor dets, float t) -> Tensor",
            "scores: the schema has it where the signature has dets",
        ),
        ("(Tensor a, Tensor b, int t) -> Tensor", "t: the schema has int, and the signature float"),
        ("(Tensor a, Tensor b, Scalar t) -> Tensor", "t: the schema has Scalar, and the"),
        (
            "(Tensor a, Tensor? b, float t) -> Tensor",
            "b: the schema has Tensor?, and the signature Tensor",
        ),
        ("(Tensor[] a, Tensor b, float t) -> Tensor", "a: the schema has Tensor[], and the"),
        (
            "(Tensor! a, Tensor b, float t) -> Tensor",
            "a: the schema writes it, and the signature's is not Writable",
        ),
        (f"{NMS} -> ()", "the schema has 0 results, and the signature 1"),
        (f"{NMS} -> int", "result 0: the schema has int, and the signature Tensor"),
        ("(Tensor(a) x, Tensor y, float t) -> Tensor(a)", "result 0: the schema has a view"),
    ],
)
def test_a_schema_that_does_not_agree_is_refused_with_both(schema, words):
    name = library.define(f"op{next(numbers)}{schema}")
    with raises(ValueError, words) as refusal:
        tabi.torch.implement(f"public::{name}", k.nms)
    assert f"\n  schema:    public::{name}(" in str(refusal.value)
    assert "\n  signature: nms(dets: f32[n,4], scores: f32[n], " in str(refusal.value)
    assert not torch._C._dispatch_has_kernel_for_dispatch_key(f"public::{name}", "CPU")


def test_other_mistakes_are_refused():
    with raises(ValueError, "input: the schema only reads it, and the signature's is Writable"):
        implemented("(Tensor input, Tensor! residual, Tensor w, float e) -> ()", k.add_norm)
    for name in "public::absent", "nms", None:
        with raises(ValueError, "expected an operator that is defined, such as"):
            tabi.torch.implement(name, k.nms)
    with raises(
        ValueError, "public::nms.out: expected a dot and one of its overloads, ['default']"
    ):
        tabi.torch.implement("public::nms.out", k.nms)
    with raises(ValueError, "result 0: the schema has SymBool, and the signature bool"):
        implemented("(Tensor x, int limit) -> (SymBool, int, float)", k.summary)
    with raises(TypeError, "expected a tabi.Function, got"):
        tabi.torch.implement("public::nms", print)
    with raises(ValueError, "gradient: expected an operator with one of tabi's kernels"):
        tabi.torch.implement("public::nms", k.nms, gradient="aten::sin")


# Gradients by name

norms = tabi.torch.register(
    types.SimpleNamespace(norm=k.norm, back=k.norm_gradient), "norms", gradients={"norm": "back"}
)


def test_only_what_a_gradient_names_is_saved():
    def step(x):
        y, rstd = norms.norm(x)
        return y.relu_(), rstd

    x = r(5, requires_grad=True)
    wanted = torch.autograd.grad((x / x.norm()).relu().sum(), x)
    for each in compiled_and_not(step):
        torch.testing.assert_close(torch.autograd.grad(each(x)[0].sum(), x), wanted)


def test_an_output_whose_gradient_is_not_taken_may_not_reach_the_loss():
    for step in compiled_and_not(lambda x: norms.norm(x)):
        y, rstd = step(r(5, requires_grad=True))
        with raises(RuntimeError, "norm_gradient takes no grad_rstd, and the loss depends on it"):
            (y * rstd).sum().backward()
    with raises(RuntimeError, "norm_gradient takes no grad_rstd"):  # which varies zeros
        torch.autograd.functional.jvp(lambda x: norms.norm(x)[1], r(5), r(5))


def test_a_gradient_gets_zeros_for_an_unused_output_and_any_dim():
    extent = ["extent", "m"]
    module = described(
        f=({"x": vector(["product", 2, "m"])}, {"a": vector("m"), "b": vector("m")}),
        df=(
            {"m": extent, "grad_b": vector("m"), "grad_a": vector("m")},
            {"grad_x": vector(["product", 2, "m"])},
        ),
    )
    f = tabi.torch.register(module, "halves", gradients={"f": "df"}).f
    for step in compiled_and_not(lambda x: f(x)[1]):
        x = r(6, requires_grad=True)
        assert torch.autograd.grad(step(x).sum(), x)[0].shape == (6,)


@pytest.mark.parametrize(
    ("inputs", "outputs", "words"),
    [
        (
            [vector(), vector()],
            [vector()],
            "args[0]: expected one of the names ['grad_y', 'x', 'y', 'n'], got 'arg0'",
        ),
        (
            {"grad_y": vector()},
            [vector()],
            """results[0]: expected one of the names ['grad_x'], as in Named<"grad_x", Out<...>>""",
        ),
        (
            {"x": vector()},
            {"grad_x": vector()},
            "expected the gradient of an output, such as grad_y",
        ),
        (
            {"grad_y": vector(), "x": "f32"},
            {"grad_x": vector()},
            "args.x: expected array, got float",
        ),
        (
            {"grad_y": vector(writable=True)},
            {"grad_x": vector()},
            "neither may have a Writable array",
        ),
    ],
)
def test_a_gradient_with_other_names_is_refused(inputs, outputs, words):
    module = described(f=({"x": vector()}, {"y": vector()}), df=(inputs, outputs))
    with raises(ValueError, f"gradients: df, for f: {words}"):
        tabi.torch.register(module, "unnamed", gradients={"f": "df"})


def test_a_gradient_must_take_what_may_be_absent():
    module = described(
        f=({"x": vector(), "s": ["optional", "f64"]}, {"y": vector()}),
        df=({"grad_y": vector(), "s": "f64"}, {"grad_x": vector()}),
    )
    with raises(ValueError, "args.s: expected an Optional, as f has"):
        tabi.torch.register(module, "unnamed", gradients={"f": "df"})
