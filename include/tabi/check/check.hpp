// Whether values fit a signature, and if not, why. All that an unrolled check does not accept
// comes here.
#pragma once

#include <span>

#include "tabi/check/path.hpp"
#include "tabi/check/rule.hpp"

namespace tabi::inline v3::detail {

// What the arguments or the results of a call have bound.
struct Solution {
  i64* values = nullptr;  // by symbol, unless this is null
  DLDevice device{};      // of the tensors off the host; unset if there are none
  bool is_whole = true;   // false if an expression is left open, which results must agree with too
};

// What values that do not fit give: an error, or TABI_DECLINED.
enum class Refusal : u8 { explain, decline };

// The sides are of one signature, and share its names and the context's device.
TABI_API TabiError* check_sides(std::span<const Side> sides, const TabiContext* context,
                                Solution* solution = nullptr,
                                Refusal refusal = Refusal::explain) noexcept;

// Whether one side, in which there is no Either, fits.
inline bool fits_alone(const Side& side) {
  return check_sides({&side, 1}, nullptr, nullptr, Refusal::decline) == nullptr;
}

// What any callee checks before it looks at its arguments.
TABI_API TabiError* check_counts(const TabiContext* context, const TabiValue* results, size_t count,
                                 size_t wanted) noexcept;

TABI_OUTLINE TabiError* check_value(const Side& side) { return check_sides({&side, 1}, nullptr); }

inline TabiError* check_args(const Table& table, const TabiContext* context, const TabiValue* args,
                             size_t count, Solution* solution = nullptr,
                             Refusal refusal = Refusal::explain) noexcept {
  const Cells list(args, count);
  const Side side{"args", Role::argument, args_of(table), &list.cell()};
  return check_sides({&side, 1}, context, solution, refusal);
}

// The first of the table's overloads that the arguments fit, or else null.
TABI_API const Table* first_overload(const Table& table, const TabiContext* context,
                                     const TabiValue& args, bool has_data = true) noexcept;

// Says why each overload refuses the arguments. None fits them.
TABI_COLD_API TabiError* refuse_overloads(const Table& table, const TabiContext* context,
                                          const TabiValue& args, bool has_data = true) noexcept;

// Gathers such reasons. Its code is that of the first which is not about a type.
class OverloadErrors {
 public:
  explicit OverloadErrors(const char* summary) { text_ << summary; }

  // Consumes the next overload's error.
  TABI_COLD void add(TabiError* error) {
    const Ref<TabiError> held(error);
    text_ << "\n  overload " << count_++ << ": ";
    if (!held) return;
    const std::string_view message = message_of(*error);
    text_ << message.substr(0, message.find('\n'));
    if (code_ == ErrorCode::type) code_ = static_cast<ErrorCode>(error->code);
  }

  TabiError* error() const { return fail(code_, text_, "args"); }

 private:
  Text text_;
  ErrorCode code_ = ErrorCode::type;
  u32 count_ = 0;
};

TABI_HIDDEN inline constexpr char no_overload_fits[] = "args: must fit an overload";

// A call that leaves an argument out takes its default on trust.
TABI_COLD_API TabiError* check_defaults(const Table& table);

// The width of the narrowest float that is no array's element, or 0 if the slot has none.
constexpr int scalar_float_bits(Slot root) {
  int bits = 0;
  any_slot(root, [&bits](Slot slot) {
    const bool is_real = slot->kind == Kind::scalar && is_float(slot->dtype);
    if (is_real && (bits == 0 || slot->dtype.bits < bits)) bits = slot->dtype.bits;
    return false;
  });
  return bits;
}

// The next alternative after `from` whose floats are wider than those of alternative `i`, or the
// number of alternatives.
constexpr u32 next_wider(Slot either, u32 i, u32 from) {
  const int bits = scalar_float_bits(either[i]);
  do ++from;
  while (from < either.size() && (bits == 0 || scalar_float_bits(either[from]) <= bits));
  return from;
}

// Whether the slot would round a float that is in the cell.
TABI_OUTLINE bool rounds(Slot slot, const TabiValue& cell) {
  if (cell.kind == TABI_FLOAT && slot->kind == Kind::scalar && is_float(slot->dtype)) {
    const f64 real = cell.as.real;
    if (slot->dtype.bits == 64 || !(magnitude_of(real) < overflow_of(slot->dtype))) return false;
    if (slot->dtype.bits == 32) return static_cast<f32>(real) != real;
    return (slot->dtype.code == kDLBfloat ? f32{bf16(real)} : f32{f16(real)}) != real;
  }
  if (!has_items(slot->kind) || !is_container(cell) || !is_well_formed(cell)) return false;
  const TabiList& list = *cell.as.list;
  if (is_record(slot->kind) && list.size != slot.size()) return false;
  return !for_all(list.size, [&](size_t i) { return !rounds(slot.item(i), list.items[i]); });
}

// Whether alternative `i` of an Either gives way to a later one that rounds the cell less.
TABI_OUTLINE bool gives_way(Slot either, u32 i, const TabiValue& cell) {
  if (!rounds(either[i], cell)) return false;
  for (u32 j = next_wider(either, i, i); j < either.size(); j = next_wider(either, i, j)) {
    if (fits_alone({"", Role::argument, either[j], &cell})) return true;
  }
  return false;
}

// The alternative that an Either takes for the cell on its own, or their number if none.
TABI_OUTLINE u32 first_fit(Slot either, const TabiValue& cell) {
  u32 i = 0;
  while (i < either.size() &&
         (!fits_alone({"", Role::argument, either[i], &cell}) || gives_way(either, i, cell)))
    ++i;
  return i;
}

// The arguments are read again, because they share their dims and device with the results.
TABI_OUTLINE TabiError* check_results(const Table& table, const TabiContext* context,
                                      const TabiValue* args, const TabiValue& results,
                                      Role role = Role::result) {
  const Cells list(args, args_of(table).size());
  const Side sides[] = {
      {"args", Role::argument, args_of(table), &list.cell()},
      {role == Role::result ? "results" : "into", role, results_of(table), &results}};
  return check_sides(sides, context);
}

}  // namespace tabi::inline v3::detail

#ifndef TABI_COMPILED
#include "tabi/impl/check/check.hpp"
#endif
