// From the JSON of a recorded call to its values.
#pragma once

#include <charconv>
#include <cmath>
#include <cstdlib>
#include <string>
#include <string_view>

#include "tabi/trace/shared_memory.hpp"
#include "tabi/trace/tensor_index.hpp"

namespace tabi::inline v3::detail {

// Cells are null at first, and the caller's to release, also after a failure. False with no error
// in the Document means that memory ran out.
class RecordedValues {
  using Type = Json::Type;

 public:
  RecordedValues(Document& call, TensorIndex& index) : call_(call), index_(index) {}

  // `after` gets the same tree as `out`, but for the tensors that the call changed.
  bool list(const Json& json, Cell& out, Cell& after) {
    TabiValue cells[2]{};
    const ResultGuard guard(cells, 2);
    if (!call_.is(json, Type::array, "an array") || !value(json, cells[0], cells[1], 0))
      return false;
    out = Cell::share(cells[0]);
    after = Cell::share(cells[1]);
    return true;
  }

  bool bytes(const Json& json, std::string& out) {
    if (json.is(Type::string)) {
      out = json.text;
      return true;
    }
    if (!has_tag(json, "bytes")) return call_.expected(json, "a string");
    const Json& hex = json.items[1];
    const auto is_hex = [](char c) { return hex_value(c) >= 0; };
    if (!hex.is(Type::string) || hex.text.size() % 2 != 0 ||
        !std::all_of(hex.text.begin(), hex.text.end(), is_hex)) {
      return call_.expected(hex, "pairs of hexadecimal digits");
    }
    for (size_t i = 0; i < hex.text.size(); i += 2) {
      out += static_cast<char>((16 * hex_value(hex.text[i])) + hex_value(hex.text[i + 1]));
    }
    return true;
  }

  template <class T>
  bool integer(const Json& json, T& out) {
    const char* end = json.text.data() + json.text.size();
    const auto [rest, problem] = std::from_chars(json.text.data(), end, out);
    return (json.is(Type::number) && rest == end && problem == std::errc{}) ||
           call_.expected(json,
                          (Text() << "an integer that fits " << DTypeText{dtype_of<T>}).view());
  }

 private:
  static bool has_tag(const Json& json, std::string_view tag) {
    return json.is(Type::object) && json.items.size() == 2 && json.items[0].text == tag;
  }

  bool value(const Json& json, TabiValue& out, TabiValue& after, int depth) {
    if (json.is(Type::array)) return container(json, TABI_LIST, out, after, depth);
    if (has_tag(json, "dict")) {
      return call_.is(json.items[1], Type::array, "an array of pairs") &&
             container(json.items[1], TABI_DICT, out, after, depth);
    }
    const Json* name = nullptr;
    if (json.is(Type::object) && !call_.find(json, "tensor", name)) return false;
    if (!(name != nullptr ? tensor(json, out, after) : leaf(json, out))) return false;
    if (after.kind == TABI_NULL) Cell::share(out).leak_to(after);
    return true;
  }

  bool container(const Json& json, u32 kind, TabiValue& out, TabiValue& after, int depth) {
    if (depth > max_depth) {
      return call_.refuse(json,
                          Text() << "a value must nest at most " << +max_depth << " levels deep",
                          ErrorCode::limit);
    }
    const size_t size = json.items.size() * (kind == TABI_DICT ? 2 : 1);
    if (!new_shared_container(out, kind, size) || !new_shared_container(after, kind, size)) {
      return false;
    }
    TabiValue* items = out.as.list->items;
    TabiValue* items_after = after.as.list->items;
    size_t at = 0;
    for (const Json& item : json.items) {
      if (kind == TABI_DICT) {
        if (!key(item, *out.as.list, at)) return false;
        Cell::share(items[at]).leak_to(items_after[at]);
        ++at;
      }
      if (!value(kind == TABI_DICT ? item.items[1] : item, items[at], items_after[at], depth + 1)) {
        return false;
      }
      ++at;
    }
    return true;
  }

