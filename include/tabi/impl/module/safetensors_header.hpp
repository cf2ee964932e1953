// The header of a safetensors file, for checkpoints and recordings alike.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "tabi/core/element.hpp"
#include "tabi/impl/reflect/document.hpp"

namespace tabi::inline v3::detail {

// Recordings of version 1 know the first 16, and those of version 2 the first 22.
TABI_HIDDEN inline constexpr struct StoredName {
  DType dtype;
  const char* name;
} stored_names[] = {{dtype_of<bool>, "BOOL"},
                    {dtype_of<u8>, "U8"},
                    {dtype_of<i8>, "I8"},
                    {dtype_of<u16>, "U16"},
                    {dtype_of<i16>, "I16"},
                    {dtype_of<u32>, "U32"},
                    {dtype_of<i32>, "I32"},
                    {dtype_of<u64>, "U64"},
                    {dtype_of<i64>, "I64"},
                    {dtype_of<f16>, "F16"},
                    {dtype_of<bf16>, "BF16"},
                    {dtype_of<f32>, "F32"},
                    {dtype_of<f64>, "F64"},
                    {dtype_of<c64>, "C64"},
                    {dtype_of<f8e4m3fn>, "F8_E4M3"},
                    {dtype_of<f8e5m2>, "F8_E5M2"},
                    {dtype_of<f8e4m3fnuz>, "F8_E4M3FNUZ"},
                    {dtype_of<f8e5m2fnuz>, "F8_E5M2FNUZ"},
                    {dtype_of<f8e8m0fnu>, "F8_E8M0"},
                    {dtype_of<f6e2m3fn>, "F6_E2M3"},
                    {dtype_of<f6e3m2fn>, "F6_E3M2"},
                    {dtype_of<f4e2m1fn>, "F4"}};

TABI_COLD TabiError* refuse_length(u64 wanted, u64 found, const char* least = "") {
  return fail(ErrorCode::malformed,
              Text() << (found < wanted ? "the file is truncated" : "the file is too long")
                     << ": expected " << least << wanted << " bytes, found " << found);
}

TABI_COLD TabiError* refuse_long(const char* what, u64 most, const Text& found) {
  return fail(ErrorCode::limit,
              Text() << what << " must be at most " << most << " bytes, found " << found.view());
}

// `start` has the first nine bytes of a file of `size`, if there are as many.
inline TabiError* read_header_length(const char* start, u64 size, u64 most, u64& length) {
  if (size < 9) return refuse_length(9, size, "at least ");
  // A writer may align its data with spaces before the header.
  if (start[8] != '{' && !is_space(start[8])) {
    return fail(ErrorCode::malformed, Text()
                                          << "is no safetensors file: byte 8 must be '{', found '"
                                          << Escaped{{start + 8, 1}} << '\'');
  }
  length = load_bits(reinterpret_cast<const u8*>(start), 0, 64);
  if (length > most) return refuse_long("the header", most, Text() << length);
  return length > size - 8 ? refuse_length(8 + length, size, "at least ") : nullptr;
}

// The keys of an object. Each has its value behind it.
using JsonKeys = std::vector<const Json*>;

// By the keys' own text, or else by that of their values. Equals stay in the order of the text.
inline void sort_keys(JsonKeys& keys, bool by_value) {
  std::sort(keys.begin(), keys.end(), [at = by_value ? 1 : 0](const Json* a, const Json* b) {
    const int order = a[at].text.compare(b[at].text);
    return order != 0 ? order < 0 : a < b;
  });
}

// In ascending order.
inline bool tensor_names(Document& document, const Json& object, JsonKeys& names) {
  for (size_t i = 0; i < object.items.size(); i += 2) {
    if (object.items[i].text != "__metadata__") names.push_back(&object.items[i]);
  }
  sort_keys(names, false);
  for (size_t i = 1; i < names.size(); ++i) {
    if (names[i - 1]->text == names[i]->text)
      return document.refuse(*names[i], Text() << "repeated tensor " << *names[i]);
  }
  return true;
}

// The tensors that a header lists. They refer to its Document.
struct StoredTensors {
  struct Entry {
    const Json* name = nullptr;
    const Json* dtype = nullptr;
    std::vector<i64> shape;
    i64 begin = 0;
    i64 end = 0;
  };

  // Their data must fill the file from `start` to `size`.
  TABI_SMALL TabiError* list(Document& header, u64 start, u64 size) {
    JsonKeys names;
    if (!tensor_names(header, header.root(), names)) return header.error();
    by_name.reserve(names.size());
    for (const Json* name : names) {
      if (!add(header, name[0], name[1])) return header.error();
      by_offset.push_back(&by_name.back());
    }
    // NOLINTNEXTLINE(bugprone-nondeterministic-pointer-iteration-order): by their offsets
    std::sort(by_offset.begin(), by_offset.end(), [](const Entry* a, const Entry* b) {
      return a->begin != b->begin ? a->begin < b->begin : a->end < b->end;
    });
    i64 end = 0;
    for (const Entry* entry : by_offset) {
      if (entry->begin != end) {
        header.refuse(*entry->name, Text() << (entry->begin < end ? "an overlap" : "a gap")
                                           << ": the data of " << *entry->name << " must start at "
                                           << end << ", found " << entry->begin);
        return header.error();
      }
      end = entry->end;
    }
    const u64 wanted = start + static_cast<u64>(end);
    return wanted == size ? nullptr : refuse_length(wanted, size);
  }

  const Entry* find(std::string_view name) const {
    const auto entry = std::partition_point(by_name.begin(), by_name.end(),
                                            [name](const Entry& e) { return e.name->text < name; });
    return entry != by_name.end() && entry->name->text == name ? &*entry : nullptr;
  }

  std::vector<Entry> by_name;
  std::vector<const Entry*> by_offset;

 private:
  bool add(Document& header, const Json& name, const Json& json) {
    Entry& entry = by_name.emplace_back();
    entry.name = &name;
    entry.dtype = header.get(json, "dtype");
    const Json* shape = header.get(json, "shape");
    const Json* offsets = header.get(json, "data_offsets");
    std::vector<i64> ends;
    if (entry.dtype == nullptr || shape == nullptr || offsets == nullptr ||
        !header.wholes(*shape, entry.shape) || !header.wholes(*offsets, ends)) {
      return false;
    }
    if (ends.size() != 2 || ends[0] > ends[1]) {
      return header.expected(*offsets, "a start, and an end that is not before it");
    }
    entry.begin = ends[0];
    entry.end = ends[1];
    return true;
  }
};

}  // namespace tabi::inline v3::detail
