// A plugin of the kernels in tvm_ffi_plain.cpp.

#include <tabi/engines/tvm_ffi.hpp>
#include <tabi/typed.hpp>

namespace overlay {

using namespace tabi;

const char* const library = TABI_TEST_FILES "libtvm_ffi_plain.so";

#include <snippets/engines.tvm_ffi_overlay.inc>

using Vector = Ndarray<f32, Width>;
using Shift = i32(Scratch<Vector>, Named<"x", Vector>, Named<"y", Out<Vector>>,
                  Named<"bias", Optional<Vector>>, Named<"sign", Str>,
                  Named<"dtype", DTypeOf<TypeVar<"T", f16, f64>>>, Named<"more", ListOf<i64>>);
TABI_EXPORT_AS("shift", tvm_ffi_kernel<Shift>(library, "shift"));
TABI_EXPORT_AS("misspelt", overloads(tvm_ffi_kernel<void(Out<Vector>, Vector)>(library, "shfit")),
               "x"_a);

}  // namespace overlay
