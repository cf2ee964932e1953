// A checked cast on a device, which the context's allocator carries out.
#pragma once

#include "tabi/core/copy.hpp"
#include "tabi/impl/convert/any_cast.hpp"

namespace tabi::inline v3::detail {

// Downloads the element with a row-major `index`.
TABI_COLD TabiError* fetch_number(const Context& context, const DLTensor& t, i64 index,
                                  Number& number) {
  // As bytes, since a packed element has no address.
  const i64 bit = Sweep(t, t).locate(index).from * t.dtype.bits;
  const i64 count = ((bit & 7) + t.dtype.bits + 7) / 8;
  DLTensor remote = blank_tensor(t.device, dtype_of<u8>, {&count, 1});
  remote.data = t.data;
  remote.byte_offset = t.byte_offset + static_cast<u64>(bit >> 3);
  if (data_is_address(t.device)) {
    remote.data = address_of(remote);
    remote.byte_offset = 0;
  }
  u8 bytes[sizeof(c128)] = {};
  DLTensor local = blank_tensor(cpu(), dtype_of<u8>, {&count, 1});
  local.data = bytes;
  if (TabiError* error = copy_tensor(context, remote, local)) return error;

  if (is_packed(t.dtype))
    store_bits(bytes, 0, t.dtype.bits, load_bits(bytes, bit & 7, t.dtype.bits));
  codec_of(t.dtype).load({bytes, t.dtype, t.dtype.bits}, 0, 0, 1, &number);
  return nullptr;
}

// The allocator can convert.
inline TabiError* cast_remote(const Context& context, const DLTensor& from, const DLTensor& to,
                              Inexact& inexact) {
  const i64 count = element_count(from);
  const TabiContextEx2 abi = to_abi(context);
  i64 refused = -1;
  if (TabiError* error =
          context.allocator->convert(context.allocator, &abi.base, &from, &to, &refused))
    return error;
  if (refused == -1) return nullptr;
  if (refused < 0 || refused >= count) {
    return fail(ErrorCode::malformed, Text() << "the allocator must refuse an element of "
                                             << TensorType{from} << " or give -1, got index "
                                             << refused);
  }
  inexact.index = refused;
  TabiError* error = fetch_number(context, from, refused, inexact.number);
  if (error == nullptr) return nullptr;
  const Ref<TabiError> cause(error);
  return fail(ErrorCode::range, Text() << "element " << refused << " of " << TensorType{from}
                                       << " does not fit " << DTypeText{to.dtype}
                                       << ", and cannot be shown: " << message_of(*error));
}

}  // namespace tabi::inline v3::detail
