// Values and callees for tests. It needs no Catch2.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>
#include <tabi/tabi.hpp>
#include <utility>
#include <vector>

namespace test {

using namespace tabi;

inline constexpr auto B = Dim<"batch">;
inline constexpr auto N = Dim<"n">;
inline constexpr auto Past = Dim<"past">;
inline constexpr auto Seq = Dim<"seq">;
inline constexpr DLDevice cuda0{kDLCUDA, 0};
inline constexpr DLDevice cuda1{kDLCUDA, 1};

// "ok", or the error's message.
template <class T>
std::string outcome(const Result<T>& result) {
  return result ? "ok" : result.error().message();
}

// The same, without what was expected and what came.
template <class T>
std::string cause(const Result<T>& result) {
  const std::string message = outcome(result);
  return message.substr(0, std::min(message.find("; expected"), message.find("; got ")));
}

// A function that does nothing but check.
template <class... D>
Function<void(D...)> accepts() {
  return make_function([](const D&... /*args*/) {});
}

// A DLTensor to adjust at will, over 256 floats that count from 0.
struct Sample {
  explicit Sample(std::vector<i64> extents, DType dtype = dtype_of<f32>)
      : shape(std::move(extents)) {
    for (std::size_t i = 0; i < 256; ++i) data[i] = static_cast<f32>(i);
    dl = {data, {kDLCPU, 0}, static_cast<int>(shape.size()), dtype.dl(), shape.data(), nullptr, 0};
  }
  Sample(const Sample&) = delete;
  Sample& operator=(const Sample&) = delete;
  ~Sample() = default;

  DLTensor& with_strides(std::vector<i64> steps) {
    strides = std::move(steps);
    dl.strides = strides.data();
    return dl;
  }
  DLTensor& on(DLDevice device) {
    dl.device = device;
    return dl;
  }

  alignas(128) f32 data[256]{};
  std::vector<i64> shape;
  std::vector<i64> strides;
  DLTensor dl{};
};

inline Owned<Ndarray<f32, Dyn, Writable>> floats(const std::vector<f32>& values) {
  auto array = empty<Ndarray<f32, Dyn>>(values.size());
  std::copy(values.begin(), values.end(), array.data());
  return array;
}

template <class A>
auto values_of(const A& array) {
  return std::vector(array.flat().begin(), array.flat().end());
}

template <class T>
Tensor tensor_of(std::initializer_list<i64> shape, std::initializer_list<T> values) {
  Tensor tensor = Tensor::empty(dtype_of<T>, shape).value();
  std::copy(values.begin(), values.end(), static_cast<T*>(tensor.data()));
  return tensor;
}

// A tensor whose deleter counts its calls.
inline Tensor counted(const DLTensor& dl, int& deletions) {
  return Tensor::adopt(dl, &deletions, [](void* count) { ++*static_cast<int*>(count); }).value();
}

// A callee written against abi.h alone, as an engine's adapter is. `body(args, results)` is its
// call.
template <class Body>
Callee raw_callee(const char* signature, std::size_t result_count, Body body, u64 flags = 0) {
  const TabiCall call = [](void* state, const TabiContext*, const TabiValue* args, std::size_t,
                           TabiValue* results, std::size_t) -> TabiError* {
    (*static_cast<Body*>(state))(args, results);
    return nullptr;
  };
  return Callee::adopt({sizeof(TabiFunction), "raw", signature, call, new Body(std::move(body)),
                        result_count, flags, nullptr},
                       [](void* state) { delete static_cast<Body*>(state); })
      .value();
}

inline TabiValue integer(i64 value) { return {TABI_INT, 0, {.integer = value}}; }
inline TabiValue retained(const TabiValue& cell) {
  tabi_retain(tabi_object_of(&cell));
  return cell;
}

// Calls as C would.
inline std::string call_raw(const Callee& callee, std::vector<TabiValue> args,
                            TabiValue* results = nullptr, std::size_t result_count = 0) {
  TabiError* error = callee.abi().call(callee.abi().state, nullptr, args.data(), args.size(),
                                       results, result_count);
  return error != nullptr ? Error(error).message() : "ok";
}

}  // namespace test
