// What all lists and dicts share in being read.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "tabi/core/cell.hpp"
#include "tabi/core/result.hpp"

namespace tabi::inline v3::detail {

// Over the cells of a list or a dict. `Reader::read(cell)` gives each item, by value.
template <class Reader, bool Keyed>
class ItemIterator {
  using Item = decltype(Reader::read(std::declval<const TabiValue&>()));

 public:
  using value_type = std::conditional_t<Keyed, std::pair<std::string_view, Item>, Item>;
  using difference_type = std::ptrdiff_t;
  using reference = value_type;
  using pointer = void;
  using iterator_category = std::input_iterator_tag;
  using iterator_concept = std::forward_iterator_tag;

  ItemIterator() = default;
  explicit ItemIterator(const TabiValue* cell) : cell_(cell) {}

  TABI_INLINE value_type operator*() const {
    if constexpr (Keyed) {
      return {string_in(cell_[0]), Reader::read(cell_[1])};
    } else {
      return Reader::read(*cell_);
    }
  }
  ItemIterator& operator++() {
    cell_ += Keyed ? 2 : 1;
    return *this;
  }
  ItemIterator operator++(int) { return std::exchange(*this, ++ItemIterator(*this)); }
  bool operator==(const ItemIterator&) const = default;

 private:
  const TabiValue* cell_ = nullptr;
};

template <class Hint = std::string_view>
TABI_COLD Failure missing_key(std::string_view key, size_t keys, const Hint& hint = {}) {
  return Failure{fail(ErrorCode::not_found, Text()
                                                << "missing key " << Quoted{key} << " in a dict of "
                                                << Count{keys, "key"} << hint)};
}

}  // namespace tabi::inline v3::detail
