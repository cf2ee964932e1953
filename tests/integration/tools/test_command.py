"""The `tabi` command."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

FILES = Path(os.environ["FILES"])
LAYERS = FILES / "layers.onnx"


def tabi(*words, status=0, given=None):
    command = [os.environ["TABI"], *words]
    done = subprocess.run(command, input=given, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_inspect_shows_a_tree():
    assert tabi("inspect", LAYERS).splitlines() == [
        "layers",
        "  inputs",
        "    ids      f32[batch size,2]",
        "    past[32]",
        "      key    f32[batch size,?]",
        "      value  f32[batch size,?]",
        "  outputs",
        "    logits   f32[batch size,2]",
        "    present[32]",
        "      key    f32[batch size,?]",
        "      value  f32[batch size,?]",
    ]
    shown = tabi("inspect", os.environ["PLUGIN"])
    for part in "halve\n  Every other element.\n", "      scale", " = 0\n", "  where\n    n > 0\n":
        assert part in shown
    assert "f32[n] may_alias<0>\n  scratch\n    writable f32[thread_count(),n]\n" in shown
    assert "  overloads\n    (x: f32[n]) -> f32[n] may_alias<0> with scratch " in shown
    assert "\x1b" not in tabi("inspect", FILES / "odd.onnx")
    assert "present[32]" in tabi("inspect", LAYERS, "--engine", "openvino")


@pytest.mark.parametrize(
    ("flag", "line"),
    [
        ("--text", "main: (x: u8[?]) -> f32"),
        ("--cpp", 'main: f32(Named<"x", Ndarray<u8, Dyn>>)'),
        ("--json", '{"a":[["named","x",["ndarray","ui8",1,null]]],"r":["f32"],"v":1}'),
        ("--iree", '{"a":[["named","x",["ndarray","i8",1,null]]],"r":["f32"],"v":1}'),
    ],
)
def test_inspect_prints_a_declaration_in_each_format(tmp_path, flag, line):
    declaration = "sync func @f(%x: tensor<?xui8>) -> (%output0: f32)\n"
    (tmp_path / "f.txt").write_text(declaration)
    assert tabi("inspect", flag, tmp_path / "f.txt") == f"{line}\n"
    assert tabi("inspect", flag, "-", given=declaration) == f"{line}\n"


def test_inspect_formats_any_file_or_says_why_not():
    assert "halve: (" in tabi("inspect", "--text", os.environ["PLUGIN"])
    assert 'Named<"ids", Ndarray<f32, Dim<"batch size">, 2>>' in tabi("inspect", "--cpp", LAYERS)
    keyed = '{"a": [["dict_of", "f32"]], "r": []}'
    assert tabi("inspect", "--iree", "-", given=keyed, status=1).startswith("main: ")
    assert "line 1, column 1: expected JSON" in tabi("inspect", "-", given="words", status=1)
    assert "found 16777217" in tabi("inspect", "-", given=" " * (17 << 20), status=1)
    assert "at most 1" in tabi("inspect", "--cpp", "--json", LAYERS, status=2)


@pytest.mark.parametrize("words", [["inspect"], ["inspect", "--json"], ["header"]])
def test_output_that_cannot_be_written_is_a_failure(words):
    with Path("/dev/full").open("w") as full:
        command = [os.environ["TABI"], *words, os.environ["PLUGIN"]]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 1
    assert "cannot write to standard output" in done.stderr


def test_records_whose_keys_differ_in_order_are_one_array(tmp_path):
    fields = [[f"k{i}", "f32"] for i in range(20000)]
    records = ["stuple", ["sdict", *fields], ["sdict", *reversed(fields)]]
    (tmp_path / "wide.json").write_text(json.dumps({"a": [["named", "x", records]], "r": []}))
    assert "std::array<X, 2>" in tabi("header", tmp_path / "wide.json")


def test_a_header_has_short_lines_and_is_ascii():
    for model in LAYERS, FILES / "odd.onnx", os.environ["PLUGIN"]:
        text = tabi("header", model)
        assert text.isascii()
        assert max(map(len, text.splitlines())) <= 100
    text = tabi("header", LAYERS)
    assert len(text.splitlines()) < 50
    assert text.count("Dim<") == 1


def test_options_change_what_a_header_declares(tmp_path):
    text = tabi("header", LAYERS, "--only", "logits", "--dynamic", "batch size", "-n", "a::b")
    assert "namespace a::b {" in text
    assert "Present" not in text
    assert "Dim<" not in text
    assert 'no output is named "logit"' in tabi("header", LAYERS, "--only", "logit", status=1)
    assert 'no input is named "pas"' in tabi("header", LAYERS, "--writable", "pas", status=1)
    assert "the namespace must be" in tabi("header", LAYERS, "-n", "a {} //", status=1)
    assert "cannot write the file" in tabi("header", LAYERS, "-o", tmp_path / "no/a.hpp", status=1)


def test_json_gives_the_same_header_as_its_model(tmp_path):
    saved = tmp_path / "signature.json"
    saved.write_text(tabi("inspect", "--json", LAYERS), encoding="utf-16")
    assert tabi("header", saved).splitlines()[1:] == tabi("header", LAYERS).splitlines()[1:]


@pytest.mark.parametrize("command", ["inspect", "header"])
def test_a_bad_file_is_named_with_its_cause(tmp_path, command):
    files = {
        "cut.onnx": (LAYERS.read_bytes()[:900], "truncated"),
        "empty.onnx": (b"", "empty"),
        "text.onnx": (b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        "pointer.so": (b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        "words.onnx": (b"very little else", "no ONNX model"),
        "cut.so": (Path(os.environ["PLUGIN"]).read_bytes()[:5000], "truncated"),
        "model.tflite": (b"\0" * 99, "must end in .onnx"),
        "text.pt2": (b"text", "AOTInductor"),
        "text.xml": (b"text", "OpenVINO"),
        "cut.json": (b'{"a": [', "line 1, column 8"),
    }
    for name, (data, cause) in files.items():
        (tmp_path / name).write_bytes(data)
        said = tabi(command, tmp_path / name, status=1)
        assert name in said
        assert cause in said
    assert "cannot open the file" in tabi(command, tmp_path / "missing.onnx", status=1)
    assert "regular file" in tabi(command, tmp_path, status=1)
    assert "required" in tabi(command, status=2)


@pytest.mark.parametrize("engine", ["onnxruntime", "openvino"])
def test_replay_reports_the_differences_on_any_engine(tmp_path, engine):
    names = [f"{i}.{part}" for i in range(32) for part in ("key", "value")]
    arguments = {"ids": np.ones((1, 2), np.float32)} | {
        f"past.{x}": np.ones((1, 1), np.float32) for x in names
    }

    def record(name, logits):
        tensors = {**arguments, "logits": np.array([logits], np.float32)}

        def slots(keys):
            return [["named", key, ["ndarray", "f32", 2, None, None]] for key in keys]

        def values(keys):
            return [{"tensor": key, "dtype": "f32", "shape": tensors[key].shape} for key in keys]

        call = {
            "function": "other",
            "nanoseconds": 0,
            "args": values(arguments),
            "results": values(["logits"]),
        }
        metadata = {
            "tabi.version": "1",
            "tabi.signature": json.dumps({"a": slots(arguments), "r": slots(["logits"])}),
            "tabi.call": json.dumps(call),
        }
        safetensors.numpy.save_file(tensors, tmp_path / f"{name}.safetensors", metadata)

    record("a", [-1, -1])
    record("b", [-1, -1.5])
    said = tabi("replay", LAYERS, tmp_path, "--engine", engine, status=1)
    assert "results.logits[0,1]: must be -1.5, found -1" in said
    assert said.endswith("1 of 2 match\n")
    assert "2 of 2 match" in tabi(
        "replay", LAYERS, tmp_path, "--engine", engine, "--absolute", "0.5"
    )
    assert "tolerance" in tabi("replay", LAYERS, tmp_path, "--absolute", "nan", status=2)
