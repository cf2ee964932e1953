"""Downloads all-MiniLM-L6-v2, and writes it to a folder for each engine that is named.

Usage: export.py FOLDER [onnx] [aoti] [iree]
`onnx` serves ONNX Runtime and OpenVINO. `aoti` needs transformers, and `iree` IREE's compiler.
"""

import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub


def for_onnx(folder: Path) -> None:
    found = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    shutil.copyfile(found, folder / "minilm.onnx")


def for_iree(folder: Path) -> None:
    for_onnx(folder)
    commands = [
        "iree-import-onnx minilm.onnx --opset-version 17 -o minilm.mlir",
        "iree-compile minilm.mlir -o minilm.vmfb --iree-hal-target-device=local "
        "--iree-hal-local-target-device-backends=llvm-cpu --iree-llvmcpu-target-cpu=host",
    ]
    for command in commands:
        subprocess.run(command.split(), cwd=folder, check=True)
    (folder / "minilm.mlir").unlink()


def for_aoti(folder: Path) -> None:
    import torch
    import transformers
    from tabi import aoti

    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()
    dims = {0: torch.export.Dim("batch", min=1), 1: torch.export.Dim("seq", min=1, max=512)}
    names = ["input_ids", "attention_mask", "token_type_ids"]
    example = {name: torch.ones(2, 8, dtype=torch.int64) for name in names}
    with torch.no_grad():
        aoti.export(
            model,
            (),
            folder / "minilm.pt2",
            kwargs=example,
            dynamic_shapes=dict.fromkeys(names, dims),
        )


if __name__ == "__main__":
    writers = {"onnx": for_onnx, "iree": for_iree, "aoti": for_aoti}
    if len(sys.argv) < 3 or not set(sys.argv[2:]) <= set(writers):
        sys.exit(__doc__)
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for engine in sys.argv[2:]:
        writers[engine](Path(sys.argv[1]))
