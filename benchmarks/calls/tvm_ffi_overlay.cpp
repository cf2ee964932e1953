// A kernel of tvm-ffi's that checks nothing: under a signature, and behind checks by hand. In
// tvm_ffi.cpp these calls would change what GCC inlines there.

#include <tabi/engines/tvm_ffi.hpp>

#include "harness.hpp"
#include "results.hpp"

namespace bench {
namespace {

namespace ffi = tvm::ffi;

// What a library's user writes around such a kernel.
[[gnu::always_inline]] inline void check_and_call(const ffi::Function& kernel, ffi::TensorView y,
                                                  ffi::TensorView x) {
  const auto* in = reinterpret_cast<const DLTensor*>(&x);  // a view is its DLTensor
  const auto* out = reinterpret_cast<const DLTensor*>(&y);
  if (!is_rows(in) || !is_vector(out) || out->shape[0] != in->shape[0] ||
      !are_apart(in, 16 * in->shape[0], out, 4 * in->shape[0])) {
    TVM_FFI_THROW(ValueError) << "wrong shape";
  }
  const ffi::AnyView args[] = {y, x};
  ffi::Any result;
  kernel.CallPacked(args, 2, &result);
}

struct Peer : Data {
  Peer(const Data& data, const std::string& path)
      : Data(data),
        library(ffi::Module::LoadFromFile(path)),
        overlaid(make_function(tvm_ffi_kernel<void(Out<Column>, Rows)>(path, "unchecked"))) {}

  ffi::Module library;
  Function<void(Out<Column>, Rows)> overlaid;
  ffi::Function unchecked = library->GetFunction("unchecked").value();
  ffi::Function wrapped = ffi::Function::FromTyped(
      [kernel = unchecked](ffi::TensorView y, ffi::TensorView x) { check_and_call(kernel, y, x); });
};

enum class Checked : u8 { in_place, by_wrapper, by_signature };

template <Checked How>
i64 checked(const Peer& peer, i64 n) try {
  i64 shape[] = {n, 4};
  i64 size[] = {n};
  static constinit i64 strides[] = {4, 1};
  DLTensor x = describe(peer.rows[0], float32, shape, strides);
  DLTensor y = describe(peer.column, float32, size, strides + 1);
  if constexpr (How == Checked::in_place) check_and_call(peer.unchecked, &y, &x);
  if constexpr (How == Checked::by_wrapper) peer.wrapped(&y, &x);
  if constexpr (How == Checked::by_signature) {
    if (!peer.overlaid.into(y)(x)) return -1;
  }
  return last_of(peer.column, 1);
} catch (const ffi::Error&) {
  return -1;
}

}  // namespace
}  // namespace bench

void add_variants(bench::Suite& suite) {
  using namespace bench;
  const auto peer = std::make_shared<Peer>(suite.data, suite.path("libbench_tvm_ffi_kernel.so"));
  suite.add<checked<Checked::by_wrapper>>("tvm-ffi kernel", "checked by a wrapper", peer);
  suite.add<checked<Checked::in_place>>("tvm-ffi kernel", "checked by the caller", peer);
  suite.add<checked<Checked::by_signature>>("tvm-ffi kernel", "under a signature", peer);
}
