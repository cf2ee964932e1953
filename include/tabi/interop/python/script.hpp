// The slow paths that are easier in Python. It runs on first use,
// and imports a package only in the function that needs it.
#pragma once

#include "tabi/interop/python/state.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

TABI_HIDDEN inline constexpr char script_source[] = R"(
import contextlib, sys

# Arguments. `integers` says whether the slot may hold integers, which must not be rounded.

def as_numbers(x, integers):
    """An array that DLPack can describe, or the objects that one holds; else None."""
    if isinstance(x, type):
        return None
    if not any(hasattr(x, f"__array{end}__") for end in ("", "_interface", "_struct")):
        try:
            x = memoryview(x)
        except (TypeError, ValueError):
            return None
    try:
        import numpy as np
    except ImportError:
        return None
    if getattr(x, "__array_interface__", {}).get("mask") is not None:
        raise ValueError("its __array_interface__ has a mask")
    a = np.asanyarray(x)
    if np.ma.is_masked(a):
        return a  # to be refused
    a = np.asarray(a)
    if a.dtype == object:
        return a.tolist() if a.size else np.empty(a.shape)
    if a.dtype.type.__module__ == "ml_dtypes":
        wide = "D" if "complex" in a.dtype.name else "q" if "int" in a.dtype.name else "f"
        return a.astype(wide)
    if a.dtype.kind not in "biufc":
        return None
    if a.dtype.char in "gG":
        with np.errstate(over="ignore"):
            near = a.astype("d" if a.dtype.char == "g" else "D")
        for part, rounded in (a.real, near.real), (a.imag, near.imag):
            if (np.isinf(rounded) & np.isfinite(part)).any():
                return part.tolist()  # to be refused
        if integers and not near.imag.any() and (near != a)[np.floor(near.real) == near].any():
            if a.imag.any():
                raise ValueError("it holds a number that only rounds to a real one")
            return a.real.tolist()  # to be read one by one
        return near
    whole_strides = all(stride % a.itemsize == 0 for stride in a.strides)
    return a if a.dtype.isnative and whole_strides else a.astype(a.dtype.newbyteorder("="), "C")

def as_strings(a):
    """Nested lists of what a NumPy array holds, if that is only strings; else None."""
    if a.dtype.kind == "O" and not all(isinstance(x, (str, bytes)) for x in a.flat):
        return None
    return a.tolist()

def dtype_name(x):
    """tabi's name for a framework's element type; None if it is none."""
    if type(x).__module__ == "torch":
        name = str(x).removeprefix("torch.") if type(x).__name__ == "dtype" else None
    else:
        np = sys.modules.get("numpy")
        if np is None or not isinstance(x, (type, np.dtype)):
            return None
        name = np.dtype(x).name
    for long, short in ("bfloat", "bf"), ("float", "f"), ("uint", "u"), ("int", "i"), ("complex", "c"):
        if name and name.startswith(long):
            return short + name.removeprefix(long).replace("_", "")
    return name

def exact_integer(x):
    """None if no i64 or u64 is equal to it."""
    return int(x) if -(2**63) <= x < 2**64 and x == int(x) else None

def stack(rows, integers):
    import numpy as np
    # Autograd has been told of PyTorch's tensors, which give NumPy no data in grad mode.
    with getattr(sys.modules.get("torch"), "no_grad", contextlib.nullcontext)():
        with np.errstate(all="ignore"):
            return stacked(np, rows, integers)

def types_in(x):
    if isinstance(x, (list, tuple)):
        return set().union(*map(types_in, x))
    return {getattr(x, "dtype", complex if isinstance(x, complex) else None)}

