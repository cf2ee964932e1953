#include "sampler.hpp"

#include <string>
#include <tabi/impl/call/result_shape.hpp>
#include <tabi/trace/snapshot.hpp>

namespace tool {

using namespace tabi;

namespace {

void add_numbers(const Signature& signature, std::vector<i64>& sizes) {
  const auto add = [&sizes](i64 n) {
    if (n > 0 && n < i64{1} << 40) sizes.insert(sizes.end(), {n - 1, n, n + 1, 2 * n, 3 * n});
  };
  const detail::Table& table = detail::table_of(signature);
  for (const detail::Term& term : std::span(table.terms, table.sizes.terms)) add(term.number);
  for (const detail::Axis& axis : std::span(table.axes, table.sizes.axes)) add(axis.constant);
  for (const Signature& overload : signature.overloads()) add_numbers(overload, sizes);
}

}  // namespace

Sampler::Sampler(const Signature& signature, const Signature& other)
    : signature_(signature), sizes_{16, 64} {
  add_numbers(signature, sizes_);
  add_numbers(other, sizes_);
}

std::vector<Value> Sampler::next() {
  const detail::Table& table = detail::table_of(signature_);
  const u32 count = table.sizes.symbols;
  values_.assign(count + 1, -1);
  shapes_.resize(count);
  for (u32 i = 0, first = static_cast<u32>(below(count + 1)); i < count; ++i) {
    const u32 symbol = (first + i) % count;
    for (int tries = 0; tries < 50; ++tries) {
      choose(symbol);
      if (detail::Tester{values_.data(), false}.first_failure(table) == nullptr) break;
    }
  }
  until_odd_ = below(table.sizes.nodes);
  length_ = below(3);
  std::vector<Value> args;
  for (u32 i = 0; i < args_of(table).size(); ++i) args.push_back(value(args_of(table)[i]));
  return args;
}

i64 Sampler::size() {
  return below(2) == 0 ? static_cast<i64>(below(6)) : sizes_[below(sizes_.size())];
}

void Sampler::choose(u32 symbol) {
  using Sort = detail::Symbol::Sort;
  const detail::Table& table = detail::table_of(signature_);
  const detail::Symbol& own = table.symbols[symbol];
  if (own.sort == Sort::dim) values_[symbol] = size();
  if (own.sort == Sort::type)
    values_[symbol] =
        detail::dtype_value(element({table.choices + own.choices.first, own.choices.count}));
  if (own.sort != Sort::dims) return;
  shapes_[symbol].resize(below(5));
  for (i64& extent : shapes_[symbol]) extent = size();
  values_[symbol] = std::ssize(shapes_[symbol]);
  values_[symbol + 1] = reinterpret_cast<std::intptr_t>(shapes_[symbol].data());
}

DType Sampler::element(std::span<const DType> choices) {
  const DType any[] = {dtype_of<f32>, dtype_of<f16>, dtype_of<i64>, dtype_of<u8>, dtype_of<c64>};
  return choices.empty() ? any[below(std::size(any))] : choices[below(choices.size())];
}

Value Sampler::value(detail::Slot slot) {
  using Kind = detail::Kind;
  if (slot->optional && below(2) == 0) return nullptr;
  if (slot->kind == Kind::either) return value(slot[below(slot.size())]);
  if (slot->kind == Kind::array) return array(slot);
  if (slot->kind == Kind::any) return below(2) == 0 ? Value("text") : Value(1);
  if (slot->kind == Kind::dtype)
    return detail::take_string(detail::Text()
                               << detail::DTypeText{detail::dtype_in(values_[slot.variable()])});
  if (slot->kind == Kind::handle) {
    TabiValue cell{};
    if (!detail::new_unsaved_handle(cell, slot.label())) detail::raise(detail::no_memory());
    cell.as.handle->type += detail::unsaved_prefix().size();
    return detail::Access::make<Value>(detail::Cell(cell));
  }
  if (!has_items(slot->kind)) return slot->kind == Kind::null ? nullptr : scalar(slot);
  List list;
  Dict dict;
  for (size_t i = 0; i < (is_record(slot->kind) ? slot.size() : length_); ++i) {
    list.push_back(value(slot.item(i)));
    dict.set(is_keyed(slot->kind) ? std::string(slot[i].name()) : std::to_string(i), list[i]);
  }
  return is_keyed(slot->kind) || slot->kind == Kind::dict_of ? Value(dict) : Value(list);
}

Value Sampler::scalar(detail::Slot slot) {
  const bool is_text = slot->kind == detail::Kind::string;
  if (slot->values.count != 0) {
    const detail::Literal& listed = slot.value(below(slot->values.count));
    return is_text ? Value(slot.table->string(listed.items)) : Value(listed.bits);
  }
  if (is_text) return "text";
  i64 number = below(8) == 0 ? -1 : size();
  if (slot.size() != 0 && slot.axis(0).terms.count != 0)
    detail::compute(slot.table->expression(slot.axis(0)), values_.data(), number);
  return slot->dtype == dtype_of<bool> ? Value(number % 2 != 0) : Value(number);
}

Value Sampler::array(detail::Slot slot) {
  i64 shape[2 * detail::max_rank];
  i64 strides[2 * detail::max_rank];
  DLTensor t;
  describe_result(slot, values_.data(), shape, t);
  if (t.dtype.bits == 0) t.dtype = element({}).dl();
  if (t.ndim < 0) std::fill_n(shape, t.ndim = static_cast<int>(below(5)), -1);
  for (i64& extent : std::span(shape, shape + t.ndim)) extent = extent < 0 ? size() : extent;
  if (detail::shape_defect(t) != detail::Defect::none) return nullptr;
  if (!slot.has_own_layout() || detail::element_count(t) == 0 ||
      detail::Ref(choose_strides(slot, t, values_.data(), strides)))
    detail::row_major_strides(shape, t.ndim, strides);
  t.strides = strides;
  t.data = detail::no_data();
  const bool is_open = slot->options.device == detail::DeviceRule::any;
  if (slot->options.device == detail::DeviceRule::cuda || (is_open && length_ == 0))
    t.device = {kDLCUDA, 0};

  const size_t way = until_odd_-- == 0 ? below(5) : 5;
  for (int axis = 0; axis < t.ndim && strides[axis] < INT32_MAX; ++axis) {
    if (way == 0 || (way == 1 && axis + 1 < t.ndim)) strides[axis] *= 3;
    if (way == 2 && axis == 0) strides[axis] = -strides[axis];
    if (way == 3 && axis == 0) strides[axis] += 1;
  }
  if (way == 4) t.byte_offset = alignment_of(slot->options, t.dtype);
  const Result<Tensor> made = Tensor::adopt(t, nullptr, [](void* /*owner*/) {});
  return made ? Value(*made) : nullptr;
}

}  // namespace tool
