"""A `.pyi` file for a module of tabi's functions."""

import inspect
import keyword
import re
from typing import Any

from ._signature import Node, functions_in, tree_of

_START = """\
# Written by `python -m tabi stubs`.

import builtins as _b
import typing as _t

import tabi as _tabi

# An array among the results is of the same framework as the arguments.
_Result: _t.TypeAlias = _t.Any
"""
_OWN_NAME = re.compile(r"_b|_t|_tabi|_Result|_(Dict|Tuple)\d+")
_MOST_TUPLE_SIZES = 16
_RESULTS = {
    "null": "None",
    "any": "_t.Any",
    "bool": "_b.bool",
    "int": "_b.int",
    "float": "_b.float",
    "str": "_b.str",
    "dtype": "_b.int",
    "handle": "_tabi.Handle",
    "array": "_Result",
}
_ARGUMENTS = _RESULTS | {
    "int": "_t.SupportsIndex",
    "float": "_t.SupportsFloat",
    "str": "_b.str | _b.bytes",
    "dtype": "_b.object",
    "array": "_tabi.Array",
}


def stubs_for(module: object) -> str:
    """A function whose name a stub cannot have is left out, with a comment."""
    writer = _Writer()
    functions = [writer.function(*each) for each in functions_in(module).items()]
    return "\n".join([_START, *writer.definitions, *functions])


def doc_string(text: str) -> str:
    lines = [
        "".join(c if c.isprintable() and c not in '\\"' else _escaped(c) for c in line)
        for line in text.split("\n")
    ]
    body = "\n".join(f"    {line}".rstrip() for line in lines).lstrip()
    return f'    """{body}\n    """\n' if len(lines) > 1 else f'    """{body}"""\n'


def _escaped(character: str) -> str:
    return '\\"' if character == '"' else character.encode("unicode_escape").decode()


class _Text(str):
    """inspect.Signature prints it as it is."""

    def __repr__(self) -> str:
        return str(self)


class _Writer:
    def __init__(self) -> None:
        self.definitions: list[str] = []
        self.converts = True

    def function(self, name: str, function: Any) -> str:
        if not name.isidentifier() or keyword.iskeyword(name) or _OWN_NAME.fullmatch(name):
            return f"# Use getattr for {name!a}.\n"
        tree = tree_of(function)
        if tree is None:
            return f"def {name}(*args: _t.Any) -> _t.Any: ...\n"
        self.converts = function.convert
        args, results = tree
        result = results.items[0] if len(results.items) == 1 else results
        returned = self.type_of(result, is_result=True) if results.items else "None"
        forms = self.parameter_lists(args, list(inspect.signature(function).parameters.values()))
        overload = "@_t.overload\n" if len(forms) > 1 else ""
        doc = doc_string(function.__doc__)
        return "".join(f"{overload}def {name}{each} -> {returned}:\n{doc}" for each in forms)

    def parameter_lists(self, args: Node, given: list[inspect.Parameter]) -> list[str]:
        """Two if a default comes before a parameter without one, which Python cannot spell."""
        keywords = {x.name: x for rest in args.items if rest.kind == "kwargs" for x in rest.items}
        typed = []
        for i, each in enumerate(given):
            node = args.items[i] if each.kind < each.VAR_POSITIONAL else keywords.get(each.name)
            annotation = _Text(self.type_of(node, is_result=False) if node else "_t.Any")
            default = each.empty if each.default is each.empty else _Text("...")
            typed.append(each.replace(annotation=annotation, default=default))
        placed = [x for x in typed if x.kind < x.VAR_POSITIONAL]
        first = next((i for i, x in enumerate(placed) if x.default is not x.empty), len(placed))
        late = [i for i, x in enumerate(placed) if i > first and x.default is x.empty]
        if not late:
            return [str(inspect.Signature(typed))]
        by_position = [
            x.replace(default=x.empty) if i < late[-1] else x for i, x in enumerate(typed)
        ]
        by_keyword = [
            x.replace(kind=x.KEYWORD_ONLY) if i > first and x.kind == x.POSITIONAL_OR_KEYWORD else x
            for i, x in enumerate(typed)
        ]
        return [
            str(inspect.Signature(each, __validate_parameters__=False))
            for each in (by_position, by_keyword)
        ]

    def type_of(self, node: Node, *, is_result: bool) -> str:
        text = self.required_type(node, is_result)
        return f"{text} | None" if node.optional else text

    def required_type(self, node: Node, is_result: bool) -> str:
        items = [self.type_of(item, is_result=is_result) for item in node.items]
        if node.values and node.kind != "array":
            return f"_t.Literal[{', '.join(map(ascii, node.values))}]"
        if node.kind == "array" and not is_result and self.converts and not node.writable:
            return "_tabi.ArrayLike"
        if node.kind in ("dict", "kwargs"):
            return self.typed_dict(node, items, is_result)
        if node.kind == "either":
            return "_t.Any" if is_result else " | ".join(dict.fromkeys(items))
        if node.kind == "list_of":
            return f"_t.{'Mutable' * is_result}Sequence[{items[0]}]"
        if node.kind == "dict_of":
            return f"_t.{'Mutable' * is_result}Mapping[_b.str, {items[0]}]"
        if node.kind not in ("list", "tuple"):
            return (_RESULTS if is_result else _ARGUMENTS)[node.kind]
        as_tuple = f"_b.tuple[{', '.join(items) or '()'}]"
        if is_result:
            return as_tuple if node.kind == "tuple" else "_b.list[_t.Any]"
        least = max((i + 1 for i, item in enumerate(node.items) if not item.optional), default=0)
        sizes = range(least, len(items) + 1)
        if len(sizes) > _MOST_TUPLE_SIZES:
            forms = ["_b.tuple[_t.Any, ...]"]
        else:
            forms = [f"_b.tuple[{', '.join(items[:size]) or '()'}]" for size in sizes]
        named = ["_t.Mapping[_b.str, _t.Any]"] * any(item.name for item in node.items)
        text = " | ".join([*forms, "_b.list[_t.Any]", *named])
        return text if len(forms) == 1 else self.alias(text)

    def alias(self, text: str) -> str:
        """For a type that repeats its items, so that one around it does not repeat them again."""
        name = f"_Tuple{len(self.definitions)}"
        self.definitions.append(f"{name}: _t.TypeAlias = {text}\n")
        return name

    def typed_dict(self, node: Node, items: list[str], is_result: bool) -> str:
        name = f"_Dict{len(self.definitions)}"
        fields = ", ".join(f"{x.name!a}: {text}" for x, text in zip(node.items, items, strict=True))
        total = "" if is_result or not any(x.optional for x in node.items) else ", total=False"
        self.definitions.append(f'{name} = _t.TypedDict("{name}", {{{fields}}}{total})\n')
        return name
