"""Importing this package gives the plugin's functions."""

import sys
from pathlib import Path

import tabi

sys.modules[__name__] = tabi.load(Path(__file__).with_name("kernels.plugin"))
