#pragma once

#include <initializer_list>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include "tabi/core/value.hpp"

namespace tabi::inline v3::detail {

// A NamedValue that need not outlive a call, and so does not copy its key.
using BorrowedKeyword = std::pair<std::string_view, Value>;

// The keywords of one call: a braced list, or a contiguous range of either kind of pair.
class KeywordArgs {
 public:
  KeywordArgs() = default;
  KeywordArgs(std::initializer_list<BorrowedKeyword> items)
      : KeywordArgs(Unchecked{}, items.begin(), items.size()) {}
  template <class Range>
    requires std::is_convertible_v<const Range&, std::span<const BorrowedKeyword>>
  KeywordArgs(const Range& items) : borrowed_(std::data(items)), size_(std::size(items)) {}
  template <class Range>
    requires std::is_convertible_v<const Range&, std::span<const NamedValue>>
  KeywordArgs(const Range& items) : owned_(std::data(items)), size_(std::size(items)) {}

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::string_view name(size_t i) const {
    if (owned_ != nullptr) return owned_[i].first;
    return borrowed_[i].first;
  }
  const TabiValue& cell(size_t i) const {
    return Access::cell(owned_ != nullptr ? owned_[i].second : borrowed_[i].second).raw();
  }

 private:
  KeywordArgs(Unchecked /*tag*/, const BorrowedKeyword* items, size_t size)
      : borrowed_(items), size_(size) {}

  const BorrowedKeyword* borrowed_ = nullptr;
  const NamedValue* owned_ = nullptr;
  size_t size_ = 0;
};

}  // namespace tabi::inline v3::detail
