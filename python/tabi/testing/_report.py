"""A failure, for a person to read and for `tabi replay` to run."""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

from .. import _core
from ._calls import CPU, Array, Calls, mapped
from ._memory import Place, laid_out
from ._runner import Finding


class Failure(AssertionError):  # noqa: N818
    """A bug in a kernel, with the smallest call that shows it.

    `kind` is such as "output left unwritten", and `dims` has the call's sizes by name.
    """

    kind: str
    dims: dict[str, Any]

    def __init__(self, _calls: Calls, _finding: Finding) -> None:
        super().__init__(f"{_calls.name}: {_finding.kind}: {describe(_calls, _finding)}")
        self.kind, self.dims = _finding.kind, _finding.trial.call.dims
        self._function, self._finding = _calls.function, _finding

    def __reduce__(self) -> Any:
        return AssertionError, self.args

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the call as a recording, and raises `OSError` if it cannot.

        The recording has the results that the call should give, where a reference or a plainer
        call says what those are. Otherwise it has this failure as its error.
        """
        trial, expected = self._finding.trial, self._finding.expected
        call = trial.call
        if call.is_vast:
            raise OSError(f"{path}: the call's arrays are too large to save")

        def tensor(array: Array, data: Any) -> Any:
            is_near = max(map(abs, array.drawn), default=0) < 2**24
            strides = array.drawn if trial.is_drawn and is_near else array.plain
            return laid_out(array, strides, data, trial.place).tensor(CPU, True)

        written = expected.written if expected else {}
        before = mapped(call.args, lambda x: tensor(x, x.data))
        after = mapped(call.args, lambda x: tensor(x, written.get(x.slot.path, x.data)))
        results = [
            tensor(out, value) if isinstance(out, Array) else value
            for out, value in zip(call.outs, expected.results if expected else [], strict=False)
        ]
        error = None if expected else str(self).partition("\n")[0]
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        reason = _core.save_recording(
            os.fsencode(path), self._function, before, after, results, error, trial.is_drawn
        )
        if reason is not None:
            raise OSError(f"{path}: {reason}")


def describe(calls: Calls, finding: Finding) -> str:
    trial = finding.trial
    call = trial.call
    args = [
        f"{slot.key}={value!r}" if slot.key else repr(value)
        for slot, value in zip(call.contract.args, call.args, strict=True)
    ]
    lines = [finding.text, f"call: {calls.name}({', '.join(args)})"]
    names = [f"{name} = {size}" for name, size in call.dims.items() if ".shape" not in name]
    lines += [f"dims: {', '.join(names)}"] if names else []
    ways = [f"{trial.threads} threads"] if trial.threads else []
    ways += ["their pieces run from the last"] if trial.threads and trial.backwards else []
    for array in call.arrays:
        if trial.is_drawn and array.drawn != array.plain:
            ways.append(f"{array.slot.path} has strides {list(array.drawn)}")
        if trial.shares and array.shares:
            ways.append(f"{array.slot.path} has the memory of {array.shares.slot.path}")
    if trial.place is Place.ODD or (trial.place is Place.END and "SIGSEGV" in finding.text):
        ways.append("arrays that may be aligned no further than the signature asks")
    lines += [f"with: {'; '.join(ways)}"] if ways else []
    for array in call.arrays:
        if array.data is not None and 0 < array.data.size <= 24:
            shown = np.array2string(array.data, sys.maxsize, 4, separator=", ")
            lines.append(f"{array.slot.path} = {' '.join(shown.split())}")
    return "\n  ".join(lines)
