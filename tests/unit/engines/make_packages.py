"""Writes the packages of aoti_test.cpp: two as tabi.aoti makes them, and two with less metadata."""

import json
import zipfile

import torch
from tabi import aoti


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(1))
        self.register_buffer("pairs", torch.arange(4.0).view(2, 2))

    def forward(self, x, extras, count, total, *, shift):
        total.add_(x.sum())
        self.calls.add_(1)
        y = x * extras["scale"] + extras["bias"][0] + shift
        return {
            "y": y * count,
            "parts": [torch.cat([x, x], 1), x.transpose(0, 1)],
            "same": shift,
            "calls": self.calls + 0,
            "weight": torch.view_as_complex(self.pairs),
        }


batch, seq = torch.export.Dim("b", min=1, max=8), torch.export.Dim("s")
row = torch.ones(4)  # the example for two inputs
aoti.export(
    Model(),
    (torch.ones(2, 3, 4), {"scale": row, "bias": [torch.ones(2, 1, 1)]}, 2, torch.zeros(1)),
    "signed.pt2",
    kwargs={"shift": row},
    dynamic_shapes={
        "x": {0: batch, 1: seq},
        "extras": {"scale": None, "bias": [{0: batch}]},
        **dict.fromkeys(["count", "total", "shift"]),
    },
)

# Version 0.1 stored the signature alone.
for path, dropped in ("unsigned.pt2", "tabi."), ("signature_only.pt2", "tabi.writes_buffers"):
    with zipfile.ZipFile("signed.pt2") as signed, zipfile.ZipFile(path, "w") as copy:
        for name in signed.namelist():
            data = signed.read(name)
            if name.endswith("metadata.json"):
                entries = json.loads(data).items()
                data = json.dumps({k: v for k, v in entries if not k.startswith(dropped)})
            copy.writestr(name, data)


# The operator has no kernel here. aoti_test.cpp registers one.
torch.library.define("served::scale", "(Tensor x, float factor=2.0) -> Tensor")
torch.library.register_fake("served::scale", lambda x, factor=2.0: torch.empty_like(x))


class Calling(torch.nn.Module):
    def forward(self, x):
        return torch.ops.served.scale(x, 3.0)


aoti.export(Calling(), (torch.ones(4),), "calls_operator.pt2")
