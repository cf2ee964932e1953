// Maps, which travel as dicts. An integer key is its decimal digits.
#pragma once

#include <charconv>
#include <string>
#include <string_view>
#include <vector>

#include "tabi/engines/onnxruntime/strings.hpp"

namespace tabi::inline v3::detail {

// These throw as ONNX Runtime's C++ API does, and raise tabi's own errors.

template <class T, class Read>
Ort::Value number_column(const TabiList& dict, size_t first, const Read& read) {
  const auto count = static_cast<i64>(dict.size / 2);
  Ort::Value made = Ort::Value::CreateTensor<T>(Ort::AllocatorWithDefaultOptions(), &count, 1);
  for (size_t i = first; i < dict.size; i += 2)
    made.GetTensorMutableData<T>()[i / 2] = read(dict.items[i]);
  return made;
}

inline Ort::Value string_column(const TabiList& dict, size_t first) {
  std::vector<std::string_view> strings;
  for (size_t i = first; i < dict.size; i += 2) strings.push_back(string_in(dict.items[i]));
  const i64 count = std::ssize(strings);
  return string_tensor(strings, {&count, 1});
}

// The dict fits the port's slot.
inline Ort::Value map_from(const Port& port, const TabiList& dict, const Path& path) {
  const auto integer = [&path](const TabiValue& cell) {
    const std::string_view key = string_in(cell);
    i64 number = 0;
    std::from_chars(key.data(), key.data() + key.size(), number);
    if (std::to_string(number) == key) return number;
    raise(refuse_at(
        ErrorCode::type, path,
        Text() << R"(keys must be integers such as "-12", found )" << Quoted{key.substr(0, 60)}));
  };
  const Ort::Value keys =
      port.integer_keys ? number_column<i64>(dict, 0, integer) : string_column(dict, 0);
  if (port.dtype == dtype_of<f32>)
    return Ort::Value::CreateMap(keys, number_column<f32>(dict, 1, scalar_in<f32>));
  if (port.dtype == dtype_of<f64>)
    return Ort::Value::CreateMap(keys, number_column<f64>(dict, 1, scalar_in<f64>));
  if (port.dtype == dtype_of<i64>)
    return Ort::Value::CreateMap(keys, number_column<i64>(dict, 1, scalar_in<i64>));
  return Ort::Value::CreateMap(keys, string_column(dict, 1));
}

// Stores a map's keys, for `first` 0, or its values, in every other cell of the dict.
inline void store_column(const Ort::Value& column, const TabiList& dict, size_t first) {
  const DType dtype = from_onnx(file_type_of(column.GetTensorTypeAndShapeInfo().GetElementType()));
  if (dtype.bits == 0) {
    const StringsOut strings(column.GetConst());
    for (size_t i = 0; i < strings.size(); ++i) strings.store(i, dict.items[(2 * i) + first]);
    return;
  }
  for (size_t i = 0; i < dict.size / 2; ++i) {
    TabiValue& cell = dict.items[(2 * i) + first];
    if (dtype == dtype_of<f32>) set_scalar(cell, column.GetTensorData<f32>()[i]);
    if (dtype == dtype_of<f64>) set_scalar(cell, column.GetTensorData<f64>()[i]);
    if (dtype == dtype_of<i64>) set_scalar(cell, column.GetTensorData<i64>()[i]);
    if (first == 0 && !new_string(cell, std::to_string(cell.as.integer))) raise(no_memory());
  }
}

inline void store_map(Ort::ConstValue map, TabiValue& out) {
  const Ort::AllocatorWithDefaultOptions allocator;
  const Ort::Value keys = map.GetValue(0, allocator);
  if (!new_container(out, TABI_DICT, 2 * keys.GetTensorTypeAndShapeInfo().GetElementCount()))
    raise(no_memory());
  store_column(keys, *out.as.list, 0);
  store_column(map.GetValue(1, allocator), *out.as.list, 1);
  sort_by_key(*out.as.list);
}

}  // namespace tabi::inline v3::detail
