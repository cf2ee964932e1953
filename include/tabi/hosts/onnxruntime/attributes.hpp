// The attributes of a custom op's node, as the inputs of its function that are no arrays.
#pragma once

#include <algorithm>
#include <optional>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "tabi/engines/onnx/nodes.hpp"
#include "tabi/engines/onnxruntime/session.hpp"
#include "tabi/hosts/operator.hpp"

namespace tabi::inline v3::detail {

inline bool succeeded(OrtStatus* status) { return Ort::Status(status).IsOK(); }

// An integer attribute, as what the slot takes. An element type is ONNX's number for it.
inline Value from_onnx_integer(Slot slot, i64 number) {
  if (slot->kind == Kind::dtype) {
    TabiValue cell;
    set_dtype(cell, from_onnx(static_cast<u64>(number)));
    return Access::make<Value>(Cell(cell));
  }
  if (is_float(slot->dtype)) return static_cast<f64>(number);
  return slot->dtype == dtype_of<bool> && (number == 0 || number == 1) ? Value(number == 1)
                                                                       : Value(number);
}

// `known` is a range of the op's attribute names.
template <class Names>
TabiError* unknown_attribute(std::string_view name, const Names& known) {
  Suggestion suggestion(name);
  Text all;
  for (const std::string_view each : known) {
    suggestion.consider(each);
    all << (all.view().empty() ? "" : ", ") << Quoted{each};
  }
  return fail(ErrorCode::arity, Text()
                                    << "unknown attribute " << Quoted{name} << suggestion
                                    << "; expected " << (all.view().empty() ? "none" : all.view()));
}

inline std::vector<std::string> attribute_names(const HostOp& op) {
  std::vector<std::string> names;
  for (const Operand& input : op.inputs()) {
    if (!input.is_array()) names.push_back(input.name);
  }
  return names;
}

// The names that are one slip from `name`, or are it in another style or cut short.
inline std::set<std::string> misspellings_of(const std::string& name) {
  const auto upper = [](char c) {
    return c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  };
  std::set<std::string> all;
  std::string shouted;
  std::string camel;
  for (size_t i = 0; i <= name.size(); ++i) {
    const auto spliced = [&](size_t count, const std::string& text) {
      return std::string(name).replace(i, count, text);
    };
    for (const char c : std::string_view("abcdefghijklmnopqrstuvwxyz0123456789_- "))
      all.insert({spliced(0, {c}), spliced(1, {c})});
    if (i == name.size()) break;
    all.insert({spliced(1, ""), spliced(1, {upper(name[i])}), name.substr(0, i)});
    if (i + 1 < name.size()) all.insert(spliced(2, {name[i + 1], name[i]}));
    shouted += upper(name[i]);
    if (name[i] != '_') camel += i != 0 && name[i - 1] == '_' ? upper(name[i]) : name[i];
  }
  all.insert({shouted, camel});
  return all;
}

// Entries of a session's options. With either, a node may leave out an attribute.
TABI_HIDDEN inline constexpr char attributes_checked_key[] = "tabi.attributes_checked";
TABI_HIDDEN inline constexpr char unchecked_attributes_key[] = "tabi.allow_unchecked_attributes";

class NodeAttributes {
 public:
  NodeAttributes(const HostOp& op, const OrtKernelInfo* info)
      : op_(op), info_(info), names_(attribute_names(op)) {}

  // A value for each input, which is null for an array. Throws an Error.
  std::vector<Value> read() const {
    // What ONNX's own ops call such things.
    for (const char* usual :
         {"alpha", "axes", "axis", "beta", "dtype", "epsilon", "keepdims", "mode", "scale", "to"}) {
      if (has(usual)) require_known(usual);
    }
    std::vector<Value> values;
    for (const Operand& input : op_.inputs()) {
      if (input.is_array() && has(input.name.c_str())) require_known(input.name);
      values.push_back(input.is_array() ? Value() : value_of(input));
    }
    return values;
  }

 private:
  Value value_of(const Operand& input) const {
    if (const std::optional<Value> given = find(input, input.name.c_str())) return *given;
    if (has(input.name.c_str())) {
      op_.refuse(refuse_at(ErrorCode::type, Text() << input.path,
                           Text() << "the attribute " << Quoted{input.name}
                                  << " must be of the type " << type_for(input)
                                  << ", found another"));
    }
    // ONNX Runtime cannot list a node's attributes, but it can be asked for any name.
    for (const std::string& misspelt : misspellings_of(input.name)) {
      if (has(misspelt.c_str())) require_known(misspelt);
    }
    if (input.fallback == nullptr && !input.optional)
      op_.refuse(refuse_at(ErrorCode::arity, Text() << input.path,
                           Text() << "missing attribute " << Quoted{input.name}));
    if (!is_set(attributes_checked_key) && !is_set(unchecked_attributes_key)) {
      op_.refuse(refuse_at(
          ErrorCode::arity, Text() << input.path,
          Text() << "missing attribute " << Quoted{input.name}
                 << ", which may be there under a wrong name: ONNX Runtime cannot list a node's "
                    "attributes. To get the default, use load_onnxruntime, or set the session's "
                    "config entry "
                 << Quoted{unchecked_attributes_key} << R"( to "1")"));
    }
    // The default lasts as long as the op.
    return input.fallback != nullptr ? share_value(*input.fallback) : Value();
  }

  bool is_set(const char* key) const {
    const Ort::KeyValuePairs entries = Ort::ConstKernelInfo(info_).GetConfigEntries();
    const char* value = entries.GetValue(key);
    return value != nullptr && std::string_view(value) == "1";
  }

