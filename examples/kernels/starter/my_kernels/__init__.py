"""Importing this package gives the plugin's functions."""

from pathlib import Path

import tabi

PLUGIN = Path(__file__).with_name("my_kernels.plugin")  # for hosts that load it themselves

_plugin = tabi.load(PLUGIN)
__all__ = _plugin.__all__
globals().update({name: getattr(_plugin, name) for name in __all__})
