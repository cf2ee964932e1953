"""Writes score.pt2."""

import torch
from tabi import aoti


class Score(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def forward(self, x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        return (x * w).sum(1)


aoti.export(
    Score(),
    (torch.ones(3, 4), torch.ones(4)),
    "score.pt2",
    dynamic_shapes=({0: torch.export.Dim("batch")}, None),
    # valgrind has no AVX-512.
    inductor_configs={"cpp.vec_isa_ok": False, "cpp.march": "x86-64", "cpp.threads": 1},
)
