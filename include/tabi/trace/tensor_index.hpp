// The tensors of a recording, and reading their data.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "tabi/impl/module/safetensors_header.hpp"
#include "tabi/trace/snapshot.hpp"

namespace tabi::inline v3::detail {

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
    if (TabiError* error = stored_.list(header, start, size)) return error;
    claims_.resize(stored_.by_name.size());
    return nullptr;
  }

  // Makes `out` the tensor that `name` in `call` refers to. It has no defect, and no data until
  // `fill`. `crc` is -1 if there is none.
  bool claim(Document& call, const Json& name, const DLTensor& like, i64 crc, TabiValue& out) {
    const Entry* entry = stored_.find(name.text);
    if (!name.is(Json::Type::string) || entry == nullptr) {
      return call.expected(name, "the name of a tensor in the file");
    }
    Claim& claimed = claims_[index_of(*entry)];
    if (claimed.tensor.raw().kind != TABI_NULL) {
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
    claimed = {Cell::share(out), crc};
    return true;
  }

  // `read(to, size)` gives the file's next bytes.
  template <class Read>
  TabiError* fill(const Read& read) const {
    for (const Entry& entry : stored_.by_name) {
      if (claims_[index_of(entry)].tensor.raw().kind != TABI_NULL) continue;
      return fail(ErrorCode::malformed,
                  Text() << "tensor " << *entry.name << " is no part of the call");
    }
    for (const Entry* entry : stored_.by_offset) {
      const auto& [tensor, crc] = claims_[index_of(*entry)];
      const DLTensor& t = *tensor.raw().as.tensor;
      if (TabiError* error = read(t.data, bytes_of(t).size())) return error;
      if (crc < 0) continue;
      if (const u32 found = checksum(bytes_of(t)); found != crc) {
        return refuse_checksum(Text() << "tensor " << *entry->name, Text() << crc, found);
      }
    }
    return nullptr;
  }

 private:
  using Entry = StoredTensors::Entry;
  struct Claim {
    Cell tensor;
    i64 crc = -1;
  };

  size_t index_of(const Entry& entry) const {
    return static_cast<size_t>(&entry - stored_.by_name.data());
  }

  u32 version_ = 1;
  StoredTensors stored_;
  std::vector<Claim> claims_;  // by name
};

}  // namespace tabi::inline v3::detail
