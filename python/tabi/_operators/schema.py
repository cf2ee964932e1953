"""Whether a schema that exists agrees with a signature."""

from typing import Any, NoReturn

from .signature import Operand, Operator

_TYPES = {"array": "Tensor", "dtype": "ScalarType"}


def _spelled(kind: Any) -> str:
    """As a schema has it, but with `int` for `SymInt`."""
    suffix = {"OptionalType": "?", "ListType": "[]"}.get(kind.kind())
    if suffix:
        return _spelled(kind.getElementType()) + suffix
    others = {"NumberType": "Scalar", "SymBoolType": "SymBool", "SymFloatType": "SymFloat"}
    return others.get(kind.kind(), str(kind))


def _types(operand: Operand) -> list[str]:
    """Those that a schema may give an input."""
    kind = _TYPES.get(operand.node.kind, operand.node.kind)
    kinds = [kind]
    if operand.container:
        kinds = [f"{kind}?[]", f"{kind}[]"] if operand.node.optional else [f"{kind}[]"]
    may_be_none = operand.optional or operand.default is not None
    return [*(f"{each}?" for each in kinds if may_be_none), *kinds]


def forms_of(schema: Any, function: Operator) -> tuple[list[list[bool]], list[bool], list[int]]:
    """The fields of a TorchForms. Raises ValueError if the two do not agree."""

    def refuse(cause: str) -> NoReturn:
        raise ValueError(
            f"{str(schema).partition('(')[0]}: {cause}\n  schema:    {schema}\n"
            f"  signature: {function.name}{function.text}"
        )

    def is_written(each: Any) -> bool:
        return bool(each.alias_info and each.alias_info.is_write)

    parameters, names = schema.arguments, [each.name for each in function.inputs]
    if len(parameters) != len(names):
        refuse(f"the schema has {len(parameters)} inputs, and the signature {len(names)}")
    optional = []
    for parameter, operand in zip(parameters, function.inputs, strict=True):
        start, found = f"{parameter.name}: the schema", _spelled(parameter.real_type)
        if parameter.name != operand.name and parameter.name in names:
            refuse(f"{start} has it where the signature has {operand.name}")
        if found not in _types(operand):
            refuse(f"{start} has {found}, and the signature {_types(operand)[0]}")
        if is_written(parameter) != operand.node.writable:
            says = (
                "writes it, and the signature's is not"
                if is_written(parameter)
                else ("only reads it, and the signature's is")
            )
            refuse(f"{start} {says} Writable")
        optional.append([found.endswith("?"), "?[]" in found])

    sets = [each.alias_info.before_set if is_written(each) else None for each in parameters]
    echoes = [
        sets.index(x.alias_info.before_set)
        for x in schema.returns
        if is_written(x) and x.alias_info.before_set in sets and _spelled(x.type) == "Tensor"
    ]
    if not function.outputs and len(echoes) == len(schema.returns):
        if any(_spelled(parameters[i].type) != "Tensor" for i in echoes):
            refuse("a result can be an input only if that is a Tensor")
        return optional, [], echoes
    if len(schema.returns) != len(function.outputs):
        refuse(
            f"the schema has {len(schema.returns)} results,"
            f" and the signature {len(function.outputs)}"
        )
    for i, (result, operand) in enumerate(zip(schema.returns, function.outputs, strict=True)):
        own = "Tensor[]" if operand.container else _TYPES.get(operand.node.kind, operand.node.kind)
        found = _spelled(result.real_type)
        if result.alias_info:
            refuse(f"result {i}: the schema has a view of an input, and the signature a new {own}")
        if found not in (own, "Tensor[]" if operand.container else "Tensor"):
            refuse(f"result {i}: the schema has {found}, and the signature {own}")
    return optional, [_spelled(x.real_type) in ("bool", "int", "float") for x in schema.returns], []
