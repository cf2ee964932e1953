// From a call's snapshots to the bytes of a recording. It never throws.
#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string_view>

#include "tabi/trace/shared_memory.hpp"
#include "tabi/trace/snapshot.hpp"

namespace tabi::inline v3::detail {

// The lists are snapshots. `args_after` has the shape of `args`, and shares what did not change.
struct CallToSave {
  std::string_view function;
  std::string_view signature;  // empty if there is none
  const Roots& roots;
  const TabiValue& args;
  const TabiValue& args_after;
  const TabiValue& results;
  const Error* error;
  i64 nanoseconds;
  // The tensors of `args` as the call had them; none if it could write to none.
  std::span<const TabiValue> live;
};

constexpr bool is_utf8(std::string_view text) {
  for (size_t length = 0; !text.empty(); text.remove_prefix(length)) {
    length = utf8_length(text);
    if (length == 0) return false;
  }
  return true;
}

constexpr bool is_word_character(char c) {
  const int lower = c | 0x20;
  return (lower >= 'a' && lower <= 'z') || (c >= '0' && c <= '9') || c == '_';
}

// As the reader counts them. The JSON has no space between its tokens.
constexpr size_t count_json_values(std::string_view json) {
  size_t values = 1;
  bool quoted = false;
  for (size_t i = 0; i + 1 < json.size(); ++i) {
    const char c = json[i];
    if (quoted && c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    const bool opens = (c == '[' && json[i + 1] != ']') || (c == '{' && json[i + 1] != '}');
    if (!quoted && (opens || c == ',')) ++values;
  }
  return values;
}

// Any bytes, as JSON.
struct JsonBytes {
  std::string_view text;
};

inline void print(Text& out, JsonBytes bytes) {
  const bool text = is_utf8(bytes.text);
  out << (text ? "\"" : R"({"bytes":")");
  for (const char c : bytes.text) {
    const auto byte = static_cast<u8>(c);
    if (!text || byte < 0x20 || byte == 0x7f) {
      out << (text ? "\\u00" : "") << hex_digit(byte >> 4U) << hex_digit(byte);
    } else {
      out << (c == '"' || c == '\\' ? "\\" : "") << c;
    }
  }
  out << (text ? "\"" : "\"}");
}

// A path as errors give it, except that a name is quoted unless it is a word, so that no two values
// have the same one.
struct TensorPath {
  const Trail* trail;
};

inline void print(Text& out, TensorPath path) {
  if (path.trail == nullptr) return;
  print(out, TensorPath{path.trail->outer});
  const auto [parent, index] = path.trail->step;
  const TabiValue* key = path.trail->key;
  if (key == nullptr && (parent.node == nullptr || !parent.item(index)->named)) {
    out << '[' << index << ']';
    return;
  }
  std::string_view name = key != nullptr ? string_in(*key) : parent.item(index).name();
  if (key == nullptr && !name.empty() && std::all_of(name.begin(), name.end(), is_word_character)) {
    out << '.' << name;
    return;
  }
  out << "[\"";
  for (size_t at = 0; (at = name.find_first_of("\"\\")) != std::string_view::npos;) {
    out << Escaped{name.substr(0, at)} << '\\' << name[at];
    name.remove_prefix(at + 1);
  }
  out << Escaped{name} << "\"]";
}

class RecordingWriter {
 public:
  // Calls `write(bytes)` for each part of the file, until it gives an error.
  template <class Write>
  TabiError* save(const CallToSave& call, const Write& write) {
    if (TabiError* error = describe(call)) return error;
    if (TabiError* error = make_header(call.signature)) return error;
    const u64 size = header_.view().size();
    TabiError* error = write({reinterpret_cast<const char*>(&size), sizeof size});
    if (error == nullptr) error = write(header_.view());
    each_entry([&](const Entry& entry) {
      if (error == nullptr) error = write(bytes_of(*entry.tensor));
    });
    return error;
  }

 private:
  struct Entry {
    const DLTensor* tensor;
    size_t name_at;  // in `call_`, where it stands as a JSON string
    size_t name_size;
    Entry* next;
  };

  // The widest elements first, so that each tensor is aligned in the file.
  template <class Visit>
  void each_entry(const Visit& visit) const {
    for (int bytes = 8; bytes > 0; bytes /= 2) {
      for (const Entry* entry = first_; entry != nullptr; entry = entry->next) {
        if (StoredType(*entry->tensor).element_bytes() == bytes) visit(*entry);
      }
    }
  }

  TabiError* describe(const CallToSave& call) {
    live_ = call.live;
    offsets_ = place_shared(live_, arena_);
    if (offsets_ == nullptr) return no_memory();
    call_ << R"({"function":)" << JsonBytes{call.function} << R"(,"nanoseconds":)"
          << call.nanoseconds << R"(,"args":)";
    if (TabiError* error = value(call.roots.args(), call.args, call.args_after)) return error;
    live_ = {};
    if (call.error == nullptr) {
      call_ << R"(,"results":)";
      if (TabiError* error = value(call.roots.results(), call.results, call.results)) return error;
    } else {
      const Ref<TabiError> error(call.error->to_abi());
      call_ << R"(,"error":{"code":)" << error->code << R"(,"path":)"
            << JsonBytes{path_of(*error.get())} << R"(,"message":)"
            << JsonBytes{message_of(*error.get())} << '}';
    }
    call_ << '}';
    if (count_json_values(call_.view()) <= max_json_values) return check(call_);
    return fail(ErrorCode::limit, Text() << "a recording must have at most "
                                         << Count{max_json_values, "JSON value"} << ", found more");
  }

  TabiError* make_header(std::string_view signature) {
    header_ << R"({"__metadata__":{"tabi.version":")" << +newest_recording_version << "\",";
    if (!signature.empty()) header_ << R"("tabi.signature":)" << JsonBytes{signature} << ',';
    header_ << R"("tabi.call":)" << JsonBytes{call_.view()} << R"(,"tabi.crc32":")"
            << checksum(call_.view(), checksum(signature)) << "\"}";
    i64 offset = 0;
    each_entry([&](const Entry& entry) {
      const StoredType type(*entry.tensor);
      header_ << ',' << call_.view().substr(entry.name_at, entry.name_size) << R"(:{"dtype":")"
              << type.name() << R"(","shape":)" << type.shape() << R"(,"data_offsets":[)" << offset;
      header_ << ',' << (offset += type.bytes()) << "]}";
    });
    header_ << '}';
    header_ << std::string_view("        ", (0 - header_.view().size()) % 8);
    return check(header_);
  }

  static TabiError* check(const Text& text) {
    if (!text.complete()) return no_memory();
    return text.view().size() > max_header_bytes ? refuse_long_header() : nullptr;
  }

  TabiError* value(const Location& at, const TabiValue& cell, const TabiValue& after) {
    if (TabiError* error = check(call_)) return error;
    switch (cell.kind) {
      case TABI_FLOAT: real(cell.as.real); return nullptr;
      case TABI_STRING: return string(cell);
      case TABI_TENSOR: return tensor(at, *cell.as.tensor, *after.as.tensor);
      case TABI_HANDLE:
        call_ << R"({"handle":)" << JsonBytes{unsaved_type(cell)} << '}';
        return nullptr;
      case TABI_LIST:
      case TABI_DICT: return container(at, cell, after);
      default: call_ << Summary{cell}; return nullptr;
    }
  }

  TabiError* string(const TabiValue& cell) {
    if (cell.as.string->size > max_header_bytes) return refuse_long_header();
    call_ << JsonBytes{string_in(cell)};
    return nullptr;
  }

  // Not through Text, whose digits follow the C locale.
  void real(f64 number) {
    if (!std::isfinite(number)) {
      call_ << R"({"float":")" << (std::isnan(number) ? "nan" : (number < 0 ? "-inf" : "inf"))
            << "\"}";
      return;
    }
    char room[32];
    const std::string_view digits(room, std::to_chars(room, room + sizeof room, number).ptr);
    call_ << digits << (digits.find_first_of(".e") == std::string_view::npos ? ".0" : "");
  }

  TabiError* container(const Location& at, const TabiValue& cell, const TabiValue& after) {
    const bool keyed = cell.kind == TABI_DICT;
    call_ << (keyed ? R"({"dict":[)" : "[");
    const char* separator = "";
    TabiError* failure = each_item(at, cell, [&](size_t i, const Location& inner) {
      call_ << std::exchange(separator, ",") << (keyed ? "[" : "");
      if (TabiError* error = keyed ? string(cell.as.list->items[i - 1]) : nullptr) return error;
      call_ << (keyed ? "," : "");
      TabiError* error = value(inner, cell.as.list->items[i], after.as.list->items[i]);
      call_ << (keyed ? "]" : "");
      return error;
    });
    call_ << (keyed ? "]}" : "]");
    return failure;
  }

  TabiError* tensor(const Location& at, const DLTensor& t, const DLTensor& after) {
    if (!entry("", at, t)) return no_memory();
    call_ << R"(,"dtype":")" << DTypeText{t.dtype} << R"(","shape":)" << Numbers{t.shape, t.ndim};
    if (!live_.empty()) memory();
    if (&after != &t) {
      call_ << R"(,"after":)";
      if (!entry("after.", at, after)) return no_memory();
      call_ << '}';
    }
    call_ << '}';
    return nullptr;
  }

  // Of the next argument.
  void memory() {
    const DLTensor& t = *live_.front().as.tensor;
    live_ = live_.subspan(1);
    if (const BlockOffset offset = *offsets_++; offset != unshared) {
      i64 strides[max_rank];
      for (int axis = 0; axis < t.ndim; ++axis) strides[axis] = stride_of(t, axis);
      call_ << R"(,"memory":{"offset":)" << offset << R"(,"strides":)" << Numbers{strides, t.ndim}
            << '}';
    }
  }

  // Leaves its object open.
  bool entry(const char* prefix, const Location& at, const DLTensor& t) {
    Text name;
    name << prefix << at.path.label << TensorPath{at.path.trail};
    auto* made = arena_.take<Entry>();
    if (made == nullptr || !name.complete()) return false;
    const size_t start = (call_ << R"({"tensor":)").view().size();
    *made = {&t, start, (call_ << JsonBytes{name.view()}).view().size() - start, nullptr};
    *std::exchange(last_, &made->next) = made;
    call_ << R"(,"crc32":)" << checksum(bytes_of(t));
    return true;
  }

  Text call_;
  Text header_;
  std::span<const TabiValue> live_;
  const BlockOffset* offsets_ = nullptr;
  Entry* first_ = nullptr;
  Entry** last_ = &first_;
  Arena arena_;
};

}  // namespace tabi::inline v3::detail
