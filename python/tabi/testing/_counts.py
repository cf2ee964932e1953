"""Outputs of which another result says how much is used, as the count of `nonzero` does."""

import numpy as np

from ._types import NDArray

_MOST_SPILLED = 64  # what a kernel with no branch may write past its count


def _counts(results: dict[str, NDArray], path: str) -> list[NDArray]:
    """The integers that have one count for all of that output, or one for each of its rows."""
    shape = results[path].shape
    integers = [x for key, x in results.items() if key != path and x.dtype.kind in "iu"]
    counts = [x.reshape(()) for x in integers if x.size == 1]
    counts += [x for x in integers if x.shape == shape[: x.ndim]]
    return [x for x in counts if x.ndim < len(shape) and (x >= 0).all()]


def used_part(results: dict[str, NDArray], path: str, unwritten: NDArray) -> NDArray | None:
    """The elements that lie before a count, if there is one that explains what is unwritten."""
    for count in _counts(results, path):
        past = np.indices(unwritten.shape)[count.ndim].T - count.T.astype(np.int64)
        if not unwritten[past.T < 0].any() and unwritten[past.T >= _MOST_SPILLED].all():
            return np.asarray(past.T < 0)
    return None


def padded(wanted: NDArray, results: dict[str, NDArray], path: str) -> NDArray:
    """A reference may give just the rows that are counted. This adds the kernel's others."""
    found = results.get(path, wanted)
    is_alike = 0 < wanted.ndim == found.ndim and wanted.shape[1:] == found.shape[1:]
    if not is_alike or len(wanted) >= len(found):
        return wanted
    is_counted = any(x.ndim == 0 and x == len(wanted) for x in _counts(results, path))
    rest = found[len(wanted) :] if is_counted else found[:0]
    return np.concatenate([wanted, rest.astype(wanted.dtype)])
