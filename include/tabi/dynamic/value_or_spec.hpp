#pragma once

#include <cstdint>
#include <type_traits>

#include "tabi/call/tensor_spec.hpp"
#include "tabi/core/value.hpp"

namespace tabi::inline v3::detail {

// An address that is never read, and as aligned as any slot can ask.
inline void* no_data() {
  return reinterpret_cast<void*>(std::uintptr_t{1} << 30U);  // NOLINT(performance-no-int-to-ptr)
}

// An argument of DynFunction::infer. No other Value may be a tensor without data.
struct ValueOrSpec {
  template <class T>
    requires std::is_convertible_v<const T&, Value>
  ValueOrSpec(const T& given) : value(given) {}  // NOLINT(*-pass-by-value): T may be a container
  ValueOrSpec(const DLTensor& tensor) { describe(tensor); }
  TABI_API ValueOrSpec(const TensorSpec& spec);

  Value value;
  Ref<TabiError> error;

 private:
  void describe(DLTensor tensor) {
    if (tensor.data == nullptr) tensor.data = no_data();
    TabiValue cell{};
    error = Ref(new_tensor(cell, tensor, TABI_UNOWNED, nullptr, nullptr));
    Access::cell(value) = Cell(cell);
  }
};

}  // namespace tabi::inline v3::detail

#ifndef TABI_COMPILED
#include "tabi/impl/dynamic/value_or_spec.hpp"
#endif
