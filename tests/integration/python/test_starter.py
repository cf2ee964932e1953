"""examples/kernels/starter, built as its author would against the installed package."""

import os
import shutil
from pathlib import Path

import pytest
from support import python

EXAMPLES = Path(__file__).parents[3] / "examples"
STARTER = EXAMPLES / "kernels" / "starter"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs Python outside the checkout, with the starter's wheel installed."""
    folder = tmp_path_factory.mktemp("starter")
    shutil.copytree(STARTER, folder / "project")
    env = os.environ | {"PYTHONPATH": f"{os.environ['PYTHONPATH']}{os.pathsep}{folder / 'site'}"}

    def checked(*args):
        done = python(*args, cwd=folder, env=env)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    checked("-m", "pip", "wheel", "./project", "--no-build-isolation", "--no-deps")
    (wheel,) = folder.glob("my_kernels-1.0-py3-none-*.whl")
    checked("-m", "pip", "install", wheel, "--no-deps", "--target", "site")
    return checked


def test_its_build_files_are_short():
    files = [STARTER / name for name in ("pyproject.toml", "CMakeLists.txt")]
    assert sum(len(file.read_text().splitlines()) for file in files) < 20


def test_every_host_gives_the_same_numbers(run):
    said = run(EXAMPLES / "frameworks" / "every_host.py", os.environ["ENGINE"])
    assert said == "NumPy, PyTorch, JAX, C++, ONNX give the same 210 numbers\n"


def test_its_gradient_is_that_of_pytorchs_own_norm(run):
    code = """if True:
        import my_kernels as kernels, tabi, torch
        ops = tabi.torch.register(kernels, "mine", gradients={"rms_norm": "rms_norm_gradient"})
        x, weight = torch.randn(2, 3, 8, requires_grad=True), torch.randn(8, requires_grad=True)
        ours, theirs = ops.rms_norm(x, weight), torch.rms_norm(x, [8], weight, 1e-6)
        both = [(y, *torch.autograd.grad(y.sin().sum(), (x, weight))) for y in (ours, theirs)]
        torch.testing.assert_close(*both)
        print("close")"""
    assert run("-c", code) == "close\n"


def test_it_is_an_ordinary_package(run):
    code = """if True:
        import importlib.metadata, importlib.util, pickle, my_kernels
        print(importlib.util.find_spec("my_kernels").name, end=" ")
        print(importlib.metadata.requires("my-kernels"))
        print(pickle.loads(pickle.dumps(my_kernels.rms_norm)) is my_kernels.rms_norm)"""
    assert run("-c", code) == "my_kernels ['tabi']\nTrue\n"


def test_stubs_of_the_package(run):
    assert "def rms_norm(x: _tabi.ArrayLike, " in run("-m", "tabi", "stubs", "-m", "my_kernels")
