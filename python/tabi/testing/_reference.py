"""What a reference gives for a call, in the form that the kernel's outcome has."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ._calls import Call, mapped
from ._compare import same_bits
from ._runner import Outcome
from ._types import widened


class BadReferenceError(Exception):
    """It has raised, or has given results of another form."""


def consult(reference: Callable[..., Any], call: Call, found: Outcome, is_wide: bool) -> Outcome:
    """Of the writable arguments, it has those that the reference changes or gives.

    With `is_wide` its floats come as doubles.
    """
    inputs = {x: x.data for x in call.arrays if x.data is not None}
    inputs |= {x: widened(data) for x, data in inputs.items() if is_wide and x.element.is_float}
    copies = {x: data.copy() for x, data in inputs.items()}
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            given = reference(*mapped(call.args, copies.__getitem__))
    except Exception as error:
        # NumPy has no maximum of nothing, and a kernel may.
        if any(0 in x.shape for x in call.arrays):
            return Outcome()
        raise BadReferenceError(f"{error!r}, given NumPy's arrays") from error
    changed = [x for x in inputs if x.slot.is_written and not same_bits(inputs[x], copies[x]).all()]
    wanted = Outcome(written={x.slot.path: copies[x] for x in changed})
    try:
        if call.outs:
            wanted.results = _like(found.results, [given] if len(call.outs) == 1 else given)
        elif given is not None:
            wanted.written = _like(found.written, [given] if len(found.written) == 1 else given)
    except (TypeError, ValueError, KeyError) as error:
        names = [slot.path for slot in call.contract.results] or list(found.written)
        raise BadReferenceError(f"expected it to give {names}, got {given!r:.200}") from error
    return wanted


def in_types_of(found: Outcome, wanted: Outcome) -> Outcome:
    written = found.written | _cast(found.written, wanted.written)
    return Outcome(_cast(found.results, wanted.results), written)


def _like(model: Any, given: Any) -> Any:
    """The reference's results in the containers that the kernel's are in."""
    if isinstance(model, Mapping):
        items = [given[key] for key in model] if isinstance(given, Mapping) else given
        return dict(zip(model, _like(list(model.values()), items), strict=True))
    if isinstance(model, list | tuple):
        return [_like(a, b) for a, b in zip(model, given, strict=True)]
    if given is None and model is not None:
        raise TypeError
    return np.asarray(given)


def _cast(model: Any, given: Any) -> Any:
    """What `_like` gave, in the kernel's types."""
    if isinstance(given, Mapping):
        return {key: _cast(model[key], item) for key, item in given.items()}
    if isinstance(given, list):
        return [_cast(a, b) for a, b in zip(model, given, strict=True)]
    with np.errstate(all="ignore"):
        return given.astype(model.dtype) if isinstance(model, np.ndarray) else given.tolist()