  void require_known(const std::string& name) const {
    if (std::find(names_.begin(), names_.end(), name) == names_.end())
      op_.refuse(unknown_attribute(name, names_));
  }

  static std::string type_for(const Operand& input) {
    const char* item = input.slot->kind == Kind::string
                           ? "STRING"
                           : (is_float(input.slot->dtype) ? "FLOAT" : "INT");
    return std::string(item) + (input.is_list() ? "S" : "");
  }

  template <class T, class Get>
  std::optional<T> sequence(Get get, const char* name) const {
    size_t size = 0;
    if (!succeeded(get(info_, name, nullptr, &size))) return std::nullopt;
    T items(size, {});
    if (size != 0) raise_if(error_of(get(info_, name, items.data(), &size)));
    return items;
  }

  // An integer will do for a float.
  std::optional<Value> find(const Operand& input, const char* name) const {
    const Slot slot = input.slot;
    const bool takes_floats = slot->kind == Kind::scalar && is_float(slot->dtype);
    if (slot->kind == Kind::string) {
      const auto text = sequence<std::string>(api_.KernelInfoGetAttribute_string, name);
      return text ? std::optional<Value>(text->substr(0, text->size() - 1)) : std::nullopt;
    }
    if (!input.is_list()) {
      if (f32 real = 0;
          takes_floats && succeeded(api_.KernelInfoGetAttribute_float(info_, name, &real)))
        return Value(real);
      i64 number = 0;
      if (!succeeded(api_.KernelInfoGetAttribute_int64(info_, name, &number))) return std::nullopt;
      return from_onnx_integer(slot, number);
    }
    List list;
    if (const auto reals =
            takes_floats ? sequence<std::vector<f32>>(api_.KernelInfoGetAttributeArray_float, name)
                         : std::nullopt) {
      for (const f32 real : *reals) list.push_back(real);
      return Value(list);
    }
    const auto numbers = sequence<std::vector<i64>>(api_.KernelInfoGetAttributeArray_int64, name);
    if (!numbers) return std::nullopt;
    for (const i64 number : *numbers) list.push_back(from_onnx_integer(slot, number));
    return Value(list);
  }

  // Of any type that the C API can read.
  bool has(const char* name) const {
    f32 real = 0;
    i64 number = 0;
    size_t size = 0;
    OrtValue* tensor = nullptr;
    const bool is_tensor = succeeded(api_.KernelInfoGetAttribute_tensor(
        info_, name, Ort::AllocatorWithDefaultOptions(), &tensor));
    api_.ReleaseValue(tensor);
    return is_tensor || succeeded(api_.KernelInfoGetAttribute_float(info_, name, &real)) ||
           succeeded(api_.KernelInfoGetAttribute_int64(info_, name, &number)) ||
           succeeded(api_.KernelInfoGetAttribute_string(info_, name, nullptr, &size)) ||
           succeeded(api_.KernelInfoGetAttributeArray_float(info_, name, nullptr, &size)) ||
           succeeded(api_.KernelInfoGetAttributeArray_int64(info_, name, nullptr, &size));
  }

  const OrtApi& api_ = Ort::GetApi();
  const HostOp& op_;
  const OrtKernelInfo* info_;
  std::vector<std::string> names_;
};

// A session's options remember each op's attributes, a name on each line, so that
// `load_onnxruntime` can hold every name in the file to them.

TABI_HIDDEN inline constexpr char has_ops_key[] = "tabi.has_ops";

inline std::string attributes_key(std::string_view domain, std::string_view op) {
  return "tabi.attributes:" + std::string(domain) + ':' + std::string(op);
}

inline void remember_attributes(OrtSessionOptions* options, std::string_view domain,
                                const HostOp& op) {
  Ort::UnownedSessionOptions wrapped(options);
  std::string lines;
  for (const std::string& name : attribute_names(op)) lines += name + '\n';
  wrapped.AddConfigEntry(attributes_key(domain, op.name()).c_str(), lines.c_str());
  if (!wrapped.HasConfigEntry(has_ops_key)) wrapped.AddConfigEntry(has_ops_key, "1");
}

// Holds the model's nodes to their ops. `own` are options for that model alone, which then say so.
inline TabiError* check_attributes(const OnnxSource& source, OrtSessionOptions* own) {
  Ort::UnownedSessionOptions options(own);
  Ref<TabiError> error;
  if (own == nullptr || !options.HasConfigEntry(has_ops_key)) return nullptr;
  bool has_nodes = false;  // a file in ONNX Runtime's own format shows none
  each_onnx_node(source, [&](const OnnxNode& node) {
    has_nodes = true;
    const std::string key = attributes_key(node.domain, node.op_type);
    if (error || !options.HasConfigEntry(key.c_str())) return;
    std::vector<std::string> known;
    std::istringstream lines(options.GetConfigEntry(key.c_str()));
    for (std::string name; std::getline(lines, name);) known.push_back(name);
    for (const std::string& name : node.attributes) {
      if (error || std::find(known.begin(), known.end(), name) != known.end()) continue;
      error = Ref(fail_in(node.name.empty() ? "" : "node " + node.name,
                          fail_in(node.op_type, unknown_attribute(name, known))));
    }
  });
  if (has_nodes && !error) options.AddConfigEntry(attributes_checked_key, "1");
  return error.leak();
}

}  // namespace tabi::inline v3::detail
