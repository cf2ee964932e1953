"""examples/kernels/starter, built as its author would against the installed package."""

import os
import shutil
from pathlib import Path

import pytest
import tabi
from support import python

EXAMPLES = Path(__file__).parents[3] / "examples"
QUICK = "-Ccmake.build-type=None"  # .ci/platforms builds it optimised
STARTER = EXAMPLES / "kernels" / "starter"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs Python outside the checkout, with the starter's wheel installed."""
    folder = tmp_path_factory.mktemp("starter")
    shutil.copytree(STARTER, folder / "project")
    env = os.environ | {"PYTHONPATH": f"{os.environ['PYTHONPATH']}{os.pathsep}{folder / 'site'}"}

    def checked(*args, with_tabi=True):
        done = python(*args, cwd=folder, env=env | ({} if with_tabi else {"PYTHONPATH": "site"}))
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    checked("-m", "pip", "wheel", "./project", "--no-build-isolation", "--no-deps", QUICK)
    (wheel,) = folder.glob("my_kernels-1.0-py3-none-*.whl")
    checked("-m", "pip", "install", wheel, "--no-deps", "--target", "site")
    return checked


def test_its_build_files_are_short():
    files = [STARTER / name for name in ("pyproject.toml", "CMakeLists.txt")]
    assert sum(len(file.read_text().splitlines()) for file in files) < 20


def test_a_python_without_tabi_is_refused_before_anything_is_compiled(tmp_path):
    options = QUICK, f"-Ccmake.define.tabi_DIR={tabi.get_cmake_dir()}"
    command = "-m", "pip", "wheel", STARTER, "--no-build-isolation", "--no-deps", *options
    done = python(*command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": ""})
    assert "cannot import tabi" in " ".join((done.stdout + done.stderr).split())
    assert "Building CXX" not in done.stdout + done.stderr


def test_every_host_gives_the_same_numbers(run):
    said = run(EXAMPLES / "frameworks" / "every_host.py", os.environ["ENGINE"])
    assert said == "NumPy, PyTorch, JAX, C++, ONNX give the same 210 numbers\n"


def test_it_needs_only_pytorch(run):
    assert run(Path(__file__).with_name("starter_alone.py"), with_tabi=False) == "passed\n"


def test_the_check_command_takes_its_name(run):
    said = run("-m", "tabi", "check", "-m", "my_kernels", "rms_norm", "--examples", "5")
    assert said.endswith("1 passed\n")
    assert "or -m before a module's name" in python("-m", "tabi", "check", "my_kernels").stderr


def test_a_type_checker_knows_its_operators(run):
    code = """import torch, my_kernels
reveal_type(my_kernels.ops.paged_attention)
my_kernels.ops.rms_norm(torch.ones(1), torch.ones(1), eps="small")  # type: ignore[arg-type]"""
    # PyTorch's own types take a minute to read.
    options = "--warn-unused-ignores", "--config-file", "mypy.ini", "-c", code
    run("-c", "open('mypy.ini', 'w').write('[mypy]\\n[mypy-torch.*]\\nfollow_imports = skip')")
    said = run("-m", "mypy", *options, with_tabi=False)
    assert "table_indptr: Any, table_indices: Any, table_lengths: Any) -> tuple[Any, Any]" in said
