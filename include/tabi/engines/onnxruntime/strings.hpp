// Tensors of strings, which travel as nested lists.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tabi/engines/onnxruntime/session.hpp"

namespace tabi::inline v3::detail {

// These throw as ONNX Runtime's C++ API does, and raise tabi's own errors.

inline Ort::Value string_tensor(std::span<const std::string_view> strings,
                                std::span<const i64> shape) {
  Ort::Value made = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), shape.data(),
                                             shape.size(), ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  for (size_t i = 0; i < strings.size(); ++i)
    strings[i].copy(made.GetResizedStringTensorElementBuffer(i, strings[i].size()),
                    strings[i].size());
  return made;
}

class StringsIn {
 public:
  // `path` is that of the cell, which nothing has checked.
  StringsIn(const Port& port, const Path& path) : port_(port), path_(path) {}

  Ort::Value tensor(const TabiValue& cell) && {
    for (const TabiValue* first = &cell;
         first->kind == TABI_LIST && is_well_formed(*first) && shape_.size() < max_rank;
         first = first->as.list->items) {
      shape_.push_back(static_cast<i64>(first->as.list->size));
      if (shape_.back() == 0) break;
    }
    gather(cell, 0, path_, Walk());
    if (shape_.size() < port_.dims.size() && !shape_.empty()) complete_shape();
    if (port_.dims.empty() && !port_.any_rank && !port_.in_sequence) make_scalar(cell);
    return string_tensor(strings_, shape_);
  }

 private:
  void gather(const TabiValue& cell, size_t axis, const Path& path, Depth depth) {
    raise_if(check_loose(cell, path, depth));
    if (axis == shape_.size() && cell.kind == TABI_STRING)
      return strings_.push_back(string_in(cell));
    if (axis == shape_.size())
      raise(
          refuse_at(ErrorCode::type, path, Text() << "must be a string, found " << Summary{cell}));
    const auto size = static_cast<size_t>(shape_[axis]);
    if (cell.kind != TABI_LIST || cell.as.list->size != size) {
      raise(refuse_at(ErrorCode::shape, path,
                      Text() << "must be a list of " << Count{size, "item"}
                             << ", as the first is, found " << Summary{cell}));
    }
    for (size_t i = 0; i < size; ++i) {
      const Trail trail{path.trail, {Slot{}, i}, nullptr};
      gather(cell.as.list->items[i], axis + 1, {path.label, &trail}, depth.inner());
    }
  }

  // ONNX Runtime takes any shape for a scalar.
  void make_scalar(const TabiValue& cell) {
    if (strings_.size() != 1 || shape_.size() > 1) {
      raise(refuse_at(ErrorCode::shape, path_,
                      Text() << "must be one string, found " << Summary{cell}));
    }
    shape_.clear();
  }

  // Empty lists end before the last axis, and a flat list stands for all the axes.
  void complete_shape() {
    const bool is_flat = shape_.size() == 1 && shape_[0] != 0;
    if (!is_flat && shape_.back() != 0) return;
    if (is_flat) shape_.clear();
    const size_t first = shape_.size();
    i64 fixed = 1;
    std::vector<size_t> open;
    for (size_t axis = first; axis < port_.dims.size(); ++axis) {
      const i64 extent = port_.dims[axis].extent;
      shape_.push_back(extent < 0 ? 0 : extent);
      if (extent < 0) open.push_back(axis);
      if (extent >= 0 && !multiply(fixed, extent)) fixed = 0;
    }
    if (!is_flat) return;
    const i64 count = std::ssize(strings_);
    if (open.size() > 1 || fixed == 0 || count % fixed != 0 || (open.empty() && count != fixed)) {
      raise(refuse_at(ErrorCode::shape, path_,
                      Text() << "must be lists nested " << port_.dims.size()
                             << " deep, or one list that fills "
                             << "just one shape of the model's, found a list of "
                             << Count{strings_.size(), "string"}));
    }
    if (!open.empty()) shape_[open[0]] = count / fixed;
  }

  const Port& port_;
  Path path_;
  std::vector<i64> shape_;
  std::vector<std::string_view> strings_;
};

class StringsOut {
 public:
  explicit StringsOut(Ort::ConstValue tensor)
      : shape_(tensor.GetTensorTypeAndShapeInfo().GetShape()),
        bytes_(tensor.GetStringTensorDataLength(), '\0'),
        starts_(tensor.GetTensorTypeAndShapeInfo().GetElementCount() + 1, bytes_.size()) {
    if (size() != 0)
      tensor.GetStringTensorContent(bytes_.data(), bytes_.size(), starts_.data(), size());
  }

  size_t size() const { return starts_.size() - 1; }
  void store(size_t index, TabiValue& out) const {
    if (!new_string(out, std::string_view(bytes_).substr(starts_[index],
                                                         starts_[index + 1] - starts_[index])))
      raise(no_memory());
  }

  // As one list if `flat`, and otherwise nested by the tensor's axes.
  void store_all(TabiValue& out, bool flat) {
    if (flat) shape_ = {static_cast<i64>(size())};
    size_t next = 0;
    nest(out, 0, next, Walk());
  }

 private:
  void nest(TabiValue& out, size_t axis, size_t& next, Depth depth) const {
    if (axis == shape_.size()) return store(next++, out);
    const auto count = static_cast<size_t>(shape_[axis]);
    if (!depth.admits(count))
      raise(fail(ErrorCode::limit, Text() << "a tensor of strings " << TooDeep{}));
    if (!new_container(out, TABI_LIST, count)) raise(no_memory());
    for (size_t i = 0; i < count; ++i) nest(out.as.list->items[i], axis + 1, next, depth.inner());
  }

  std::vector<i64> shape_;
  std::string bytes_;
  std::vector<size_t> starts_;
};

}  // namespace tabi::inline v3::detail
