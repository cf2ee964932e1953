"""A plugin with TABI_TORCH_LIBRARY, in processes that cannot import tabi."""

import os
import shutil
from pathlib import Path

import pytest
from support import PLUGIN, python, raises
from tabi._bundle import bundle

LIBRARY = Path(os.environ["LIBRARY"])
ALONE = """if True:
    import ctypes, importlib.util, os, sys
    assert importlib.util.find_spec("tabi") is None
    if sys.argv[1] == "early":
        ctypes.CDLL(os.path.abspath("first/libpackage_library.so"))
    import torch

    def fails(call):
        try:
            call()
        except (ImportError, RuntimeError) as error:
            return str(error).splitlines()[0]

    def needing_grad(*shape):
        return torch.ones(shape, requires_grad=True)
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """`first` and `second` are packages, each with a copy of the plugin."""
    folder = tmp_path_factory.mktemp("alone")
    for name in "first", "second":
        bundle(LIBRARY, folder / name)
        shutil.copy(LIBRARY, folder / name)

    def lines(code, order="late"):
        env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        done = python("-c", ALONE + code, order, cwd=folder, env=env)
        assert done.returncode == 0, done.stderr
        assert "not registered: gives_text: results[0]: PyTorch has no place" in done.stderr
        return done.stdout.splitlines()

    return lines


def test_loading_it_defines_the_operators_and_autograd_is_never_wrong(run):
    assert run("""
    torch.ops.load_library("first/libpackage_library.so")
    ops, x = torch.ops.ported, torch.zeros(2)
    print(ops.nms.default._schema)
    ops.fill(x, 3)
    print(x.tolist(), x._version)
    print(fails(lambda: ops.norm(needing_grad(2))[0].sum().backward()))
    print(fails(lambda: ops.fill(needing_grad(2) * 2)))
    print(fails(lambda: ops.first_of([torch._neg_view(x)])))""") == [
        "ported::nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor",
        "[3.0, 3.0] 1",
        "derivative for ported::norm is not implemented",
        "fill: args.x: without the library's Python package, the tensor must not require a"
        " gradient",
        "first_of: args.all: without the library's Python package, the tensor must not be negated"
        " or conjugated",
    ]


def test_its_package_does_the_rest_even_if_the_plugin_was_loaded_before_pytorch(run):
    code = """
    import first, second
    ops = first.load(gradients={"norm": "norm_gradient"})
    assert ops is torch.ops.ported is first.load()
    ops.norm(x := needing_grad(1))[0].backward()
    tags = [each.name for each in ops.norm.default.tags]
    print(x.grad, ops.norm(torch.ones(3, device="meta"))[0].shape, tags)
    ops.add_norm(y := torch.ones(1, 2), torch.ones(1, 2), needing_grad(2))
    print(fails(lambda: y.sum().backward()))
    torch.library.define("old::sum", "(Tensor x, int limit=0) -> (bool, int, float)")
    first.implement("old::sum", "summary")
    print(torch.ops.old.sum(x), ops.summary(x, 0)[0])
    print(fails(second.load).partition(",")[0].split()[-2:])"""
    assert run(code, "early") == [
        "tensor([0.]) torch.Size([3]) ['pt2_compliant_tag', 'cudagraph_unsafe']",
        "derivative for ported::add_norm is not implemented",
        "(True, -1, 1.0) tensor(True)",
        "['exists', 'already']",
    ]


def test_a_plugin_without_the_macro_is_refused(tmp_path):
    with raises(ImportError, "expected a plugin with TABI_TORCH_LIBRARY, found none in it"):
        bundle(Path(PLUGIN), tmp_path)
