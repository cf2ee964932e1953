// The op with XLA's own typed FFI.

#include <xla/ffi/api/ffi.h>

#include "work.hpp"

namespace {

namespace ffi = xla::ffi;
using Rows = ffi::BufferR2<ffi::F32>;

ffi::Error scale(Rows x, float factor, ffi::Result<Rows> y) {
  const auto shape = x.dimensions();
  if (shape[1] != 4 || !(y->dimensions() == shape))
    return ffi::Error::InvalidArgument("expected [batch, 4]");
  scale_into(x.typed_data(), shape[0] * 4, factor, y->typed_data());
  return ffi::Error::Success();
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(Scale, scale,
                              ffi::Ffi::Bind().Arg<Rows>().Attr<float>("factor").Ret<Rows>());
