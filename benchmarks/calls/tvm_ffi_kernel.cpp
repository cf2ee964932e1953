// A kernel that trusts its caller, as one under a signature does. In tvm_ffi_callees.cpp it would
// change what GCC inlines there.

#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>

#include "results.hpp"

namespace {

void unchecked(tvm::ffi::TensorView y, tvm::ffi::TensorView x) {
  bench::write_column(reinterpret_cast<DLTensor*>(&x), y.data_ptr());
}

}  // namespace

TVM_FFI_DLL_EXPORT_TYPED_FUNC(unchecked, unchecked)
