"""Exports a PyTorch model as an AOTInductor package that carries its tabi signature."""

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils._pytree import (
    TreeSpec,
    keystr,
    tree_leaves,
    tree_leaves_with_path,
    tree_map_only,
    tree_unflatten,
)

from ._guards import condition_of

_ELEMENTS = {
    torch.bool: "i1",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.uint8: "ui8",
    torch.uint16: "ui16",
    torch.uint32: "ui32",
    torch.uint64: "ui64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.complex64: "complex<f32>",
    torch.complex128: "complex<f64>",
    torch.float8_e4m3fn: "f8E4M3FN",
    torch.float8_e5m2: "f8E5M2",
}
# By the names of sympy's and torch's classes.
_OPERATORS = {
    "Mul": "product",
    "FloorDiv": "floor_div",
    "CleanDiv": "floor_div",
    "Mod": "mod",
    "PythonMod": "mod",
    "Max": "max",
    "Min": "min",
}


def export(
    model: torch.nn.Module,
    args: tuple[Any, ...],
    path: str | os.PathLike[str],
    *,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    inductor_configs: Mapping[str, Any] | None = None,
    allow_unchecked_guards: bool = False,
) -> str:
    """Runs `torch.export.export` on the example arguments, and then `package`.

    An example that is given twice, or is the model's own tensor, is copied first.
    """
    if isinstance(dynamic_shapes, torch.export.ShapesCollection):  # it knows tensors by identity
        dynamic_shapes = dynamic_shapes.dynamic_shapes(model, args, kwargs)
    args, kwargs = _unshared(model, (args, kwargs))
    program = torch.export.export(model, args, kwargs, dynamic_shapes=dynamic_shapes)
    return package(
        program,
        path,
        inductor_configs=inductor_configs,
        allow_unchecked_guards=allow_unchecked_guards,
    )


def package(
    program: ExportedProgram,
    path: str | os.PathLike[str],
    *,
    inductor_configs: Mapping[str, Any] | None = None,
    allow_unchecked_guards: bool = False,
) -> str:
    """Compiles the program to a .pt2 file for `tabi::load_aoti`, and gives its path.

    It raises what `signature_of` does, and ValueError if one tensor was the example for two inputs.
    """
    _require_distinct_examples(program)
    reflector = _Reflector(program, allow_unchecked_guards)
    configs = dict(inductor_configs or {})
    configs["aot_inductor.metadata"] = {
        **configs.get("aot_inductor.metadata", {}),
        "tabi.signature": reflector.text(),
        "tabi.writes_buffers": json.dumps(reflector.writes_buffers),
    }
    if reflector.writes_buffers:
        # It would take a buffer of one element for a constant, whatever is written there.
        configs["joint_graph_constant_folding"] = False
    made = torch._inductor.aoti_compile_and_package(
        program, package_path=os.fspath(path), inductor_configs=configs
    )
    return str(made)


def signature_of(program: ExportedProgram, *, allow_unchecked_guards: bool = False) -> str:
    """The program's names, nesting, element types, dims and their ranges, as JSON reflection.

    It raises ValueError if the program assumes something of its shapes that a signature cannot
    state, unless that is allowed.
    """
    return _Reflector(program, allow_unchecked_guards).text()


def _unshared(model: torch.nn.Module, examples: Any) -> Any:
    """Tracing takes one tensor for one input, wherever it meets it."""
    attributes = [each for module in model.modules() for each in vars(module).values()]
    own = [each for each in tree_leaves(attributes) if isinstance(each, torch.Tensor)]
    seen = {id(each) for each in own}

    def unshared(tensor: torch.Tensor) -> torch.Tensor:
        if id(tensor) in seen:
            return tensor.detach().clone()
        seen.add(id(tensor))
        return tensor

    return tree_map_only(torch.Tensor, unshared, examples)


