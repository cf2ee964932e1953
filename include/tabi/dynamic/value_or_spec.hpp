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
  ValueOrSpec(const TensorSpec& spec) {
    if (spec.length() >= 0) {
      describe_items(spec);
    } else if (spec.rank() >= 0) {
      describe(spec.dl());
    } else {
      const char* lack = spec.items().empty() ? "a rank" : "its length";
      error = Ref(fail(ErrorCode::shape, Text() << "infer: a TensorSpec must have " << lack
                                                << ", found one that only a call can tell"));
    }
  }

  Value value;
  Ref<TabiError> error;

 private:
  void describe(DLTensor tensor) {
    if (tensor.data == nullptr) tensor.data = no_data();
    TabiValue cell{};
    error = Ref(new_tensor(cell, tensor, TABI_UNOWNED, nullptr, nullptr));
    Access::cell(value) = Cell(cell);
  }

  void describe_items(const TensorSpec& spec) {
    List list;
    Dict dict;
    for (size_t i = 0; !error && i < spec.items().size(); ++i) {
      const ValueOrSpec item(spec.items()[i]);
      error = item.error;
      spec.keys_.empty() ? list.push_back(item.value) : dict.set(spec.keys_[i], item.value);
    }
    value = spec.keys_.empty() ? Value(list) : Value(dict);
  }
};

}  // namespace tabi::inline v3::detail
