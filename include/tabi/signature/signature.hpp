#pragma once

#include <cstddef>
#include <string>
#include <utility>

#include "tabi/core/error.hpp"
#include "tabi/core/object.hpp"
#include "tabi/signature/json_writer.hpp"
#include "tabi/signature/table.hpp"
#include "tabi/signature/text_writer.hpp"

namespace tabi::inline v2 {

class Signature;

namespace detail {

const Table& table_of(const Signature& signature);

struct OwnedTable {
  explicit OwnedTable(Builder&& built) : builder(std::move(built)), table(builder.table()) {}

  Builder builder;
  Table table;
};

inline std::string take_string(const Text& text) {
  if (!text.complete()) raise(no_memory());
  return std::string(text.view());
}

}  // namespace detail

// What a function takes and returns. Immutable, and cheap to copy.
// It comes from `signature_of` or `parse_signature`.
class Signature {
 public:
  // `table` lives for ever.
  Signature(detail::Unchecked /*tag*/, const detail::Table& table) : table_(&table) {}
  Signature(detail::Unchecked /*tag*/, detail::Builder&& builder) {
    auto* box = new detail::Box<detail::OwnedTable>(std::move(builder));
    owner_ = detail::Ref<>(box);
    table_ = &box->value.table;
  }
  // With no move, none is ever left dangling.
  Signature(const Signature&) = default;
  Signature& operator=(const Signature&) = default;
  ~Signature() = default;

  std::size_t arg_count() const noexcept { return detail::args_of(*table_).size(); }
  std::size_t result_count() const noexcept { return detail::results_of(*table_).size(); }

  // What only a declaration says. It is about how IREE is called, and no part of the type: printing
  // and comparing leave it out.
  bool is_async() const noexcept { return detail::args_of(*table_)->async; }
  // The result that is written to this argument's buffer, or -1.
  int result_stored_in(std::size_t arg) const noexcept {
    return arg < arg_count() ? detail::args_of(*table_)[arg]->stores : -1;
  }

 private:
  friend const detail::Table& detail::table_of(const Signature& signature);

  const detail::Table* table_ = nullptr;
  detail::Ref<> owner_;
};

inline const detail::Table& detail::table_of(const Signature& signature) {
  return *signature.table_;
}

// Reflection in tabi's dialect, which loses nothing.
inline std::string to_json(const Signature& signature) {
  detail::Text text;
  detail::JsonWriter(text).signature(detail::table_of(signature));
  return detail::take_string(text);
}

// For people; it is not meant to be parsed.
inline std::string to_string(const Signature& signature) {
  return detail::take_string(detail::Text() << detail::table_of(signature));
}

// Equal in everything, names and their order included.
inline bool operator==(const Signature& a, const Signature& b) { return to_json(a) == to_json(b); }

}  // namespace tabi::inline v2
