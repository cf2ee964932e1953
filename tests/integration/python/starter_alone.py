"""Uses the starter's wheel where tabi is not installed. The arguments name more such wheels."""

import importlib.metadata
import importlib.util
import io
import sys

import torch

assert importlib.util.find_spec("tabi") is None
assert importlib.metadata.requires("my-kernels") == ["torch>=2.10"]
libraries = [importlib.import_module(name).ops for name in ["my_kernels", *sys.argv[1:]]]


class Norms(torch.nn.Module):
    def forward(self, x, weight):
        return sum(ops.rms_norm(x.sin(), weight) for ops in libraries) / len(libraries)


def compare(model, *shape):
    x, weight = torch.randn(shape, requires_grad=True), torch.randn(8, requires_grad=True)
    ours, theirs = model(x, weight), torch.rms_norm(x.sin(), [8], weight, 1e-6)
    both = [(y, *torch.autograd.grad(y.sin().sum(), (x, weight))) for y in (ours, theirs)]
    torch.testing.assert_close(*both, atol=1e-4, rtol=1e-4)


compare(Norms(), 2, 3, 8)

compiled = torch.compile(Norms(), fullgraph=True, dynamic=True)
compare(compiled, 2, 3, 8)
with torch.compiler.set_stance("fail_on_recompile"):
    compare(compiled, 5, 7, 8)

example, sizes = (torch.ones(3, 8), torch.ones(8)), ({0: torch.export.Dim("rows")}, None)
torch.export.save(torch.export.export(Norms(), example, dynamic_shapes=sizes), file := io.BytesIO())
file.seek(0)
compare(torch.export.load(file).module(), 9, 8)
print("passed")