def stacked(np, rows, integers):
    real_part = lambda x: getattr(item := np.asarray(x).item(), "real", item)
    a = np.asarray(rows)
    foreign = lambda x: hasattr(x, "__dlpack__") and not isinstance(x, np.ndarray)
    if a.dtype == object and any(map(foreign, a.flat)):
        joined = stacked(np, [np.from_dlpack(x) if foreign(x) else x for x in a.flat], integers)
        return joined.reshape(a.shape + joined.shape[1:])
    if has_objects := a.dtype == object:
        if not any(map(np.iscomplexobj, a.flat)):
            return a
        a = a.astype("D")
    elif len(types := types_in(rows)) == 1 and None not in types:
        return a
    # The common type that NumPy chooses may not hold the items: with ml_dtypes, that of u8 and f4
    # is f4.
    wide = np.asarray(rows, "D" if "complex" in a.dtype.name else "d")
    if integers and a.dtype.kind not in "iu" and not wide.imag.any():
        whole = (np.floor(wide.real) == wide) & (abs(wide) <= 2.0**64)
        suspect = whole & (has_objects | (abs(wide) >= 2.0**53))
        if suspect.any():
            real = np.frompyfunc(real_part, 1, 1)(np.array(rows, object))
            if any(x != int(near) for x, near in zip(real[suspect], wide.real[suspect])):
                return real
    return a if np.array_equal(a.astype(wide.dtype), wide, equal_nan=True) else wide

def host_array(x, may_copy):
    """IREE's arrays refuse __array__ even where mapping them costs no transfer."""
    iree = getattr(sys.modules.get("iree.runtime"), "DeviceArray", ())
    if isinstance(x, iree) and getattr(x, "_is_mappable", bool)():
        return x.to_host()
    if not may_copy:
        with contextlib.suppress(TypeError):  # from one that does not know the keyword
            return x.__array__(copy=False)
    return x.__array__()

# Results

def narrowed(wide, name):
    """`wide` as that type of ml_dtypes, if there is one."""
    try:
        import ml_dtypes
    except ImportError:
        return wide
    return wide.astype(getattr(ml_dtypes, name, wide.dtype))

def linked_type(base, changes):
    """For a record that was read from a lazy container, which must not lose a change."""

    def store(self, key, value):
        self._stored[key] = value
        base.__setitem__(self, key, value)

    def refuse(self, *args, **keywords):
        raise TypeError(
            "a record in a tabi container can only have an item assigned; change a copy() of it, "
            "and assign that to its place")

    members = dict.fromkeys(f"__delitem__ clear pop {changes}".split(), refuse)
    members.update(__slots__=("_stored",), __setitem__=store)
    members.update(__reduce_ex__=lambda self, protocol: (base, (base(self),)))
    return type(f"Record{base.__name__.title()}", (base,), members)

linked_types = {
    dict: linked_type(dict, "__ior__ popitem setdefault update"),
    list: linked_type(list, "__iadd__ __imul__ append extend insert remove reverse sort"),
}

def linked(record, stored):
    made = linked_types[type(record)](record)
    made._stored = stored
    return made
)";

// Calls a function of a script, which is run first if `script`, its globals, is null.
template <class... Args>
TABI_COLD Object call_in(PyObject*& script, const char* source, const char* name,
                         const char* format, Args... args) {
  return Object(or_hang([&]() -> PyObject* {
    if (script == nullptr) {
      Object globals(Py_BuildValue("{s:s,s:N}", "__name__", "tabi", "__builtins__",
                                   PyImport_ImportModule("builtins")));
      const Object code(globals ? Py_CompileString(source, "<tabi>", Py_file_input) : nullptr);
      if (!code || !Object(PyEval_EvalCode(code.get(), globals.get(), globals.get())))
        return nullptr;
      if (script == nullptr) script = globals.leak();
    }
    return PyObject_CallFunction(PyDict_GetItemString(script, name), format, args...);
  }));
}

// `format` is Py_BuildValue's, for a tuple.
template <class... Args>
TABI_COLD Object run_script(const char* name, const char* format, Args... args) {
  return call_in(state.script, script_source, name, format, args...);
}

}  // namespace py
}  // namespace tabi::inline v3::detail