def _require_distinct_examples(program: ExportedProgram) -> None:
    """A program that was traced with one tensor in two places reads only one of them."""
    own = {**program.state_dict, **program.constants}
    places = {id(tensor): f"the model's {name}" for name, tensor in own.items()}
    for label, examples in zip(("args", "kwargs"), program.example_inputs or (), strict=False):
        for keys, example in tree_leaves_with_path(examples):
            place = label + keystr(keys)
            if isinstance(example, torch.Tensor) and places.setdefault(id(example), place) != place:
                raise ValueError(
                    f"{place}: the example must be a tensor of its own, found "
                    f"{places[id(example)]} again; export the program with a clone of it"
                )


def _keys_of(spec: TreeSpec) -> list[str] | None:
    """Those of a dict, a named tuple or a dataclass."""
    context = getattr(spec.context, "_fields", spec.context)
    for keys in (context, context[0] if isinstance(context, list) and context else None):
        if not isinstance(keys, list | tuple) or len(keys) != spec.num_children:
            continue
        if all(isinstance(key, str) for key in keys):
            return list(keys)
    return None


class _Reflector:
    def __init__(self, program: ExportedProgram, allow_unchecked_guards: bool) -> None:
        self.program = program
        self.allow_unchecked_guards = allow_unchecked_guards
        self.values = {node.name: node.meta.get("val") for node in program.graph.nodes}
        self.names: dict[sympy.Symbol, str] = {}
        self.conditions: list[Any] = []
        self.in_results = False
        # Only a functional graph lists what it writes to.
        outputs = program.run_decompositions({}).graph_signature.output_specs
        self.written = {
            each.target for each in outputs if each.kind == OutputKind.USER_INPUT_MUTATION
        }
        of_model = OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION
        self.writes_buffers = any(each.kind in of_model for each in outputs)

    def text(self) -> str:
        return json.dumps(self.signature(), separators=(",", ":"))

    def cannot_check(self, assumption: str) -> None:
        if not self.allow_unchecked_guards:
            raise ValueError(
                f"tabi cannot check that {assumption}, which the program assumes; pass "
                "allow_unchecked_guards=True if that holds in every call"
            ) from None

    def signature(self) -> dict[str, Any]:
        graph = self.program.graph_signature
        inputs = [each.arg for each in graph.input_specs if each.kind == InputKind.USER_INPUT]
        positional, keywords = self.program.call_spec.in_spec.children()
        call = self.program.module_call_graph[0].signature
        names = (call and call.forward_arg_names) or []
        trees = [*positional.children(), *keywords.children()]
        keys = [*names[: positional.num_children], *[None] * (positional.num_children - len(names))]
        args = self.items(trees, [*keys, *keywords.context], iter(inputs), "args")
        if self.program._guards_code:
            self.add_guards(names, [self.values.get(each.name) for each in inputs])

        self.in_results = True
        outputs = (each.arg for each in graph.output_specs if each.kind == OutputKind.USER_OUTPUT)
        spec = self.program.call_spec.out_spec
        trees = [spec] if spec.is_leaf() else spec.children()
        results = self.items(trees, _keys_of(spec) or [None] * len(trees), outputs, "results")
        where = [["where", *self.conditions]] if self.conditions else []
        return {"a": args + where, "r": results}

    def add_guards(self, names: list[str], leaves: list[Any]) -> None:
        """Tracing may assume more of the shapes than their ranges, and no package checks that."""
        args, kwargs = tree_unflatten(leaves, self.program.call_spec.in_spec)
        local = {
            "flat_args": leaves,
            "args": args,
            **dict(zip(names, args, strict=False)),
            **kwargs,
        }

        def dim_of(source: str) -> Any:
            extent = eval(source, {"L": local})  # as the program's own `module()` does
            return (
                extent
                if isinstance(extent, int)
                else self.expression(extent.node.expr, extent.node.shape_env)
            )

        for guard in self.program._guards_code:
            try:
                condition = condition_of(guard, dim_of)
            except (LookupError, NameError):
                self.cannot_check(guard)
                continue
            is_trivial = condition[0] == "==" and condition[1] == condition[2]
            if not is_trivial and condition not in self.conditions:
                self.conditions.append(condition)

    def items(
        self, trees: list[TreeSpec], keys: list[Any], leaves: Iterator[Any], path: str
    ) -> list[Any]:
        """A constant is compiled in, so it has no slot."""
        slots = []
        for i, (key, tree) in enumerate(zip(keys, trees, strict=True)):
            slot = self.slot(tree, leaves, f"{path}[{i}]" if key is None else f"{path}.{key}")
            if slot is not None:
                slots.append(slot if key is None else ["named", key, slot])
        return slots

    def slot(self, tree: TreeSpec, leaves: Iterator[Any], path: str) -> Any:
        if tree.is_leaf():
            return self.leaf(next(leaves), path)
        if keys := _keys_of(tree):
            return [
                "sdict",
                *(item[1:] for item in self.items(tree.children(), keys, leaves, path)),
            ]
        slots = [self.slot(each, leaves, f"{path}[{i}]") for i, each in enumerate(tree.children())]
        return ["stuple" if tree.type is tuple else "slist", *slots]

    def leaf(self, argument: Any, path: str) -> Any:
        is_constant = type(argument).__name__ == "ConstantArgument"
        if is_constant and not self.in_results:
            return None
        tensor = None if is_constant else self.values.get(argument.name)
        if not isinstance(tensor, torch.Tensor):
            found = argument.value if is_constant else tensor
            raise TypeError(f"{path}: must be a tensor, found {type(found).__name__}")
        if tensor.dtype not in _ELEMENTS:
            raise TypeError(f"{path}: must have elements that tabi can carry, found {tensor.dtype}")
        options: dict[str, Any] = {}
        if not tensor.is_cpu:
            options["device"] = "cuda" if tensor.is_cuda else "any"
        if not self.in_results and argument.name in self.written:
            options["writable"] = True
        if not self.in_results and not tensor.is_contiguous():
            # The compiled code takes the example's strides for granted.
            order = list(tensor.dim_order())
            if not tensor.permute(order).is_contiguous():
                raise ValueError(
                    f"{path}: the example must be dense, found strides {tensor.stride()}"
                )
            options["order"] = order
        dims = [self.dim(extent, f"axis {i} of {path}") for i, extent in enumerate(tensor.shape)]
        return [
            "ndarray",
            _ELEMENTS[tensor.dtype],
            len(dims),
            *dims,
            *([options] if options else []),
        ]

    def dim(self, extent: int | torch.SymInt, place: str) -> Any:
        """None for one that only the data decides, or that tabi has no operator for."""
        if isinstance(extent, int):
            return extent
        try:
            return self.expression(extent.node.expr, extent.node.shape_env)
        except LookupError:
            if not self.in_results:
                self.cannot_check(f"{place} is {extent}")
            return None

    def expression(self, dim: sympy.Expr, shapes: Any) -> Any:
        if dim.is_Integer and dim >= 0:
            return int(dim)
        if dim.is_Symbol:
            return self.name(dim, shapes)
        if dim.is_Add:
            added = [
                self.expression(x, shapes) for x in dim.args if not x.could_extract_minus_sign()
            ]
            total = ["sum", *added] if len(added) > 1 else added[0]
            for term in dim.args:
                if term.could_extract_minus_sign():
                    total = ["difference", total, self.expression(-term, shapes)]
            return total
        if dim.is_Pow and dim.exp.is_Integer and dim.exp > 1:
            return ["product", *[self.expression(dim.base, shapes)] * int(dim.exp)]
        return [_OPERATORS[type(dim).__name__], *(self.expression(x, shapes) for x in dim.args)]

    def name(self, symbol: sympy.Symbol, shapes: Any) -> str:
        if symbol in self.names or self.in_results:
            return self.names[symbol]
        sources = (source.name for source in shapes.var_to_sources.get(symbol, []))
        given = [shapes.source_name_to_debug_name.get(each, each) for each in sources]
        chosen = next((each for each in given if each.isidentifier()), None)
        name = self.names[symbol] = chosen or str(symbol)
        bounds = self.program.range_constraints.get(symbol, shapes.var_to_range[symbol])
        # Tracing takes any extent to be at least 2, and torch holds no call to that.
        least = int(bounds.lower) if chosen or bounds.lower > 2 else 1
        if least > 0:
            self.conditions.append([">=", name, least])
        if bounds.upper.is_Integer:
            self.conditions.append(["<=", name, int(bounds.upper)])
        return name
