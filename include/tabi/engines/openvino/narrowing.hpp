// OpenVINO computes 64-bit and unsigned integers as i32, and f64 as f32. It also takes some integer
// operators through f32, which is exact only up to 2^24. It says nothing when a number does not
// survive that, so these checks do.
#pragma once

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <limits>
#include <memory>
#include <openvino/core/model.hpp>
#include <openvino/op/abs.hpp>
#include <openvino/op/concat.hpp>
#include <openvino/op/constant.hpp>
#include <openvino/op/convert.hpp>
#include <openvino/op/reduce_max.hpp>
#include <openvino/op/reshape.hpp>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tabi/engines/support.hpp"

namespace tabi::inline v3::detail {

inline bool becomes_i32(ov::element::Type type) {
  return type == ov::element::i64 || type == ov::element::u64 || type == ov::element::u32;
}

template <class T, class Fits>
TabiError* check_elements(const DLTensor& t, const Path& path, const char* narrow, Fits fits) {
  const std::span all(static_cast<const T*>(address_of(t)), static_cast<size_t>(element_count(t)));
  const auto bad = std::ranges::find_if_not(all, fits);
  if (bad == all.end()) return nullptr;
  return refuse_at(ErrorCode::range, path,
                   Text() << "element " << (bad - all.begin()) << " must lie within the range of "
                          << narrow << ", in which OpenVINO computes, found " << *bad);
}

// Of a row-major argument or result. The ends of a range are refused too, since they are what
// OpenVINO makes of a constant or a conversion that lies beyond them.
inline TabiError* check_narrowing(const DLTensor& t, const Path& path) {
  const auto inside_i32 = [](auto x) {
    return std::cmp_greater(x, INT32_MIN) && std::cmp_less(x, INT32_MAX);
  };
  const DType dtype = t.dtype;
  if (dtype == dtype_of<i64>) return check_elements<i64>(t, path, "i32", inside_i32);
  if (dtype == dtype_of<u64>) return check_elements<u64>(t, path, "i32", inside_i32);
  if (dtype == dtype_of<u32>) return check_elements<u32>(t, path, "i32", inside_i32);
  if (dtype != dtype_of<f64>) return nullptr;
  return check_elements<f64>(t, path, "f32", [](f64 x) {
    return !std::isfinite(x) || std::abs(x) < f64{std::numeric_limits<f32>::max()};
  });
}

// Gives a model one more output, which has the greatest magnitude of each integer value inside it
// that could come out wrong. Arithmetic on shapes and constants alone is not watched.
class IntegerRanges {
 public:
  IntegerRanges() = default;

  TABI_COLD explicit IntegerRanges(ov::Model& model) {
    std::set<const ov::Node*> from_data;
    ov::OutputVector peaks;
    for (const auto& parameter : model.get_parameters()) from_data.insert(parameter.get());
    for (const std::shared_ptr<ov::Node>& node : model.get_ordered_ops()) {
      const ov::OutputVector inputs = node->input_values();
      const auto is_data = [&](const Value& input) { return from_data.contains(input.get_node()); };
      if (is_one_of(*node, {"ShapeOf"}) || std::ranges::none_of(inputs, is_data)) continue;
      from_data.insert(node.get());
      if (node->get_output_size() == 1) watch(*node, peaks);
    }
    if (peaks.empty()) return;
    const auto all = std::make_shared<ov::op::v0::Concat>(peaks, 0);
    model.add_results({std::make_shared<ov::op::v0::Result>(all)});
  }

  bool empty() const { return limits_.empty(); }

  // `peaks` is the output that this has added.
  TabiError* check(const f32* peaks) const {
    for (const Limit& limit : limits_) {
      const f32 peak = *peaks++;
      if (!(peak >= std::ldexp(1.0F, limit.bits))) continue;
      return fail(ErrorCode::range, Text() << "the integers in " << Escaped{limit.node}
                                           << " must stay below 2^" << limit.bits
                                           << " for OpenVINO to compute them, found about "
                                           << f64{peak});
    }
    return nullptr;
  }

 private:
  using Value = ov::Output<ov::Node>;

  struct Limit {
    std::string node;
    int bits;
  };

  static bool is_one_of(const ov::Node& node, std::initializer_list<std::string_view> types) {
    return std::ranges::count(types, std::string_view(node.get_type_name())) != 0;
  }

  static Value as_f32(const Value& value) {
    return std::make_shared<ov::op::v0::Convert>(value, ov::element::f32);
  }

  TABI_COLD void watch(ov::Node& node, ov::OutputVector& peaks) {
    const bool is_wide = becomes_i32(node.get_output_element_type(0));
    if (!is_wide && node.get_output_element_type(0) != ov::element::i32) return;
    const auto add = [&](const Value& value, int bits) {
      peaks.push_back(peak_of(value));
      limits_.push_back({node.get_type_name() + (" " + node.get_friendly_name()), bits});
    };
    // A MatMul of i32 is how a model spells a quantized one, which has its own kernel.
    if (is_one_of(node, {"Ceiling", "Divide", "Floor", "FloorMod", "Mod", "Power", "ReduceL1",
                         "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "Relu",
                         "SquaredDifference"}) ||
        (is_wide && is_one_of(node, {"MatMul"}))) {
      for (const Value& input : node.input_values()) add(as_f32(input), 24);
      add(as_f32(node.output(0)), 24);
    } else if (is_wide && is_one_of(node, {"Add", "CumSum", "Multiply", "Subtract"})) {
      // The node's own result has wrapped around, so it is computed again in floats.
      ov::OutputVector inputs = node.input_values();
      inputs[0] = as_f32(inputs[0]);
      if (!is_one_of(node, {"CumSum"})) inputs[1] = as_f32(inputs[1]);
      add(node.clone_with_new_inputs(inputs), 31);
    } else if (is_wide && is_one_of(node, {"Convert"}) &&
               node.get_input_element_type(0).is_real()) {
      add(as_f32(node.input_value(0)), 31);
    }
  }

  static Value peak_of(const Value& value) {
    const auto number = [](i64 n) {
      return ov::op::v0::Constant::create(ov::element::i64, {1}, {n});
    };
    const auto flat = std::make_shared<ov::op::v1::Reshape>(value, number(-1), false);
    // The zero is the peak of an empty tensor.
    const ov::OutputVector parts{std::make_shared<ov::op::v0::Abs>(flat), as_f32(number(0))};
    return std::make_shared<ov::op::v1::ReduceMax>(std::make_shared<ov::op::v0::Concat>(parts, 0),
                                                   number(0), true);
  }

  std::vector<Limit> limits_;
};

}  // namespace tabi::inline v3::detail
