"""examples/engine, against a decoder in NumPy that has no cache."""

import json
import os
import subprocess

import numpy as np
import pytest
import safetensors.torch
import torch

pytestmark = pytest.mark.skipif("ENGINE" not in os.environ, reason="the examples are not built")

CONFIG = {
    "model_type": "llama",
    "hidden_act": "silu",
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "rms_norm_eps": 1e-5,
    "rope_theta": 10000,
    "rope_scaling": None,
}


def weights_of(width, dtype):
    """For a width of 64 in bfloat16, they are those of the engine's own small model."""
    random = np.random.RandomState(1)  # as std::mt19937(1)
    shapes = {"embed_tokens": (256, width), "norm": (width,)}
    for layer in range(2):
        own = {f"{name}_layernorm": (width,) for name in ("input", "post_attention")}
        own |= {f"self_attn.{name}_proj": (width, width) for name in "qo"}
        own |= {f"self_attn.{name}_proj": (width // 2, width) for name in "kv"}
        own |= {f"mlp.{name}_proj": (2 * width, width) for name in ("gate", "up")}
        own["mlp.down_proj"] = (width, 2 * width)
        shapes |= {f"layers.{layer}.{name}": shape for name, shape in own.items()}

    def drawn(shape):
        numbers = (random.randint(2**32, size=shape, dtype="u4") % 1001).astype("f")
        return torch.from_numpy((len(shape) == 1) + numbers / 2000 - 0.25).to(dtype)

    return {f"model.{name}.weight": drawn(shape) for name, shape in shapes.items()}


def next_token(weights, ids):
    def w(name):
        return weights[f"model.{name}.weight"].double().numpy()

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * w(name)

    def rotated(x):
        a, b = np.split(x, 2, -1)
        angles = np.outer(range(len(ids)), 10000 ** -(np.arange(size // 2) / (size // 2)))
        z = (a + 1j * b) * np.exp(1j * angles)
        return np.concatenate([z.real, z.imag], -1)

    x = w("embed_tokens")[ids]
    size = x.shape[1] // 4
    for at in ("layers.0.", "layers.1."):
        h = norm(x, at + "input_layernorm")
        q, k, v = (
            (h @ w(f"{at}self_attn.{name}_proj").T).reshape(len(ids), -1, size).swapaxes(0, 1)
            for name in "qkv"
        )
        scores = np.tril(np.exp(rotated(q) @ rotated(k).repeat(2, 0).swapaxes(1, 2) / size**0.5))
        mixed = scores / scores.sum(-1, keepdims=True) @ v.repeat(2, 0)
        x = x + mixed.swapaxes(0, 1).reshape(x.shape) @ w(at + "self_attn.o_proj").T
        h = norm(x, at + "post_attention_layernorm")
        gate, up = (h @ w(f"{at}mlp.{name}_proj").T for name in ("gate", "up"))
        x = x + gate / (1 + np.exp(-gate)) * up @ w(at + "mlp.down_proj").T
    return int((norm(x[-1], "norm") @ w("embed_tokens").T).argmax())


def decoded(weights, ids, count):
    for _ in range(count):
        ids = [*ids, next_token(weights, ids)]
    return " ".join(map(str, ids[-count:])) + "\n"


def engine(*words):
    command = [os.environ["ENGINE"], os.environ["ENGINE_KERNELS"], *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def saved(folder, weights, **settings):
    width = weights["model.norm.weight"].numel()
    config = CONFIG | {"hidden_size": width} | settings
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    return folder


def test_the_demo():
    assert engine().stdout == decoded(weights_of(64, torch.bfloat16), [3, 1, 4, 1, 5], 16)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize(("width", "prompt"), [(32, [7]), (24, [9, 200, 0, 255, 31, 8, 8])])
def test_a_folder(tmp_path, dtype, width, prompt):
    weights = weights_of(width, dtype)
    assert engine(saved(tmp_path, weights), 9, *prompt).stdout == decoded(weights, prompt, 9)


@pytest.mark.parametrize(
    ("dtype", "settings", "token", "words"),
    [
        (torch.float32, {}, 256, "a token must be below 256, found 256"),
        (torch.float32, {}, "x", 'expected a count or a token\'s id, found "x"'),
        (torch.float16, {}, 1, "embed: args: must fit an overload"),
        (torch.float32, {"head_dim": 5}, 1, "rotate: "),
        (torch.float32, {"num_hidden_layers": 3}, 1, "model.layers.2.self_attn.k_proj.weight"),
        (torch.float32, {"rope_theta": None}, 1, "rope_theta must be a positive number"),
        (torch.float32, {"rope_scaling": {"type": "linear"}}, 1, "no RoPE scaling"),
    ],
)
def test_what_it_cannot_run_is_refused(tmp_path, dtype, settings, token, words):
    done = engine(saved(tmp_path, weights_of(32, dtype), **settings), 1, token)
    assert (done.returncode, done.stdout) == (1, "")
    assert words in done.stderr
