// Checks on the numbers inside an OpenVINO model.
#pragma once

#include <algorithm>
#include <limits>
#include <memory>
#include <openvino/core/model.hpp>
#include <openvino/op/abs.hpp>
#include <openvino/op/concat.hpp>
#include <openvino/op/constant.hpp>
#include <openvino/op/convert.hpp>
#include <openvino/op/greater.hpp>
#include <openvino/op/if.hpp>
#include <openvino/op/maximum.hpp>
#include <openvino/op/minimum.hpp>
#include <openvino/op/not_equal.hpp>
#include <openvino/op/reduce_max.hpp>
#include <openvino/op/reduce_sum.hpp>
#include <openvino/op/reshape.hpp>
#include <openvino/op/subtract.hpp>
#include <openvino/op/util/sub_graph_base.hpp>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tabi/engines/openvino/narrowing.hpp"
#include "tabi/engines/openvino/operators.hpp"

namespace tabi::inline v3::detail {

// Gives a model one more output, which has the greatest magnitude of each value inside it that
// could come out wrong.
class RangeChecks {
 public:
  RangeChecks() = default;

  // Raises an error for a model that it cannot check.
  TABI_COLD explicit RangeChecks(ov::Model& model) {
    for (const std::shared_ptr<ov::Node>& node : model.get_ordered_ops()) {
      if (!fold(*node)) visit(*node);
    }
    if (!empty()) add_result(model, joined(peaks_));
    peaks_.clear();
    clamped_.clear();
  }

  bool empty() const { return limits_.empty(); }

  // `peaks` is the output that this has added.
  TabiError* check(const f32* peaks) const {
    for (const auto& [node, rule] : limits_) {
      if (*peaks++ >= rule.limit) return refuse(ErrorCode::range, node, rule.text);
    }
    return nullptr;
  }

 private:
  using Value = ov::Output<ov::Node>;
  using Constant = ov::op::v0::Constant;

  struct Rule {
    f32 limit;
    const char* text;
  };
  static constexpr Rule fits_f32{0x1p24F, "its integers must stay below 2^24"};
  // The margin is for the rounding in the check itself.
  static constexpr Rule fits_i32{0x1p31F - 0x1p11F, "its integers must stay below 2^31"};
  static constexpr Rule fits_type{1, "its integers must stay within their type"};
  static constexpr Rule no_overflow{1, "its numbers must not overflow f32"};
  static constexpr Rule no_underflow{0x1p-64F, "its numbers must not underflow f32"};

  TABI_COLD static TabiError* refuse(ErrorCode code, const std::string& node, const char* rule) {
    return fail(code,
                Text() << "for OpenVINO to compute " << Escaped{node} << ", " << rule
                       << "; to run it unchecked, pass an ov::CompiledModel to wrap_openvino");
  }

  static std::string name_of(const ov::Node& node) {
    return node.get_type_name() + (" " + node.get_friendly_name());
  }

  // What is known before a call is computed here, in the model's own types.
  TABI_COLD bool fold(ov::Node& node) {
    if (node.get_input_size() == 0 ||
        (!is_narrowed(node.get_input_element_type(0)) && is_operand(node, 0)))
      return false;
    ov::OutputVector folded(node.get_output_size());
    if (!node.constant_fold(folded, node.input_values())) return false;
    for (size_t i = 0; i < folded.size(); ++i) {
      node.output(i).replace(folded[i]);
      visit(*folded[i].get_node());
    }
    return true;
  }

  TABI_COLD void visit(ov::Node& node) {
    if (const auto* constant = ov::as_type<Constant>(&node)) {
      if (is_narrowed(node.get_element_type()) && !all_survive(*constant)) clamped_.insert(&node);
      return;
    }
    ov::OutputVector operands;
    for (size_t i = 0; i < node.get_input_size(); ++i) {
      if (is_operand(node, i)) operands.push_back(node.input_value(i));
    }
    if (operands.empty()) return;
    follow_clamped(node, operands);
    if (ov::is_type<ov::op::v0::Result>(&node)) return;
    if (auto* branch = ov::as_type<ov::op::v8::If>(&node)) return watch_branches(*branch);
    if (auto* loop = ov::as_type<ov::op::util::SubGraphOp>(&node)) return watch_body(*loop);
    const ov::element::Type type = node.get_output_element_type(0);
    // The CPU plugin pads with 0 in place of an integer that is no constant.
    if (type.is_integral_number() && std::string_view(node.get_type_name()) == "Pad" &&
        operands.size() == 2 && !ov::is_type<Constant>(operands[1].get_node()))
      raise(refuse(ErrorCode::unsupported, name_of(node),
                   "the integer that it pads with must be a constant"));
    if (type == ov::element::f64) return watch_f64(node);
    if (type == ov::element::i32 || becomes_i32(type)) return watch_integers(node, operands);
    if (type.is_integral_number()) watch_small_integers(node);
  }

