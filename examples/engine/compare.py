"""Holds the engine's greedy tokens to those of transformers in f32, on a model that it downloads.

python compare.py ENGINE PLUGIN FOLDER
"""

import subprocess
import sys

import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = [
    "Why is the sky blue?",
    "Write a Python function that reverses a string, and explain it.",
    "Tell me a story about a lighthouse keeper.",
]
COUNT = 64


def main(engine: str, plugin: str, folder: str) -> None:
    snapshot_download(MODEL, local_dir=folder, allow_patterns=["*.safetensors", "*.json"])
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    model.generation_config.eos_token_id = None  # the engine goes on past an end
    for prompt in PROMPTS:
        chat = [{"role": "user", "content": prompt}]
        inputs = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_dict=True, return_tensors="pt"
        )
        ids = inputs["input_ids"][0].tolist()
        wanted = model.generate(**inputs, max_new_tokens=COUNT, do_sample=False)[0, len(ids) :]
        command = [engine, plugin, folder, *map(str, [COUNT, *ids])]
        given = list(map(int, subprocess.check_output(command).split()))
        if given != wanted.tolist():
            sys.exit(f"{prompt}\nthe engine gave {given}\ntransformers gave {wanted.tolist()}")
        print(f"{prompt} The same {len(given)} tokens: {tokenizer.decode(given[:12])!r}...")


if __name__ == "__main__":
    main(*sys.argv[1:])
