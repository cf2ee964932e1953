import array
import importlib.metadata
import inspect
import os
import pydoc
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tabi
import torch
from support import PLUGIN, k, python, raises, strict

x = np.arange(4, dtype="f")


def test_it_is_the_installed_package_with_one_version():
    assert Path(tabi.__file__).parent.with_name(f"tabi-{tabi.__version__}.dist-info").is_dir()
    assert importlib.metadata.version("tabi") == tabi.__version__
    needs = [each for each in importlib.metadata.requires("tabi") if "extra" not in each]
    assert needs == ["numpy>=1.26"]
    assert Path(tabi.__file__).with_name("py.typed").exists()


def test_it_carries_what_builds_a_plugin():
    for header in "tabi/tabi.hpp", "dlpack/dlpack.h":
        assert Path(tabi.get_include(), header).is_file()
    assert Path(tabi.get_cmake_dir(), "tabiConfig.cmake").is_file()
    assert python("-m", "tabi", "include").stdout == tabi.get_include() + "\n"
    assert python("-m", "tabi", "cmake-dir").stdout == tabi.get_cmake_dir() + "\n"


def test_an_outside_project_links_this_pythons_libtorch(tmp_path):
    (tmp_path / "main.cpp").write_text(
        'extern "C" int aoti_torch_device_type_cpu();\n'
        "int main() { return aoti_torch_device_type_cpu(); }"
    )
    (tmp_path / "CMakeLists.txt").write_text(
        """cmake_minimum_required(VERSION 3.25)
        project(outside CXX)
        find_package(tabi CONFIG REQUIRED COMPONENTS torch)
        add_executable(main main.cpp)
        target_link_libraries(main PRIVATE tabi::torch)"""
    )
    options = f"-Dtabi_DIR={tabi.get_cmake_dir()}", f"-DPython_EXECUTABLE={sys.executable}"
    for command in ["cmake", ".", *options], ["cmake", "--build", "."], ["./main"]:
        subprocess.run(command, cwd=tmp_path, check=True)


def test_frameworks_are_imported_on_use():
    code = f"""if True:
        import sys, numpy, tabi
        tabi.load({PLUGIN!r}).scale(numpy.ones(2))
        print("torch" in sys.modules, "jax" in sys.modules, tabi.jax.function.__name__)"""
    assert python("-c", code).stdout == "False False function\n"


def test_functions_have_their_names_defaults_and_docs():
    assert str(inspect.signature(k.head)) == "(x: 'f32[n]', count: 'extent<m>' = 2) -> 'f32[m]'"
    assert isinstance(k.scale, tabi.Function)
    page = pydoc.plain(pydoc.render_doc(k))
    assert "scale(x: " in page
    assert 'Multiplies by a "factor"' in page
    assert k.scale(x, factor=3).tolist() == [0, 3, 6, 9]
    assert getattr(k, 'odd name"')(x + 1) == 1


@pytest.mark.parametrize("xp", [np, torch, jnp], ids=lambda xp: xp.__name__)
def test_a_result_has_the_callers_type(xp):
    given = xp.asarray(x)
    y = k.scale(given)
    assert type(y) is type(given)
    assert y.tolist() == [0, 2, 4, 6]


def test_a_jax_array_is_never_written():
    with raises(ValueError, "accumulate: args.sum: must be writable"):
        k.accumulate(jnp.zeros(4), x)


def test_a_result_is_on_the_jax_device_of_its_arguments():
    code = f"""if True:
        import jax, tabi
        k, x = tabi.load({PLUGIN!r}), jax.numpy.arange(4.0)
        there = jax.device_put(x, jax.devices()[1])
        (layer,) = k.append(k.append([dict(key=there, value=there)], 1.0), 1.0)
        for y in k.scale(x), k.scale(there), k.add(x, there), layer["key"]:
            print(y.device.id, end=" ")
        print((k.scale(there) + k.scale(x)).tolist(), k.scale(there).committed)"""
    done = python("-c", code, env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"})
    assert done.stdout == "0 1 1 1 [0.0, 4.0, 8.0, 12.0] True\n", done.stderr


@pytest.mark.parametrize("transform", [jax.jit, jax.vmap, jax.grad], ids=lambda f: f.__name__)
def test_jaxs_tracers_are_refused(transform):
    with raises(TypeError, "scale: args.x: "):
        transform(lambda x: k.scale(x).sum())(jnp.ones((2, 4)))


def test_a_path_may_be_any_name(tmp_path):
    path = Path(shutil.copy(PLUGIN, tmp_path / "lib é\udcff.v2.so"))
    assert tabi.load(path).scale(x).tolist() == [0, 2, 4, 6]
    assert tabi.load(PLUGIN, release_gil=True).scale.release_gil


def test_a_file_that_is_no_plugin_is_refused(tmp_path):
    with raises(FileNotFoundError, str(tmp_path / "none.so")):
        tabi.load(tmp_path / "none.so")
    (tmp_path / "text.so").write_text("no library")
    with raises(OSError, "text.so"):
        tabi.load(tmp_path / "text.so")
    with raises(ValueError, "null"):
        tabi.load("a\0b")


class Computed:
    def __array__(self, dtype=None, copy=None):
        if copy is False:
            raise ValueError("it is made on request")
        return x.copy()


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (x.astype("d"), "element type must be f32, found f64"),
        (np.arange(8, dtype="f")[::2], "stride"),
        (torch.arange(8.0)[::2], "stride"),
        (x.tolist(), "must be an array, found a list"),
        (x.astype(">f"), "byte order"),
        (Computed(), "it is made on request"),
    ],
)
def test_without_conversion_a_cast_or_a_copy_is_refused(given, words):
    assert len(np.asarray(k.scale(given))) == 4
    with pytest.raises((TypeError, ValueError), match=f"^scale: args.x: .*{words}"):
        strict.scale(given)


def test_without_conversion_what_fits_is_shared():
    written = array.array("f", x)
    low = strict.addresses(written, x)
    assert low[:2].tolist() == [written.buffer_info()[0] % 2**32, x.ctypes.data % 2**32]


def test_without_conversion_a_type_variable_has_one_type():
    for other, words in ("e", "must be f32 as in args.a"), ("d", "found f64"):
        with raises(TypeError, words):
            strict.add(x, x.astype(other))


def test_conversion_can_be_set_for_one_function():
    scale = tabi.load(PLUGIN).scale
    assert scale.convert
    scale.convert = False
    with raises(TypeError, "found f64"):
        scale(x.astype("d"))
    with raises(TypeError, "must be True or False"):
        scale.convert = "no"
