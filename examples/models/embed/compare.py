"""Embeds some sentences on each engine, and fails unless all agree with ONNX Runtime.

Usage: compare.py EMBED FOLDER
EMBED is the example's program, and FOLDER is where export.py has put the model.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import transformers

SENTENCES = [
    "A cat sits on the mat.",
    "Kittens like to rest on rugs.",
    "The central bank raised its interest rate for the third time this year.",
]
TOLERANCE = 1e-3
ENGINES = {
    "ONNX Runtime": ["minilm.onnx"],
    "IREE": ["minilm.vmfb", "iree", "minilm.onnx"],
    "AOTInductor": ["minilm.pt2"],
    "OpenVINO": ["minilm.onnx", "openvino"],
}


def main(embed: Path, folder: Path) -> bool:
    tokenizer = transformers.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    lines = "".join(" ".join(map(str, ids)) + "\n" for ids in tokenizer(SENTENCES).input_ids)
    embeddings = {}
    for engine, words in ENGINES.items():
        if not (folder / words[0]).exists():
            print(f"skipped: {engine}, for want of {words[0]}")
            continue
        printed = subprocess.check_output([embed, *words], cwd=folder, input=lines, text=True)
        embeddings[engine] = np.loadtxt(printed.splitlines())
    first = next(iter(embeddings.values()))
    errors = {engine: np.abs(each - first).max() for engine, each in embeddings.items()}
    for engine, each in embeddings.items():
        alike, unlike = each[0] @ each[1], each[0] @ each[2]
        print(f"{engine}: cosines {alike:.3f} and {unlike:.3f}; differs by {errors[engine]:.1e}")
    return all(error <= TOLERANCE for error in errors.values())


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    if not main(Path(sys.argv[1]).resolve(), Path(sys.argv[2])):
        sys.exit(f"the engines differ by more than {TOLERANCE}")
