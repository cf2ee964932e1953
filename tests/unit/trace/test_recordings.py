"""Python's safetensors opens tabi's recordings, and `tabi replay` runs those that it writes."""

import json
import os
import subprocess
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors import deserialize, safe_open
from safetensors.numpy import load_file, save_file

VERSION1 = Path(__file__).parent / "data" / "version1.safetensors"


@pytest.fixture(params=["new", "version 1"])
def sample(request, tmp_path):
    """The call of record_sample in support.hpp."""
    if request.param == "version 1":
        return VERSION1
    path = tmp_path / "sample.safetensors"
    command = [os.environ["TABI_TESTS"], "a recording holds every kind of value*"]
    subprocess.run(command, env={**os.environ, "TABI_TRACE_SAMPLE": str(path)}, check=True)
    return path


def test_tensors_are_named_by_path(sample):
    expected = {
        "args.x": np.float32([[1, 4], [2, 5], [3, 6]]),
        "args.steps": np.int64([41]),
        "after.args.steps": np.int64([42]),
        'args["extra.0"]["bf16"]': np.array([-2, 0, 1], ml_dtypes.bfloat16),
        'args["extra.0"]["bool"]': np.array(True),
        'args["extra.0"]["empty"]': np.zeros((0, 2), np.uint16),
        'args["extra.0"]["i4"]': np.uint8([0x0E, 0x01]),
        "results[0].sums": np.float32([2.5, 3.5, 4.5]),
    }
    tensors = load_file(sample)
    assert tensors.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(tensors[name], array, strict=True)


def test_metadata_is_as_documented(sample):
    with safe_open(sample, "np") as file:
        metadata = file.metadata()
        crc = zlib.crc32(file.get_tensor("args.x").tobytes())
    assert metadata["tabi.version"] == ("1" if sample == VERSION1 else "2")
    assert json.loads(metadata["tabi.signature"])["a"][0][:2] == ["named", "x"]
    checked = metadata["tabi.signature"] + metadata["tabi.call"]
    assert int(metadata["tabi.crc32"]) == zlib.crc32(checked.encode())

    call = json.loads(metadata["tabi.call"])
    x, options, steps, extra = call["args"]
    assert call["function"] == "sample"
    assert x == {"tensor": "args.x", "crc32": crc, "dtype": "f32", "shape": [3, 2]}
    assert dict(options["dict"]) == {"limit": None, "mode": "fast é", "scale": 0.5}
    assert steps["after"]["tensor"] == "after.args.steps"
    assert extra["dict"][0] == [{"bytes": "225c0aff"}, {"bytes": "c3"}]
    finite = [True, None, -(2**63), 2**64 - 1, 0.1, -0.0, 1e300]
    assert extra["dict"][-1] == ["numbers", [*finite, {"float": "-inf"}, {"float": "nan"}]]
    assert dict(call["results"][0]["dict"])["state"] == {"handle": "state"}


def test_small_floats_have_the_names_of_safetensors(tmp_path):
    path = tmp_path / "floats.safetensors"
    command = [os.environ["TABI_TESTS"], "small floats have safetensors*"]
    subprocess.run(command, env={**os.environ, "TABI_TRACE_SAMPLE": str(path)}, check=True)
    tensors = dict(deserialize(path.read_bytes()))
    names = ["F8_E4M3FNUZ", "F8_E5M2FNUZ", "F8_E8M0", "F6_E2M3", "F6_E3M2", "F4"]
    stored = [tensors[f"args[0][{i}]"] for i in range(7)]
    assert [(t["dtype"], t["shape"]) for t in stored] == [(n, [2, 2]) for n in names] + [
        ("U8", [1])
    ]
    kinds = [ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz, ml_dtypes.float8_e8m0fnu]
    for tensor, kind in zip(stored, kinds, strict=False):
        assert np.frombuffer(tensor["data"], kind).tolist() == [0.5, 1, 2, 4]


def write_score(path, error=0.0, function="score"):
    """A call of examples/score, with the result that NumPy gives."""
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    w = np.float32([1, 2, 3, 4])
    tensors = {"x": x, "w": w, "y": 0.5 * (x @ w) + np.float32([0, 0, error])}
    x, w, y = ({"tensor": k, "dtype": "f32", "shape": v.shape} for k, v in tensors.items())
    call = {"function": function, "nanoseconds": 0, "args": [x, w, 0.5], "results": [y]}
    save_file(tensors, path, {"tabi.version": "1", "tabi.call": json.dumps(call)})


def replay(*words):
    command = [os.environ["TABI"], "replay", os.environ["KERNELS"], *words]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


def test_replay_shows_progress_and_goes_on_after_a_failure(tmp_path):
    for name, error in [("a", 0), ("b", 0.25), ("c", 0), ("d\x1b[2J", 0)]:
        write_score(tmp_path / f"{name}.safetensors", error)
    cut = tmp_path / "c.safetensors"
    size = cut.stat().st_size
    os.truncate(cut, size - 1)
    (tmp_path / "e.safetensors.partial").touch()
    status, output = replay(tmp_path)
    assert status == 1
    assert output.replace(f"{tmp_path}/", "").splitlines() == [
        "[1/4] a.safetensors: ok",
        "[2/4] b.safetensors: FAILED",
        "  score: results[0][2]: must be 50.25, found 50; 1 of 3 elements differs, by up to 0.25",
        "[3/4] c.safetensors: FAILED",
        f"  c.safetensors: the file is truncated: expected {size} bytes, found {size - 1}",
        r"[4/4] d\x1b[2J.safetensors: ok",
        "2 of 4 match",
    ]


def test_replay_names_a_git_lfs_pointer(tmp_path):
    (tmp_path / "call").write_text("version https://git-lfs.github.com/spec/v1\n")
    status, output = replay(tmp_path / "call")
    assert status == 1
    assert "call: is a Git LFS pointer; get the file itself with `git lfs pull`" in output


@pytest.mark.parametrize(
    ("words", "status", "text"),
    [
        (["--function", "score", "--absolute", "0.25"], 0, "1 of 1 match"),
        (["--function", "score", "--relative", "1e-2"], 0, "1 of 1 match"),
        (["--function", "score", "--relative", "1e-3"], 1, "must be 50.25"),
        ([], 1, 'no function is named "older"; it has score'),
        (["--absolute", "0,25"], 2, "--absolute"),
        (["--absolute"], 2, "--absolute"),
        (["--fast"], 2, "not expected: --fast"),
        (["--function", "score", VERSION1], 1, "callee:   (x: f32[batch,4], w: f32[4]"),
        (["missing"], 1, "missing: cannot open the file"),
    ],
)
def test_replay_options(tmp_path, words, status, text):
    write_score(tmp_path / "call", 0.25, "older")
    found, output = replay(tmp_path / "call", *words)
    assert text in output
    assert found == status


def test_replay_refuses_a_folder_with_no_recordings(tmp_path):
    assert replay(tmp_path) == (1, f"tabi: {tmp_path}: has no .safetensors file\n")
