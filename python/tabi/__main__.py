"""The commands of `python -m tabi`."""

import argparse
import importlib
import sys
import types
from pathlib import Path
from typing import Any

from . import get_cmake_dir, get_include, load
from ._signature import functions_in
from ._stubs import stubs_for


def functions_of(options: argparse.Namespace) -> tuple[types.ModuleType, dict[str, Any]]:
    source = options.source
    if not options.module and source.isidentifier() and not Path(source).is_file():
        raise OSError(f"{source}: expected a plugin's path, or -m before a module's name")
    module = importlib.import_module(source) if options.module else load(source)
    if isinstance(getattr(module, "PLUGIN", None), Path) and not functions_in(module):
        module = load(module.PLUGIN)  # of a library of PyTorch operators
    functions = functions_in(module)
    if not functions:
        raise ImportError(f"{source}: expected tabi's functions, found none")
    return module, functions


def write_stubs(options: argparse.Namespace) -> None:
    module, functions = functions_of(options)
    for function in functions.values():
        function.convert = function.convert and not options.no_convert
    text = stubs_for(module).encode()
    if options.output:
        options.output.write_bytes(text)
    else:
        sys.stdout.buffer.write(text)


def check_plugin(options: argparse.Namespace) -> None:
    from .testing._command import check_all

    sys.exit(check_all(functions_of(options)[1], options))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tabi")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    stubs = commands.add_parser("stubs", help="write a .pyi file for a plugin or a module")
    check = commands.add_parser("check", help="test each function from its signature")
    for command in stubs, check:
        command.add_argument("source", help="a plugin's path")
        command.add_argument(
            "-m", "--module", action="store_true", help="import SOURCE as a module"
        )
    stubs.add_argument("-o", "--output", type=Path, help="the file; else standard output")
    stubs.add_argument("--no-convert", action="store_true", help="as loaded with convert=False")
    stubs.set_defaults(run=write_stubs)
    check.add_argument("functions", nargs="*", help="the ones to check; else all")
    check.add_argument("--examples", type=int, help="the calls to draw for each; else 200")
    check.add_argument("--seed", type=int, help="another gives other calls")
    check.add_argument(
        "--timeout", type=float, help="the seconds after which a call hangs; else 10"
    )
    check.add_argument(
        "--options",
        type=Path,
        metavar="FILE.py",
        help="sets FUNCTION = dict(values=..., reference=...)",
    )
    check.add_argument(
        "--save", type=Path, metavar="FOLDER", help="for a recording of each failure"
    )
    check.set_defaults(run=check_plugin)
    for name, folder in ("include", get_include), ("cmake-dir", get_cmake_dir):
        command = commands.add_parser(name, help=f"print tabi.{folder.__name__}()")
        command.set_defaults(run=lambda _, folder=folder: print(folder()))
    # Only a command's own parser can take an option between its other arguments.
    own = commands.choices.get("".join(sys.argv[1:2]))
    options = own.parse_intermixed_args(sys.argv[2:]) if own else parser.parse_args()
    try:
        options.run(options)
    except (OSError, ImportError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
