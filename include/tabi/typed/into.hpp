// The caller's fast paths for `into`. What they do not take goes to call/into_call.hpp.
#pragma once

#include <cstring>
#include <utility>

#include "tabi/call/fast_outputs.hpp"
#include "tabi/call/into_call.hpp"
#include "tabi/core/callee.hpp"

namespace tabi::inline v3::detail {

// L is a Lowered. `Trusted` arguments are statically checked.
template <class L, bool Trusted>
class TABI_HIDDEN Into {
  using Check = FastCheck<L>;
  static constexpr Slot results = results_of(L::table);
  static constexpr u32 arg_count = args_of(L::table).size();
  static constexpr u32 count = results.size();
  using Each = std::make_integer_sequence<u32, count>;

  // Those at the start.
  static constexpr u32 scalars = [] {
    u32 i = 0;
    while (i != count && is_plain_scalar(results[i])) ++i;
    return i;
  }();

  // Whether each result is a number, or an array that is one run of bytes.
  static constexpr bool is_flat = [] {
    bool flat = is_unrolled(args_of(L::table)) && is_unrolled(results);
    for (u32 i = 0; i != count; ++i) {
      flat = flat && (is_plain_scalar(results[i]) ||
                      (results[i]->kind == Kind::array && !results[i]->optional &&
                       is_dense(rule_of(results[i]))));
    }
    return flat && count != 0;
  }();

 public:
  template <bool TrustedOutputs, bool InPlace>
  TABI_INLINE static TabiError* call(const Bound& bound, const TabiContext* context,
                                     const TabiValue* args, TabiValue* outputs) {
    // A callee with Outs checks the outputs itself, and leaves nothing to copy.
    if (!InPlace && scalars != count && bound.first_out == scalars) [[likely]] {
      TabiValue mixed[scalars != 0 ? count : 1];
      for (u32 i = 0; scalars != 0 && i != count; ++i)
        mixed[i] = i + 1 > scalars ? outputs[i] : TabiValue{};
      const TabiFunction& function = bound.callee.abi();
      TabiError* error = (Trusted && TrustedOutputs ? bound.trusted_into : function.call)(
          function.state, context, args, arg_count + TABI_TENTATIVE_INTO,
          scalars != 0 ? mixed : outputs, count);
      if (error == nullptr) [[likely]] {
        return scalars != 0 ? assign_each(mixed, outputs, scalars) : nullptr;
      }
      if (error != TABI_DECLINED) return error;
    }
    if constexpr (is_flat) {
      return call_flat<TrustedOutputs, InPlace>(bound, context, args, outputs);
    } else {
      return call_into(bound.callee.abi(), L::table, context, args, outputs);
    }
  }

 private:
  // Of the numbers among the first `end` results.
  TABI_INLINE static TabiError* assign_each(const TabiValue* cells, const TabiValue* outputs,
                                            u32 end) {
    return guarded([=]() TABI_INLINE_LAMBDA {
      return for_all(end,
                     [=](u32 i) TABI_INLINE_LAMBDA {
                       return results[i]->kind == Kind::array || assign(cells[i], outputs[i]);
                     })
                 ? nullptr
                 : no_memory();
    });
  }

  template <bool TrustedOutputs, bool InPlace>
  TABI_OUTLINE static TabiError* call_flat(const Bound& bound, const TabiContext* context,
                                           const TabiValue* args, const TabiValue* outputs) {
    u32 shared = 0;
    if (Check check; !check.template args<Trusted>(context, args) ||
                     !check.template outputs<TrustedOutputs>(outputs) ||
                     !FastOutputs<L>::template find_shared<InPlace>(args, outputs, shared) ||
                     (shared != 0 && (bound.callee.abi().flags & TABI_FUNCTION_MAY_ALIAS) != 0))
        [[unlikely]] {
      return call_into(bound.callee.abi(), L::table, context, args, outputs);
    }
    TabiValue cells[count];
    for_all(count, [&](u32 i) TABI_INLINE_LAMBDA {
      const bool offers = results[i]->kind == Kind::array && (shared >> i) % 2 == 0;
      const u32 flags =
          InPlace && (outputs[i].flags & TABI_IN_PLACE) != 0 ? TABI_IN_PLACE : TABI_DESTINATION;
      return set_pointer(cells[i], TABI_NULL, offers ? flags : 0,
                         offers ? outputs[i].as.record : nullptr),
             true;
    });
    const TabiFunction& function = bound.callee.abi();
    TabiError* error = (Trusted ? bound.trusted : function.call)(function.state, context, args,
                                                                 arg_count, cells, count);
    return error != nullptr ? error : finish(context, cells, outputs, Each{});
  }

  template <u32... I>
  TABI_INLINE static TabiError* finish(const TabiContext* context, TabiValue* cells,
                                       const TabiValue* outputs,
                                       std::integer_sequence<u32, I...> each) {
    if (!(is_ready<I>(cells[I], outputs, each) && ...)) [[unlikely]] {
      return deliver(L::table, context, cells, outputs);
    }
    (copy<I>(cells[I], outputs[I]), ...);
    return assign_each(cells, outputs, count);
  }

  template <u32 I>
  static constexpr const ArrayRule& rule = Check::template rule<results->items.first + I>;

  template <u32 I>
  TABI_INLINE static bool meets([[maybe_unused]] Footprint range,
                                [[maybe_unused]] const TabiValue& output) {
    if constexpr (results[I]->kind == Kind::array)
      return range.meets(footprint_for(rule<I>, *output.as.tensor));
    return false;
  }

  // Whether result I is in its place, or needs only a memcpy. The callee has held it to its slot.
  template <u32 I, u32... J>
  TABI_INLINE static bool is_ready([[maybe_unused]] const TabiValue& cell,
                                   [[maybe_unused]] const TabiValue* outputs,
                                   std::integer_sequence<u32, J...> /*each*/) {
    if constexpr (results[I]->kind == Kind::array) {
      const DLTensor& from = *cell.as.tensor;
      const DLTensor& to = *outputs[I].as.tensor;
      if (&from == &to && !is_counted(cell)) return true;
      const bool alike = (rule<I>.choice_count == 1 || DType(from.dtype) == to.dtype) &&
                         for_all(rule<I>.first.rank, [&](i32 i) TABI_INLINE_LAMBDA {
                           return rule<I>.axes[i].is_static() || from.shape[i] == to.shape[i];
                         });
      const bool on_host = rule<I>.options.device == DeviceRule::host ||
                           (from.device.device_type == kDLCPU && to.device.device_type == kDLCPU);
      return alike && on_host && dense_bytes(rule<I>, to.dtype, to.shape) != 0 &&
             !(meets<J>(footprint_for(rule<I>, from), outputs[J]) || ...);
    }
    return true;
  }

  template <u32 I>
  TABI_INLINE static void copy([[maybe_unused]] const TabiValue& cell,
                               [[maybe_unused]] const TabiValue& output) {
    if constexpr (results[I]->kind == Kind::array) {
      const DLTensor& to = *output.as.tensor;
      if (cell.as.tensor != &to)
        std::memcpy(address_of(to), address_of(*cell.as.tensor),
                    dense_bytes(rule<I>, to.dtype, to.shape));
      release(cell);
    }
  }
};

}  // namespace tabi::inline v3::detail
