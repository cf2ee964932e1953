"""Writes the parameters of weighted.mlir."""

import iree.runtime
import numpy as np
import safetensors.numpy

safetensors.numpy.save_file({"w": np.array([2, 3], np.float32)}, "w.safetensors")
index = iree.runtime.ParameterIndex()
index.add_buffer("b", np.array([10, 20], np.float32))
index.create_archive_file("b.irpa")