  static bool all_survive(const Constant& constant) {
    return std::ranges::all_of(constant.cast_vector<f64>(), [&constant](f64 x) {
      return constant.get_element_type().is_real() ? survives(x) : x > INT32_MIN && x < INT32_MAX;
    });
  }

  // A constant that OpenVINO clamps keeps its place in the order of numbers. So it may be picked,
  // or compared with one that is not clamped, but it must not reach any other operator.
  TABI_COLD void follow_clamped(ov::Node& node, ov::OutputVector operands) {
    std::erase_if(operands, [this](const Value& x) { return !clamped_.contains(x.get_node()); });
    if (operands.empty()) return;
    const OvEffect effect = effect_of(node);
    const bool keeps_type = node.get_output_element_type(0) == operands[0].get_element_type();
    if (effect == OvEffect::picks || effect == OvEffect::picks_in_f32 ||
        (effect == OvEffect::converts && keeps_type)) {
      clamped_.insert(&node);
      return;
    }
    if (effect == OvEffect::compares) operands.pop_back();
    for (const Value& x : operands) {
      x.get_element_type().is_real() ? watch(node, is_huge(x), no_overflow)
                                     : watch(node, x, fits_i32);
    }
  }

  TABI_COLD void watch_integers(ov::Node& node, const ov::OutputVector& operands) {
    const Value result = node.output(0);
    const ov::element::Type from = operands[0].get_element_type();
    const bool is_wide = becomes_i32(result.get_element_type());
    const OvEffect effect = effect_of(node);
    switch (effect) {
      case OvEffect::picks:
      case OvEffect::compares:
      case OvEffect::exact: break;
      case OvEffect::wraps:
        if (is_wide) watch(node, again(node, as_f32), fits_i32);
        break;
      case OvEffect::rounds:
        for (const Value& x : operands) watch(node, x, fits_f32);
        [[fallthrough]];
      case OvEffect::picks_in_f32: watch(node, result, fits_f32); break;
      case OvEffect::accumulates:
        if (is_wide || !becomes_float(result)) watch_sums(node);
        break;
      case OvEffect::converts:
        if (from.is_real())
          watch(node, operands[0], from == ov::element::f64 ? fits_f32 : fits_i32);
        break;
      case OvEffect::unknown:
        // Of floats, an operator gives only indices and counts.
        if (from.is_real()) break;
        raise(refuse(ErrorCode::unsupported, name_of(node),
                     "tabi must know how exact that operator is on integers, and does not"));
    }
    if (!result.get_element_type().is_signed() && effect != OvEffect::picks)
      watch(node, make<ov::op::v1::Minimum>(as_f32(result), number(0)), fits_type);
  }

  // They are exact in f32, but saturate where other engines wrap around.
  TABI_COLD void watch_small_integers(ov::Node& node) {
    const OvEffect effect = effect_of(node);
    if (effect == OvEffect::wraps || effect == OvEffect::accumulates)
      watch(node, make<ov::op::v1::Subtract>(again(node, as_f32), as_f32(node.output(0))),
            fits_type);
  }

  // The sum of the magnitudes bounds each partial sum.
  TABI_COLD void watch_sums(ov::Node& node) {
    const bool is_mean = std::string_view(node.get_type_name()) == "ReduceMean";
    watch(node,
          is_mean ? make<ov::op::v1::ReduceSum>(magnitude(node.input_value(0)), node.input_value(1))
                  : again(node, magnitude),
          fits_f32);
  }

  // As the product of a quantized model does, which then may be rounded.
  static bool becomes_float(const Value& value) {
    return std::ranges::all_of(value.get_target_inputs(), [](const ov::Input<ov::Node>& use) {
      return effect_of(*use.get_node()) == OvEffect::converts &&
             use.get_node()->get_element_type().is_real();
    });
  }

  // A product has underflowed if it is tiny, and would not be so with 1 for each operand but 0.
  TABI_COLD void watch_f64(ov::Node& node) {
    const OvEffect effect = effect_of(node);
    if (effect == OvEffect::picks || effect == OvEffect::picks_in_f32 ||
        effect == OvEffect::exact || effect == OvEffect::converts)
      return;
    const Value result = node.output(0);
    watch(node, is_huge(result), no_overflow);
    const bool sums = effect == OvEffect::accumulates;
    if (!sums && !is_one_of(node.get_type_name(), {"Divide", "Exp", "Multiply", "Power"})) return;
    const Value is_lost = make<ov::op::v1::Greater>(
        number(std::numeric_limits<f32>::min()), sums ? again(node, magnitude) : magnitude(result));
    watch(node, make<ov::op::v1::Minimum>(as_f32(is_lost), again(node, is_nonzero)), no_underflow);
  }

