// Ordering a call's work after what other streams have done with its tensors.
#pragma once

#include <new>
#include <utility>

#include "tabi/core/context.hpp"

namespace tabi::inline v3::detail {

// The uses that one call makes. Each begins when it is added, and all end with the scope, by when
// the call has put its work on the stream.
class StreamUses {
 public:
  explicit StreamUses(const TabiContext* context)
      : stream_(context != nullptr ? context->stream : nullptr) {}
  StreamUses(const StreamUses&) = delete;
  StreamUses& operator=(const StreamUses&) = delete;
  TABI_INLINE ~StreamUses() {
    if (uses_ != nullptr) [[unlikely]] {
      end();
    }
  }

  // Of each tensor in the cell that knows its stream.
  TABI_INLINE TabiError* add(const TabiValue& cell, bool writes) {
    if (is_container(cell)) return add_items(cell, writes);
    const TabiStreamOrder* order = order_of(cell);
    if (order == nullptr || (order->stream == stream_ && atomic_read(order->others) == 0))
        [[likely]] {
      return nullptr;
    }
    return begin(cell, writes && (cell.flags & TABI_READ_ONLY) == 0);
  }

 private:
  struct Use {
    Cell tensor;  // a callee may take it out of its container
    bool writes;
    Use* next;
  };

  TABI_OUTLINE TabiError* add_items(const TabiValue& container, bool writes) {
    TabiError* error = nullptr;
    each_tensor(&container, 1,
                [&](const TabiValue& cell) { return (error = add(cell, writes)) == nullptr; });
    return error;
  }

  TABI_OUTLINE TabiError* begin(const TabiValue& cell, bool writes) {
    auto* use = new (std::nothrow) Use{Cell::share(cell), writes, uses_};
    if (use == nullptr) return no_memory();
    TabiStreamOrder* order = order_of(cell);
    TabiError* error = order->begin(order, stream_, writes ? 1 : 0);
    if (error != nullptr) return delete use, error;
    return uses_ = use, nullptr;
  }

  TABI_OUTLINE void end() noexcept {
    while (uses_ != nullptr) {
      TabiStreamOrder* order = order_of(uses_->tensor.raw());
      order->end(order, stream_, uses_->writes ? 1 : 0);
      delete std::exchange(uses_, uses_->next);
    }
  }

  void* stream_;
  Use* uses_ = nullptr;
};

}  // namespace tabi::inline v3::detail
