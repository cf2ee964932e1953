"""The modules of kernels.cpp."""

import importlib.machinery
import importlib.util
import os
import re
import sys

import numpy as np
import pytest
import torch

PATH = os.environ["EXTENSION"]


def load(name, path=PATH):
    loader = importlib.machinery.ExtensionFileLoader(name, str(path))
    module = importlib.util.module_from_spec(importlib.util.spec_from_loader(name, loader))
    loader.exec_module(module)
    return module


k = sys.modules["kernels"] = load("kernels")
unlocked = load("unlocked")
wrap = load("by_hand").wrap

each_framework = pytest.mark.parametrize("xp", [torch, np], ids=["torch", "numpy"])


def ones(xp, *shape):
    return xp.ones(shape, dtype=xp.float32)


def pointer(x):
    return x.data_ptr() if isinstance(x, torch.Tensor) else np.asarray(x).ctypes.data


def raises(kind, words):
    return pytest.raises(kind, match=re.escape(words))