  bool key(const Json& pair, TabiList& dict, size_t at) {
    if (!pair.is(Type::array) || pair.items.size() != 2) {
      return call_.expected(pair, "a pair of key and value");
    }
    return string(pair.items[0], dict.items[at]) &&
           (is_next_key(dict, at) || call_.expected(pair.items[0], "keys in ascending order"));
  }

  bool string(const Json& json, TabiValue& out) {
    std::string text;
    return bytes(json, text) && new_string(out, text);
  }

  bool leaf(const Json& json, TabiValue& out) {
    if (json.is(Type::null)) return true;
    if (json.is(Type::number)) return number(json, out);
    if (json.is(Type::string) || has_tag(json, "bytes")) return string(json, out);
    if (json.is(Type::boolean)) return set_scalar(out, json.text == "true"), true;
    if (has_tag(json, "float")) {
      const Json& word = json.items[1];
      if (!word.is_string("nan") && !word.is_string("inf") && !word.is_string("-inf")) {
        return call_.expected(word, R"("nan", "inf" or "-inf")");
      }
      return set_scalar(out, std::strtod(word.text.c_str(), nullptr)), true;
    }
    if (!has_tag(json, "handle")) {
      return call_.expected(
          json,
          R"(a value, or an object with the key "tensor", "dict", "bytes", "float" or "handle")");
    }
    std::string type;
    return bytes(json.items[1], type) && new_unsaved_handle(out, type);
  }

  bool number(const Json& json, TabiValue& out) {
    if (json.text.find_first_of(".eE") == std::string::npos) {
      const auto read = [&](auto whole) {
        return integer(json, whole) && (set_scalar(out, whole), true);
      };
      return json.text[0] == '-' ? read(i64{}) : read(u64{});
    }
    set_scalar(out, real_number(json.text));
    return std::isfinite(out.as.real) || call_.expected(json, "a number that fits f64");
  }

  bool tensor(const Json& json, TabiValue& out, TabiValue& after) {
    const Json* type = call_.get(json, "dtype");
    const Json* extents = call_.get(json, "shape");
    const Json* changed = nullptr;
    std::vector<i64> shape;
    if (type == nullptr || extents == nullptr || !call_.wholes(*extents, shape) ||
        !call_.find(json, "after", changed)) {
      return false;
    }
    const DLTensor like = blank_tensor(cpu(), dtype_spelled(type->text), shape);
    if (like.dtype.bits == 0) return call_.expected(*type, "an element type");
    if (const Defect defect = shape_defect(like); defect != Defect::none) {
      Text cause;
      describe(cause, defect, like);
      return call_.refuse(*extents, cause, ErrorCode::limit);
    }
    const Json* place = nullptr;
    return data(json, like, out) && (changed == nullptr || data(*changed, like, after)) &&
           call_.find(json, "memory", place) && (place == nullptr || memory(*place, out));
  }

  bool memory(const Json& json, TabiValue& tensor) {
    const Json* offset = call_.get(json, "offset");
    const Json* strides = call_.get(json, "strides");
    SharedArgument shared{Cell::share(tensor), 0, {}};
    if (offset == nullptr || strides == nullptr ||
        !call_.whole(*offset, shared.offset, i64{1} << 60) ||
        !call_.is(*strides, Type::array, "an array of numbers")) {
      return false;
    }
    for (const Json& stride : strides->items) {
      if (!integer(stride, shared.strides.emplace_back())) return false;
    }
    if (!shared.is_valid()) {
      return call_.expected(*strides, "a stride for each axis, which reach no lower than offset 0");
    }
    auto* box = new SharedArgumentBox(std::move(shared));
    box->tensor = *tensor.as.tensor;
    release(std::exchange(tensor, pointer_cell(TABI_TENSOR, TABI_COUNTED, &box->tensor)));
    return true;
  }

  bool data(const Json& json, const DLTensor& like, TabiValue& out) {
    const Json* name = call_.get(json, "tensor");
    const Json* given = nullptr;
    i64 crc = -1;
    return name != nullptr && call_.find(json, "crc32", given) &&
           (given == nullptr || call_.whole(*given, crc, UINT32_MAX)) &&
           index_.claim(call_, *name, like, crc, out);
  }

  Document& call_;
  TensorIndex& index_;
};

}  // namespace tabi::inline v3::detail
