"""The ONNX examples, against Python's onnxruntime."""

import json
import os
import subprocess
from pathlib import Path

import huggingface_hub
import numpy as np
import onnxruntime
import pytest

pytestmark = pytest.mark.skipif("EMBED" not in os.environ, reason="the examples were not built")


def run(*command, given=""):
    return subprocess.run(
        command, input=given, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def download(name):
    try:
        return huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", name)
    except OSError as error:
        pytest.skip(f"all-MiniLM-L6-v2 cannot be downloaded: {error}")


def test_embeddings_equal_those_of_python():
    model = download("onnx/model.onnx")
    vocabulary = json.loads(Path(download("tokenizer.json")).read_bytes())["model"]["vocab"]
    ids = np.zeros((3, 9), np.int64)
    for i, text in enumerate(["a cat sat on the mat .", "the kitten rested .", "stocks fell ."]):
        words = ["[CLS]", *text.split(), "[SEP]"]
        ids[i, : len(words)] = [vocabulary[word] for word in words]
    mask = (ids != 0).astype(np.int64)
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
    sums = (onnxruntime.InferenceSession(model).run(None, inputs)[0] * mask[..., None]).sum(1)

    lines = "".join(
        " ".join(map(str, row[keep == 1])) + "\n" for row, keep in zip(ids, mask, strict=True)
    )
    found = np.loadtxt(run(os.environ["EMBED"], model, given=lines).splitlines())
    np.testing.assert_allclose(found, sums / np.linalg.norm(sums, axis=1, keepdims=True), atol=1e-6)
    assert found[0] @ found[1] > found[0] @ found[2]


def test_decoding_with_a_cache_equals_decoding_without():
    model = Path(os.environ["DECODE"]).with_name("decoder.onnx")
    session = onnxruntime.InferenceSession(model)
    empty = {each.name: np.zeros((1, 2, 0, 8), np.float32) for each in session.get_inputs()[1:]}
    tokens = [3, 1, 4]
    for _ in range(20):
        logits = session.run(["logits"], {"input_ids": np.array([tokens]), **empty})[0]
        tokens.append(int(logits[0, -1].argmax()))
    assert len(set(tokens)) > 5
    assert run(os.environ["DECODE"], model, "20", "3", "1", "4").split() == list(
        map(str, tokens[3:])
    )
