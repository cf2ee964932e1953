"""Writes the package that lets a plugin serve PyTorch where tabi is not installed.

`tabi_install_torch_package` runs it, as `python -m tabi._bundle PLUGIN FOLDER`.
"""

import shutil
import sys
from pathlib import Path

from . import _core, load
from ._operators.signature import Operand, Operator, ask, native_in
from ._signature import functions_in
from ._stubs import doc_string

_MODULE = '''\
"""A plugin's operators for PyTorch. tabi {version} has written this package."""

from pathlib import Path

from .library import Plugin

PLUGIN = Path(__file__).with_name({file!a})
_plugin = Plugin(PLUGIN)
load, implement = _plugin.load, _plugin.implement
'''
_STUB = """\
import builtins as _b
import collections.abc as _c
import pathlib as _p
import typing as _t

import torch as _torch

PLUGIN: _p.Path

def load(*, gradients: _c.Mapping[str, str] | None = None) -> Operators: ...
def implement(operator: str, kernel: str, *, gradient: str | None = None) -> None: ...

class Operators(_t.Protocol):
    \"\"\"A namespace of `torch.ops`.\"\"\"
"""


def _type_of(operand: Operand) -> str:
    node = operand.node
    text = {"array": "_torch.Tensor", "dtype": "_torch.dtype"}.get(node.kind, f"_b.{node.kind}")
    if node.values and node.kind != "array":
        text = f"_t.Literal[{', '.join(map(ascii, node.values))}]"
    return f"_c.Sequence[{text}{' | None' * node.optional}]" if operand.container else text


def _stub(op: Operator) -> str:
    parameters = [
        f"{name}: {_type_of(operand)}{' | None' * is_optional}{' = ...' * has_default}"
        for operand, (name, is_optional, has_default) in zip(
            op.inputs, op.ask("schema", op.name), strict=True
        )
    ]
    results = ["_b.list[_torch.Tensor]" if x.container else "_torch.Tensor" for x in op.outputs]
    result = f"_b.tuple[{', '.join(results)}]" if len(results) > 1 else "".join(results) or "None"
    text = f"@staticmethod\ndef {op.name}({', '.join(parameters)}) -> {result}:\n"
    lines = (text + doc_string(op.doc or op.name + op.text)).splitlines()
    return "".join(f"\n    {line}".rstrip(" ") for line in lines) + "\n"


def bundle(plugin: Path, folder: Path) -> None:
    functions = functions_in(load(plugin))
    if (version := ask(native_in(plugin), "version")) != _core.__version__:
        raise ImportError(
            f"{plugin}: expected tabi {_core.__version__}, found one built on {version}"
        )
    stubs = []
    for function in functions.values():
        try:
            stubs.append(_stub(Operator(_core.ask_torch, _core.torch_operator(function))))
        except NotImplementedError as refusal:
            print(f"tabi: warning: no operator: {refusal}", file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    for source in Path(__file__).with_name("_operators").glob("*.py"):
        shutil.copyfile(source, folder / source.name)
    module = _MODULE.format(version=_core.__version__, file=plugin.name)
    (folder / "__init__.py").write_text(module, "utf-8")
    (folder / "__init__.pyi").write_text(_STUB + "".join(stubs), "utf-8")


if __name__ == "__main__":
    try:
        bundle(*map(Path, sys.argv[1:]))
    except (ImportError, OSError) as error:
        sys.exit(f"tabi_install_torch_package: {error}")
