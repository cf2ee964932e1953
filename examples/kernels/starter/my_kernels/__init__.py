"""Importing this package defines the operators `torch.ops.my_kernels`."""

from ._tabi import PLUGIN, load

__all__ = ["PLUGIN", "ops"]  # the plugin serves NumPy, JAX, ONNX Runtime and C++ too

ops = load(gradients={"rms_norm": "rms_norm_gradient"})
