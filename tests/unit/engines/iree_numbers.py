"""Writes what iree.runtime gives for one call, for the C++ test to compare with."""

from pathlib import Path

import iree.runtime
import numpy as np

module = iree.runtime.load_vm_flatbuffer_file("functions.vmfb", driver="local-sync")
results = module.mixed(np.arange(12, dtype=np.float32).reshape(3, 4) / 8, np.int32([-3, 0, 1, 7]))
numbers = [float(number) for result in results for number in result.to_host().flat]
Path("iree_numbers.txt").write_text(" ".join(map(repr, numbers)))
