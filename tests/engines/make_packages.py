"""Writes the packages of aoti_test.cpp: one with its signature, and the same without."""

import json
import zipfile

import torch
from tabi import aoti


class Model(torch.nn.Module):
    def forward(self, x, extras, count, total, *, shift):
        total.add_(x.sum())
        y = x * extras["scale"] + extras["bias"][0] + shift
        return {"y": y * count, "parts": [torch.cat([x, x], 1), x.transpose(0, 1)], "same": shift}


batch, seq = torch.export.Dim("b", min=1, max=8), torch.export.Dim("s")
extras = {"scale": torch.ones(4), "bias": [torch.ones(2, 1, 1)]}
aoti.export(
    Model(),
    (torch.ones(2, 3, 4), extras, 2, torch.zeros(1)),
    "signed.pt2",
    kwargs={"shift": torch.ones(4)},
    dynamic_shapes={
        "x": {0: batch, 1: seq},
        "extras": {"scale": None, "bias": [{0: batch}]},
        **dict.fromkeys(["count", "total", "shift"]),
    },
)

with zipfile.ZipFile("signed.pt2") as signed, zipfile.ZipFile("unsigned.pt2", "w") as unsigned:
    for name in signed.namelist():
        data = signed.read(name)
        if name.endswith("metadata.json"):
            data = json.dumps({k: v for k, v in json.loads(data).items() if k != "tabi.signature"})
        unsigned.writestr(name, data)
