"""A kernel outlives a schema that Python has defined, and would misread the calls of a new one."""

import atexit
import gc
import warnings
from dataclasses import dataclass
from typing import Any, NoReturn

import torch

_refusals: list[torch.library.Library] = []
_is_exiting: list[bool] = []
atexit.register(_is_exiting.append, True)


@dataclass
class _Retirement:
    """A `Library` destroys it along with its schemas."""

    operator: str
    keys: list[str]

    def destroy(self) -> None:
        if _is_exiting:
            return
        space, name = self.operator.split("::")
        _refusals.append(torch.library.Library(space, "IMPL"))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that it overrides a kernel
            for key in self.keys:
                _refusals[-1].impl(name, self._refuse, key, allow_override=True)

    def _refuse(self, *_args: Any, **_keywords: Any) -> NoReturn:
        raise RuntimeError(
            f"{self.operator}: it has been defined anew since it got its kernel; "
            "call implement again"
        )


def retire_with_schema(operator: str, keys: list[str]) -> None:
    """The stable ABI cannot take a kernel back, so one that refuses will lie over it."""
    if operator not in torch.library._defs:
        return
    libraries = gc.get_referrers(torch.library.Library)
    for each in libraries:
        if type(each) is torch.library.Library and operator in getattr(each, "_op_defs", ()):
            handles: list[Any] = each._registration_handles
            handles.append(_Retirement(operator, keys))
