"""load_safetensors reads what Python's safetensors writes."""

import json
import os
import subprocess

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

TYPES = {
    **{f"{kind}{8 * size}": f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": f"f{size}" for size in (2, 4, 8)},
    "c64": np.complex64,
    "bf16": ml_dtypes.bfloat16,
    "f8e4m3fn": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
    "f8e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "f8e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "f8e8m0fnu": ml_dtypes.float8_e8m0fnu,
}
TENSORS = {
    **{name: np.array([[1, 2, 4], [8, 16, 32]]).astype(kind) for name, kind in TYPES.items()},
    "mask": np.array([True, False]),
    "é.scalar": np.array(-0.5, np.float32),
    "none": np.zeros((0, 2), np.int64),
}
EXPECTED = sorted(
    [f"{name} {name}[2,3] 1 2 4 8 16 32" for name in TYPES]
    + ["mask bool[2] 1 0", "é.scalar f32[] -0.5", "none i64[0,2]"]
)


def listing(path):
    out = path.parent / "listing"
    names = {"TABI_CHECKPOINT": str(path), "TABI_LISTING": str(out)}
    command = [os.environ["TABI_TESTS"], "a checkpoint of Python's is listed"]
    subprocess.run(command, env={**os.environ, **names}, check=True)
    return out.read_text(encoding="utf-8").splitlines()


def test_each_type_has_its_values(tmp_path):
    save_file(TENSORS, tmp_path / "model.safetensors", {"format": "pt"})
    assert listing(tmp_path / "model.safetensors") == EXPECTED


def test_a_header_need_not_be_padded(tmp_path):
    path = tmp_path / "model.safetensors"
    save_file(TENSORS, path)
    whole = path.read_bytes()
    end = 8 + int.from_bytes(whole[:8], "little")
    for more in range(1, 8):
        header = whole[8:end] + b" " * more
        path.write_bytes(len(header).to_bytes(8, "little") + header + whole[end:])
        assert listing(path) == EXPECTED


def test_shards_make_one_dict(tmp_path):
    places = {name: f"model-0000{i % 3 + 1}-of-00003.safetensors" for i, name in enumerate(TENSORS)}
    for shard in set(places.values()):
        save_file({k: v for k, v in TENSORS.items() if places[k] == shard}, tmp_path / shard)
    index = tmp_path / "model.safetensors.index.json"
    text = json.dumps({"metadata": {"total_size": 1}, "weight_map": places}, indent=2)
    for encoding, newline in ("utf-8", "\n"), ("utf-8-sig", "\r\n"):
        index.write_text(text, encoding=encoding, newline=newline)
        assert listing(index) == EXPECTED