  // Each branch gives its own peaks, and zeros for the other's.
  TABI_COLD void watch_branches(ov::op::v8::If& node) {
    const RangeChecks first(*node.get_then_body());
    const RangeChecks second(*node.get_else_body());
    if (first.empty() && second.empty()) return;
    const auto padded = [](ov::Model& body, size_t before, const RangeChecks& own, size_t after) {
      ov::OutputVector parts;
      if (before != 0) parts.push_back(zeros(before));
      if (!own.empty()) parts.push_back(take_result(body));
      if (after != 0) parts.push_back(zeros(after));
      return add_result(body, joined(parts));
    };
    peaks_.push_back(
        node.set_output(padded(*node.get_then_body(), 0, first, second.limits_.size()),
                        padded(*node.get_else_body(), first.limits_.size(), second, 0)));
    node.validate_and_infer_types();
    limits_.insert(limits_.end(), first.limits_.begin(), first.limits_.end());
    limits_.insert(limits_.end(), second.limits_.begin(), second.limits_.end());
  }

  // The peaks so far pass from each iteration to the next.
  TABI_COLD void watch_body(ov::op::util::SubGraphOp& node) {
    ov::Model& body = *node.get_function();
    const RangeChecks inner(body);
    if (inner.empty()) return;
    const size_t count = inner.limits_.size();
    const auto so_far = std::make_shared<ov::op::v0::Parameter>(ov::element::f32, ov::Shape{count});
    body.add_parameters({so_far});
    const auto next = add_result(body, make<ov::op::v1::Maximum>(so_far, take_result(body)));
    node.set_merged_input(so_far, zeros(count), next);
    peaks_.push_back(node.get_iter_value(next));
    limits_.insert(limits_.end(), inner.limits_.begin(), inner.limits_.end());
  }

  TABI_COLD void watch(const ov::Node& node, const Value& value, Rule rule) {
    peaks_.push_back(peak_of(value));
    limits_.emplace_back(name_of(node), rule);
  }

  // Nodes

  template <class Op, class... Args>
  static Value make(const Args&... args) {
    return std::make_shared<Op>(args...);
  }
  static Value number(f32 x) { return Constant::create(ov::element::f32, {}, {x}); }
  static Value zeros(size_t count) { return Constant::create(ov::element::f32, {count}, {0}); }
  static Value joined(const ov::OutputVector& parts) { return make<ov::op::v0::Concat>(parts, 0); }
  static Value as_f32(const Value& x) { return make<ov::op::v0::Convert>(x, ov::element::f32); }
  static Value magnitude(const Value& x) { return make<ov::op::v0::Abs>(as_f32(x)); }
  static Value is_huge(const Value& x) {
    return make<ov::op::v1::Greater>(magnitude(x), number(0x1.fffffcp127F));
  }
  static Value is_nonzero(const Value& x) {
    const auto* constant = ov::as_type<Constant>(x.get_node());
    if (constant == nullptr) return as_f32(make<ov::op::v1::NotEqual>(as_f32(x), number(0)));
    // OpenVINO would narrow it first.
    std::vector<f64> flags = constant->cast_vector<f64>();
    for (f64& each : flags) each = each != 0 ? 1 : 0;
    return Constant::create(ov::element::f32, x.get_shape(), flags);
  }

  // The node, with `change` applied to each of its operands.
  static Value again(const ov::Node& node, Value (*change)(const Value&)) {
    ov::OutputVector inputs = node.input_values();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (is_operand(node, i)) inputs[i] = change(inputs[i]);
    }
    return node.clone_with_new_inputs(inputs);
  }

  static Value peak_of(const Value& value) {
    const auto axis = [](i64 n) { return Constant::create(ov::element::i64, {1}, {n}); };
    Value flat = make<ov::op::v1::Reshape>(magnitude(value), axis(-1), false);
    if (flat.get_partial_shape() == ov::PartialShape{1}) return flat;
    // The zero is the peak of an empty tensor.
    return make<ov::op::v1::ReduceMax>(joined({flat, zeros(1)}), axis(0), true);
  }

  static std::shared_ptr<ov::op::v0::Result> add_result(ov::Model& model, const Value& value) {
    model.add_results({std::make_shared<ov::op::v0::Result>(value)});
    return model.get_results().back();
  }
  static Value take_result(ov::Model& model) {
    const auto last = model.get_results().back();
    model.remove_result(last);
    return last->input_value(0);
  }

  std::vector<std::pair<std::string, Rule>> limits_;
  ov::OutputVector peaks_;
  std::set<const ov::Node*> clamped_;  // whose elements may be those of a clamped constant
};

}  // namespace tabi::inline v3::detail
