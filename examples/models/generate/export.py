"""Downloads distilgpt2, and writes it with its cache as FOLDER/distilgpt2.onnx.

Usage: export.py FOLDER
It needs transformers and onnxscript.
"""

import sys
from pathlib import Path

import torch
import transformers

LAYERS, HEADS, HEAD_SIZE = 6, 12, 64


class Step(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    """Gives the logits for the next token, and the cache with these tokens added."""

    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.AutoModelForCausalLM.from_pretrained(
            "distilbert/distilgpt2", attn_implementation="eager"
        )

    def forward(self, input_ids: torch.Tensor, past: list[torch.Tensor]) -> list[torch.Tensor]:
        cache = transformers.DynamicCache()
        for layer in range(LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(input_ids, past_key_values=cache, logits_to_keep=1).logits[0, -1]
        return [logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    paths = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]
    torch.onnx.export(
        Step().eval(),
        (torch.ones(1, 3, dtype=torch.int64), [torch.ones(1, HEADS, 5, HEAD_SIZE) for _ in paths]),
        Path(sys.argv[1]) / "distilgpt2.onnx",
        input_names=["input_ids", *(f"past.{path}" for path in paths)],
        output_names=["logits", *(f"present.{path}" for path in paths)],
        dynamic_shapes=({1: "tokens"}, [{2: "cached"}] * len(paths)),
        external_data=False,
        verbose=False,
    )
