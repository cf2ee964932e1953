// What tabi asks of a framework in Python, about its arrays on a GPU.
#pragma once

#include "tabi/interop/python/script.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

TABI_HIDDEN inline constexpr char gpu_script_source[] = R"(
import importlib, sys

# For those with no exchange table. `package` is "cupy", or "tabi.jax" for JAX.

def stream_object(index):
    return sys.modules["cupy"].cuda.get_current_stream(index)

def current_stream(package, index):
    if package == "cupy":
        return stream_object(index).ptr
    return importlib.import_module(package)._compute_stream(index)

def new_bytes(package, index, size):
    module = importlib.import_module(package)
    if package != "cupy":
        return module._new_bytes(index, size)
    with module.cuda.Device(index):
        return module.empty(size, "uint8")

# For CuPy and PyTorch.

def assign(target, source):
    if hasattr(target, "copy_"):
        target.copy_(source)
    else:
        with target.device:
            target[...] = source
)";

// As `run_script`.
template <class... Args>
TABI_COLD Object run_gpu_script(const char* name, const char* format, Args... args) {
  return call_in(state.gpu_script, gpu_script_source, name, format, args...);
}

}  // namespace py
}  // namespace tabi::inline v3::detail
