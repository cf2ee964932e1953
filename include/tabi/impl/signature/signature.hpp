#pragma once

#include <string>
#include <utility>

#include "tabi/signature/json_writer.hpp"
#include "tabi/signature/plan.hpp"
#include "tabi/signature/signature.hpp"  // NOLINT(misc-header-include-cycle)
#include "tabi/signature/text_writer.hpp"

namespace tabi::inline v3 {

namespace detail {

struct OwnedTable {
  TABI_SMALL OwnedTable(Builder&& built, std::span<const Signature> each)
      : builder(std::move(built)), table(make_plan(builder)) {
    for (const Signature& overload : each) {
      overloads.push(table_of(overload));
      owners.push(owner_of(overload));
    }
    table.overloads = overloads.data();
    table.overload_count = overloads.size();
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
  Buffer<Table> overloads;
  Buffer<Ref<>> owners;  // of those
};

}  // namespace detail

TABI_COLD_API Signature::Signature(detail::Unchecked /*tag*/, detail::Builder&& builder,
                                   std::span<const Signature> overloads) {
  auto* box = new detail::Box<detail::OwnedTable>(std::move(builder), overloads);
  owner_ = detail::Ref<>(box);
  table_ = &box->value.table;
}

TABI_COLD_API std::vector<Signature> Signature::overloads() const {
  std::vector<Signature> all;
  all.reserve(table_->overload_count);
  for (u32 i = 0; i < table_->overload_count; ++i)
    all.emplace_back(detail::Unchecked{}, table_->overloads[i], owner_);
  return all;
}

TABI_COLD_API std::string to_json(const Signature& signature) {
  detail::Text text;
  detail::JsonWriter(text).signature(detail::table_of(signature));
  return detail::take_string(text);
}

TABI_COLD_API std::string to_string(const Signature& signature) {
  return detail::take_string(detail::Text() << detail::table_of(signature));
}

}  // namespace tabi::inline v3
