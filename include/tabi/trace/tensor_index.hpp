// The tensors that a safetensors header lists, and reading their data.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "tabi/trace/document.hpp"
#include "tabi/trace/snapshot.hpp"

namespace tabi::inline v3::detail {

TABI_COLD TabiError* refuse_length(u64 wanted, u64 found, const char* least = "") {
  return fail(ErrorCode::malformed,
              Text() << (found < wanted ? "the file is truncated" : "the file is too long")
                     << ": expected " << least << wanted << " bytes, found " << found);
}

TABI_COLD TabiError* refuse_checksum(const Text& what, const Text& wanted, u32 found) {
  return fail(ErrorCode::malformed, Text() << what.view() << " is corrupt: its CRC-32 must be "
                                           << wanted.view() << ", found " << found);
}

// It allocates no more for tensors than the file has bytes.
class TensorIndex {
 public:
  void set_version(u32 version) { version_ = version; }

  // The data lies from `start` to `size` in the file.
  TabiError* list(Document& header, u64 start, u64 size) {
    if (!list_entries(header)) return header.error();
    i64 end = 0;
    for (const Entry* entry : by_offset_) {
      if (entry->begin != end) {
        header.refuse(*entry->name, Text() << "the data of " << *entry->name << " must start at "
                                           << end << ", found " << entry->begin);
        return header.error();
      }
      end = entry->end;
    }
    const u64 wanted = start + static_cast<u64>(end);
    return wanted == size ? nullptr : refuse_length(wanted, size);
  }

  // Makes `out` the tensor that `name` in `call` refers to. It has no defect, and no data until
  // `fill`. `crc` is -1 if there is none.
  bool claim(Document& call, const Json& name, const DLTensor& like, i64 crc, TabiValue& out) {
    const auto entry = std::partition_point(
        entries_.begin(), entries_.end(), [&](const Entry& e) { return e.name->text < name.text; });
    if (!name.is(Json::Type::string) || entry == entries_.end() || entry->name->text != name.text) {
      return call.expected(name, "the name of a tensor in the file");
    }
    if (entry->tensor.raw().kind != TABI_NULL) {
      return call.refuse(name, Text() << "repeated tensor " << name);
    }
    const StoredType type(like, version_);
    const Numbers shape = type.shape();
    if (!entry->dtype->is_string(type.name()) || entry->end - entry->begin != type.bytes() ||
        !std::equal(entry->shape.begin(), entry->shape.end(), shape.data,
                    shape.data + shape.count)) {
      const auto shown = static_cast<int>((std::min)(entry->shape.size(), size_t{max_rank}));
      return call.refuse(name, Text() << name << " must be stored as \"" << type.name() << "\" "
                                      << shape << " in " << type.bytes() << " bytes, found "
                                      << *entry->dtype << ' ' << Numbers{entry->shape.data(), shown}
                                      << " in " << (entry->end - entry->begin));
    }
    if (const Ref<TabiError> error{new_host_tensor(out, like)}) {
      return call.refuse(name, Text() << error->message, ErrorCode::no_memory);
    }
    entry->tensor = Cell::share(out);
    entry->crc = crc;
    return true;
  }

  // `read(to, size)` gives the file's next bytes.
  template <class Read>
  TabiError* fill(const Read& read) const {
    for (const Entry& entry : entries_) {
      if (entry.tensor.raw().kind != TABI_NULL) continue;
      return fail(ErrorCode::malformed,
                  Text() << "tensor " << *entry.name << " is no part of the call");
    }
    for (const Entry* entry : by_offset_) {
      const DLTensor& t = *entry->tensor.raw().as.tensor;
      if (TabiError* error = read(t.data, bytes_of(t).size())) return error;
      if (entry->crc < 0) continue;
      if (const u32 found = checksum(bytes_of(t)); found != entry->crc) {
        return refuse_checksum(Text() << "tensor " << *entry->name, Text() << entry->crc, found);
      }
    }
    return nullptr;
  }

 private:
  struct Entry {
    const Json* name = nullptr;
    const Json* dtype = nullptr;
    std::vector<i64> shape;
    i64 begin = 0;
    i64 end = 0;
    i64 crc = -1;
    Cell tensor;
  };

  bool list_entries(Document& header) {
    const std::vector<Json>& items = header.root().items;
    for (size_t i = 0; i < items.size(); i += 2) {
      if (items[i].text != "__metadata__" && !add(header, items[i], items[i + 1])) return false;
    }
    std::sort(entries_.begin(), entries_.end(),
              [](const Entry& a, const Entry& b) { return a.name->text < b.name->text; });
    for (const Entry& entry : entries_) {
      if (!by_offset_.empty() && by_offset_.back()->name->text == entry.name->text) {
        return header.refuse(*entry.name, Text() << "repeated tensor " << *entry.name);
      }
      by_offset_.push_back(&entry);
    }
    std::sort(by_offset_.begin(), by_offset_.end(), [](const Entry* a, const Entry* b) {
      return a->begin != b->begin ? a->begin < b->begin : a->end < b->end;
    });
    return true;
  }

  bool add(Document& header, const Json& name, const Json& json) {
    Entry& entry = entries_.emplace_back();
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

  u32 version_ = 1;
  std::vector<Entry> entries_;  // by name
  std::vector<const Entry*> by_offset_;
};

}  // namespace tabi::inline v3::detail
