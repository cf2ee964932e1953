// The slow paths that are only calls of NumPy and PyTorch, written in Python. It runs on first use,
// and imports a package only in the function that needs it.
#pragma once

#include "tabi/interop/python/state.hpp"

namespace tabi::inline v2::detail {
namespace py TABI_HIDDEN {

TABI_HIDDEN inline constexpr char script_source[] = R"(
import contextlib, functools, sys, warnings

# Arguments. `whole` says that the slot holds integers, which must not be rounded on the way.

def as_numbers(x, whole):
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
        near = a.astype("d" if a.dtype.char == "g" else "D")
        if not whole or ((near == a) | (a != a)).all():
            return near
        if any(x != int(x.real) for x in a.flat):
            raise ValueError("it holds a number that is not whole")
        return np.frompyfunc(int, 1, 1)(a.real[None]).tolist()[0]
    whole_strides = all(stride % a.itemsize == 0 for stride in a.strides)
    return a if a.dtype.isnative and whole_strides else a.astype(a.dtype.newbyteorder("="), "C")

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
    """None where its float is not whole either, and so cannot pass for it."""
    if not float(x).is_integer():
        return None
    if x != int(x):
        raise ValueError("it is not a whole number")
    return int(x)

def stack(rows, whole):
    import numpy as np
    a = np.asarray(rows)
    if a.dtype == object and any(hasattr(x, "__dlpack__") for x in a.flat):
        parts = [np.from_dlpack(x) if hasattr(x, "__dlpack__") else x for x in a.flat]
        joined = stack(parts, whole)
        return joined.reshape(a.shape + joined.shape[1:])
    if whole and a.dtype.kind == "f" and (abs(a.astype("d")) >= 2**53).any():
        a = np.array(rows, object)
    if a.dtype == object and any(map(np.iscomplexobj, a.flat)):
        a = a.astype("D")
    return a

def host_array(x, may_copy):
    """IREE's arrays refuse __array__ even where mapping them costs no transfer."""
    iree = getattr(sys.modules.get("iree.runtime"), "DeviceArray", ())
    if isinstance(x, iree) and getattr(x, "_is_mappable", bool)():
        return x.to_host()
    if not may_copy:
        with contextlib.suppress(TypeError):  # from one that does not know the keyword
            return x.__array__(copy=False)
    return x.__array__()

# PyTorch

def warn_if_traced():
    jit = sys.modules["torch"].jit
    if jit.is_tracing():
        warnings.warn(
            "torch.jit.trace cannot record a call of a tabi function: the trace holds its results "
            "as constants, and lacks its writes", jit.TracerWarning, 2)

def refuse_gradient(place, gradient):
    raise RuntimeError(
        f"{place} of a tabi function was written in place, and that has no gradient; call it "
        "inside a torch.autograd.Function")

@functools.cache
def write_node(torch):
    class TabiWrite(torch.autograd.Function):
        @staticmethod
        def forward(context, x, place):
            context.place = place
            context.mark_dirty(x)
            return x

        @staticmethod
        def backward(context, gradient):
            refuse_gradient(context.place, gradient)

    return TabiWrite

def note_write(x, place):
    """Tells autograd of a write. False if autograd allows none."""
    torch = sys.modules["torch"]
    if not (x.requires_grad and torch.is_grad_enabled()):
        if not x.is_inference():
            torch.autograd.graph.increment_version(x)
        return True
    base = x if x._base is None else x._base
    if x.is_leaf or base.is_leaf:
        return False
    origin = getattr(torch._C._autograd, "_get_creation_meta", None)
    if base is not x and origin is not None and origin(x).name != "DEFAULT":
        # After a new version, PyTorch would refuse even to read a part that split() has made.
        base.register_hook(functools.partial(refuse_gradient, place))
    else:
        write_node(torch).apply(base, place)
    return True

def torch_function(function, args, keywords, tensor_type, list_type):
    import torch

    def convert(x):
        if isinstance(x, tensor_type):
            return torch.from_dlpack(x._forwards())
        if isinstance(x, list_type) or type(x) is list:
            return [convert(item) for item in x]
        return tuple(map(convert, x)) if type(x) is tuple else x

    return function(*convert(args), **{k: convert(v) for k, v in (keywords or {}).items()})

# Results

def narrowed(wide, name):
    """`wide` as that type of ml_dtypes, if there is one."""
    try:
        import ml_dtypes
    except ImportError:
        return wide
    return wide.astype(getattr(ml_dtypes, name, wide.dtype))
)";

// Calls a function of the script. `format` is Py_BuildValue's, for a tuple.
template <class... Args>
TABI_COLD Object run_script(const char* name, const char* format, Args... args) {
  return Object(or_hang([&]() -> PyObject* {
    if (state.script == nullptr) {
      Object globals(Py_BuildValue("{s:s,s:N}", "__name__", "tabi", "__builtins__",
                                   PyImport_ImportModule("builtins")));
      const Object code(globals ? Py_CompileString(script_source, "<tabi>", Py_file_input)
                                : nullptr);
      if (!code || !Object(PyEval_EvalCode(code.get(), globals.get(), globals.get())))
        return nullptr;
      if (state.script == nullptr) state.script = globals.leak();
    }
    return PyObject_CallFunction(PyDict_GetItemString(state.script, name), format, args...);
  }));
}

}  // namespace py
}  // namespace tabi::inline v2::detail
