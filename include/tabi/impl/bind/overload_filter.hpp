// Rules most overloads out at a glance, so that choosing costs little more for many than for two.
// It never rules out one that fits.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "tabi/check/rule.hpp"

namespace tabi::inline v3::detail {

class OverloadFilter {
 public:
  TABI_SMALL explicit OverloadFilter(const Table& table)
      : all_(~u64{0} >> (64 - table.overload_count)) {
    for (u32 arg = 0; arg < args_of(table).size(); ++arg) {
      const Slot slot = args_of(table)[arg];
      if (slot->kind == Kind::scalar && is_integer(slot->dtype)) add(table, {arg, Probe::integer});
      if (slot->kind != Kind::array) continue;
      for (const i32 what : {Probe::dtype, Probe::device, Probe::rank}) add(table, {arg, what});
      for (u32 axis = 0; !slot->any_rank && axis < slot.size(); ++axis)
        add(table, {arg, static_cast<i32>(axis)});
    }
  }

  // A bit for each overload that may fit. There is a cell for each argument.
  TABI_INLINE u64 candidates(const TabiValue* args) const {
    u64 left = all_;
    for (const Probe& probe : probes_) {
      i64 value = 0;
      if (!probe.read(args[probe.arg], value)) continue;
      const auto found = std::find_if(probe.cases.begin(), probe.cases.end(),
                                      [value](const Case& each) { return each.value == value; });
      left &= found != probe.cases.end() ? found->overloads : probe.others;
    }
    return left;
  }

 private:
  struct Case {
    bool operator==(const Case&) const = default;

    i64 value;
    u64 overloads;
  };

  // One number of a call, and the overloads that allow each value of it.
  struct Probe {
    enum : i32 { integer = -1, dtype = -2, device = -3, rank = -4 };

    TABI_INLINE bool read(const TabiValue& cell, i64& value) const {
      if (cell.kind != TABI_TENSOR || cell.as.tensor == nullptr)
        return value = cell.as.integer, cell.kind == TABI_INT && what == integer;
      const DLTensor& t = *cell.as.tensor;
      if (what >= 0) return what < t.ndim && t.shape != nullptr && (value = t.shape[what], true);
      value = what == dtype ? dtype_value(t.dtype)
                            : (what == device ? i64{t.device.device_type} : i64{t.ndim});
      return what != integer;
    }

    u32 arg;
    i32 what;                   // or an axis
    std::vector<Case> cases{};  // NOLINT(*-redundant-member-init): it may be left out
    u64 others = 0;
  };

  // None stands for any.
  using Allowed = std::optional<std::vector<i64>>;

  TABI_SMALL void add(const Table& table, Probe probe) {
    for (u32 i = 0; i < table.overload_count; ++i) {
      const Allowed values = allowed(args_of(table.overloads[i])[probe.arg], probe.what);
      if (!values) probe.others |= u64{1} << i;
      for (const i64 value : values.value_or(std::vector<i64>())) {
        size_t at = 0;
        while (at < probe.cases.size() && probe.cases[at].value != value) ++at;
        if (at == probe.cases.size()) probe.cases.push_back({value, 0});
        probe.cases[at].overloads |= u64{1} << i;
      }
    }
    bool tells_apart = probe.others != 0 && probe.others != all_;
    for (Case& each : probe.cases) {
      each.overloads |= probe.others;
      tells_apart = tells_apart || each.overloads != all_;
    }
    const auto is_same = [&probe](const Probe& other) {
      return other.cases == probe.cases && other.others == probe.others;
    };
    if (tells_apart && std::none_of(probes_.begin(), probes_.end(), is_same))
      probes_.push_back(std::move(probe));
  }

  TABI_SMALL static Allowed allowed(Slot slot, i32 what) {
    std::vector<i64> values;
    if (what == Probe::rank) {
      if (!slot->any_rank) values.push_back(slot.size());
    } else if (what == Probe::dtype) {
      for (u32 i = 0; i < slot.choice_count(); ++i) values.push_back(dtype_value(slot.choice(i)));
    } else if (what == Probe::device) {
      for (const DLDeviceType type : {kDLCPU, kDLCUDA, kDLCUDAHost, kDLROCMHost, kDLCUDAManaged}) {
        if (slot->options.device != DeviceRule::any && is_on({type, 0}, slot->options.device))
          values.push_back(type);
      }
    } else if (what >= 0 || slot.size() != 0) {
      return allowed(*slot.table, slot.axis(what >= 0 ? static_cast<u32>(what) : 0));
    } else {
      for (u32 i = 0; i < slot->values.count; ++i) values.push_back(slot.value(i).bits);
    }
    return values.empty() ? Allowed() : values;
  }

  // Its number; or for a bare name, those that a condition says it is one of.
  TABI_SMALL static Allowed allowed(const Table& table, const Axis& dim) {
    if (dim.is_static()) return std::vector<i64>{dim.constant};
    for (u32 i = 0; dim.is_name() && i < table.sizes.conditions; ++i) {
      const Expression condition = table.expression(table.conditions[i]);
      const Op op = condition.op();
      if ((op != Op::equal && op != Op::one_of) || condition.count(Op::name) != 1 ||
          condition.terms->op != Op::name ||
          condition.terms->index != static_cast<u32>(dim.symbol) ||
          condition.leaves() + condition.count(op) != condition.size)
        continue;
      std::vector<i64> values;
      for (const Term& term : std::span(condition.terms, condition.size)) {
        if (term.op == Op::number) values.push_back(term.number);
      }
      return values;
    }
    return {};
  }

  u64 all_;
  std::vector<Probe> probes_;
};

}  // namespace tabi::inline v3::detail
