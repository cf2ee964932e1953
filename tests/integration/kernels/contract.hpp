// Calls a kernel's signature with good arguments, and with bad ones that differ a little from them.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "kernels/arrays.hpp"
#include "support/support.hpp"

namespace test::kernels {

using Shape = std::vector<i64>;
using Names = std::initializer_list<std::string>;
// "a[0]" and "a[1]" are the items of the tuple "a". What is left out is null.
using Args = std::map<std::string, Value>;

// An array whose data must not be read.
inline Tensor fake(DType dtype, Shape shape, Shape strides = {}, DLDevice device = cuda0) {
  alignas(256) static char nothing;
  auto* axes = new std::pair(std::move(shape), std::move(strides));
  const DLTensor dl{&nothing,
                    device,
                    static_cast<int>(axes->first.size()),
                    dtype.dl(),
                    axes->first.data(),
                    axes->second.empty() ? nullptr : axes->second.data(),
                    0};
  return Tensor::adopt(dl, axes, [](void* p) { delete static_cast<decltype(axes)>(p); }).value();
}

template <class T>
Tensor gpu(Shape shape, Shape strides = {}) {
  return fake(dtype_of<T>, std::move(shape), std::move(strides));
}

class FakeAllocator : public Allocator {
 public:
  Result<Tensor> allocate(const Context& /*context*/, const DLTensor& like,
                          std::size_t /*alignment*/) const override {
    return fake(like.dtype, Shape(like.shape, like.shape + like.ndim), {}, like.device);
  }
  Result<void> copy(const Context& /*context*/, const DLTensor& /*from*/,
                    const DLTensor& /*to*/) const override {
    return Error("nothing may be copied");
  }
};

// What to change in the good call, and a part of the refusal.
struct Bad {
  Bad(Args several, std::string part) : changes(std::move(several)), fragment(std::move(part)) {}
  Bad(const char* name, const Value& value, std::string part)
      : Bad(Args{{name, value}}, std::move(part)) {}

  Args changes;
  std::string fragment;
};

// A function and a call that it accepts.
class Contract {
 public:
  template <class Sig>
  Contract(const Function<Sig>& f, Args good) : Contract(DynFunction(f), std::move(good)) {}
  Contract(const DynFunction& f, Args good) : f_(f.with(Convert::never)), good_(std::move(good)) {
    CHECK(outcome(call({})) == "ok");
  }

  // Another good call.
  Contract accepts(const Args& changes) const { return {f_, merged(changes)}; }
  // The same call of another build of the kernel.
  template <class Sig>
  Contract built_as(const Function<Sig>& f) const {
    return {f, good_};
  }

  void allocates(const std::vector<Shape>& shapes) const {
    const Result<Value> results = call({});
    if (!results) return;
    const List all = shapes.size() == 1 ? List{*results} : results->as<List>().value();
    std::vector<Shape> found;
    for (const Value& result : all) found.push_back(Array(result).shape);
    CHECK(found == shapes);
  }

  void refuses(std::initializer_list<Bad> rows) const {
    for (const Bad& row : rows) refuse(row.changes, "", row.fragment);
  }

  // Each of these spoils the named arrays, one at a time.
  void on_cuda(Names names) const {
    spoil(names, "found cpu", [](Array& x) { x.device = {kDLCPU, 0}; });
  }
  void on_one_device(Names names) const {
    spoil(names, "found cuda:1", [](Array& x) { x.device = cuda1; });
  }
  void typed(Names names) const {
    spoil(names, "found f64", [](Array& x) { x.dtype = dtype_of<f64>; });
  }
  // `other` is a type that the variable allows.
  void same_type(Names names, DType other = dtype_of<bf16>) const {
    spoil(names, " as in ", [&](Array& x) { x.dtype = other; });
  }
  void ranked(Names names) const {
    spoil(names, "rank must be", [](Array& x) { x = {x.dtype, {}}; });
  }
  void contiguous(Names names, const std::string& fragment = "must have stride") const {
    spoil(names, fragment, [](Array& x) { x.strides[0] *= 2; });
  }
  void inner_contiguous(Names names, const std::string& fragment = "must have stride 1") const {
    spoil(names, fragment, [](Array& x) {
      for (i64& stride : x.strides) stride *= 2;
    });
  }
  void sized(std::size_t axis, Names names) const {
    spoil(names, "axis " + std::to_string(axis) + " ", [&](Array& x) {
      ++x.shape[axis];
      x.strides.clear();
    });
  }

  // Changes an extent in every array that has it, so that they still agree.
  Args resized(i64 from, i64 to, Args changes = {}) const {
    for (const auto& [name, value] : good_) {
      if (!value.as<Tensor>()) continue;
      const Array x(value);
      Shape shape = x.shape;
      for (i64& extent : shape) extent = extent == from ? to : extent;
      if (shape != x.shape) changes.emplace(name, fake(x.dtype, shape));
    }
    return changes;
  }

 private:
  struct Array {
    Array(DType type, Shape extents) : dtype(type), shape(std::move(extents)) {}
    explicit Array(const Value& value) {
      const Tensor tensor = value.as<Tensor>().value();
      dtype = tensor.dtype();
      shape.assign(tensor.shape().begin(), tensor.shape().end());
      for (int axis = 0; axis < tensor.rank(); ++axis) strides.push_back(tensor.stride(axis));
    }

    DType dtype;
    Shape shape;
    Shape strides;
    DLDevice device = cuda0;
  };

  Args merged(Args changes) const {
    changes.insert(good_.begin(), good_.end());
    return changes;
  }

  Result<Value> call(const Args& changes) const {
    std::vector<NamedValue> keywords;
    const Args args = merged(changes);
    for (const auto& [name, value] : args) {
      const std::string stem = name.substr(0, name.find('['));
      if (name == stem) keywords.emplace_back(name, value);
      if (name == stem + "[0]") keywords.emplace_back(stem, List{value, args.at(stem + "[1]")});
    }
    const FakeAllocator allocator;
    return f_.with(Context{.allocator = &allocator}).call({}, keywords);
  }

  void refuse(const Args& changes, const std::string& blamed, const std::string& fragment) const {
    const std::string message = cause(call(changes));
    CAPTURE(message, blamed, fragment);
    CHECK(
        (message.find(blamed) != std::string::npos && message.find(fragment) != std::string::npos));
  }

  template <class Change>
  void spoil(Names names, const std::string& fragment, Change change) const {
    for (const std::string& name : names) {
      Array x(good_.at(name));
      change(x);
      const std::string blamed = "args." + name + (name.ends_with(']') ? "" : ":");
      refuse({{name, fake(x.dtype, x.shape, x.strides, x.device)}}, blamed, fragment);
    }
  }

  DynFunction f_;
  Args good_;
};

}  // namespace test::kernels
