"""Runs a script in a process of its own. It needs neither NumPy nor PyTorch."""

import subprocess
import sys
import textwrap

PRELUDE = """
import importlib.machinery as m, importlib.util as u, os, sys

def load(name, path=os.environ["EXTENSION"]):
    loader = m.ExtensionFileLoader(name, path)
    module = u.module_from_spec(u.spec_from_loader(name, loader))
    loader.exec_module(module)
    return module
"""


def run_alone(script, *options, first='k = load("kernels")'):
    text = f"{PRELUDE}\n{first}\n{textwrap.dedent(script)}"
    done = subprocess.run([sys.executable, *options, "-c", text], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
