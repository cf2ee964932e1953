#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "tabi/core/error.hpp"
#include "tabi/core/object.hpp"
#include "tabi/signature/json_writer.hpp"
#include "tabi/signature/table.hpp"
#include "tabi/signature/text_writer.hpp"

namespace tabi::inline v2 {

class Signature;
class SignatureNode;
class DimExpr;

namespace detail {

const Table& table_of(const Signature& signature);
// What keeps that alive; null if it lives for ever.
const Ref<>& owner_of(const Signature& signature);

struct OwnedTable {
  TABI_SMALL explicit OwnedTable(Builder&& built)
      : builder(std::move(built)), table(builder.table()) {
    cells.extend(table.sizes.literals);
    records.extend(table.sizes.literals);
    for (u32 i = 0; i < cells.size(); ++i) {
      const auto& [kind, items, bits] = table.literals[i];
      cells[i] = {kind, 0, {.integer = bits}};
      if (kind == TABI_STRING) records[i].string = {table.text + items.first, items.count};
      if (kind == TABI_LIST) records[i].list = {cells.data() + items.first, items.count};
      if (kind >= TABI_STRING) cells[i].as.record = &records[i];
    }
    table.cells = cells.data();
  }

  union Record {
    TabiString string;
    TabiList list;
  };

  Builder builder;
  Table table;
  Buffer<TabiValue> cells;
  Buffer<Record> records;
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
  // Without an owner, `table` lives for ever.
  Signature(detail::Unchecked /*tag*/, const detail::Table& table, detail::Ref<> owner = {})
      : table_(&table), owner_(std::move(owner)) {}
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

  // The signature as a tree to walk. signature/walk.hpp defines these three.
  TABI_COLD_API std::vector<SignatureNode> args() const;
  TABI_COLD_API std::vector<SignatureNode> results() const;
  // Those of each Where.
  TABI_COLD_API std::vector<DimExpr> conditions() const;

  std::string doc() const { return std::string(table_->string(table_->doc)); }

  // What only a declaration says. It is about how IREE is called, and no part of the type: printing
  // and comparing leave it out.
  bool is_async() const noexcept { return detail::args_of(*table_)->async; }
  // The result that is written to this argument's buffer, or -1.
  int result_stored_in(std::size_t arg) const noexcept {
    return arg < arg_count() ? detail::args_of(*table_)[arg]->stores : -1;
  }

 private:
  friend const detail::Table& detail::table_of(const Signature& signature);
  friend const detail::Ref<>& detail::owner_of(const Signature& signature);

  const detail::Table* table_ = nullptr;
  detail::Ref<> owner_;
};

inline const detail::Table& detail::table_of(const Signature& signature) {
  return *signature.table_;
}

inline const detail::Ref<>& detail::owner_of(const Signature& signature) {
  return signature.owner_;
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
