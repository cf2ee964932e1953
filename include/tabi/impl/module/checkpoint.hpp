// The tensors of a safetensors file, or of the shards that an index lists.
#pragma once

#include <cstring>
#include <string>
#include <string_view>

#include "tabi/core/value.hpp"
#include "tabi/impl/module/file.hpp"
#include "tabi/impl/module/safetensors_header.hpp"

namespace tabi::inline v3::detail {

// The first is the format's own. A header of that size has about 10 million JSON values.
enum : u32 { max_checkpoint_header = 100'000'000, max_checkpoint_values = 1U << 24U };

// The tensors of a safetensors file that is in memory.
class Checkpoint {
 public:
  using Entry = StoredTensors::Entry;

  // Adds those that `wanted` names, or all if that is null.
  TABI_SMALL static TabiError* read(const FileBytes& file, const JsonKeys* wanted, Dict& out) {
    const std::string_view bytes = file.bytes;
    u64 length = 0;
    if (TabiError* error =
            read_header_length(bytes.data(), bytes.size(), max_checkpoint_header, length))
      return error;
    Checkpoint self(file, static_cast<size_t>(length));
    StoredTensors stored;
    if (!self.header_.parse(max_checkpoint_values)) return self.header_.error();
    if (TabiError* error = stored.list(self.header_, 8 + length, bytes.size())) return error;
    for (size_t i = 0; i < (wanted != nullptr ? wanted->size() : stored.by_name.size()); ++i) {
      const Entry* entry = wanted != nullptr ? stored.find((*wanted)[i]->text) : &stored.by_name[i];
      if (entry == nullptr) {
        return fail(ErrorCode::malformed, Text() << "expected the tensor "
                                                 << Quoted{(*wanted)[i]->text}
                                                 << ", which the index puts here, found only "
                                                 << Count{stored.by_name.size(), "other"});
      }
      TabiValue made;
      if (TabiError* error = self.tensor(*entry, made)) return error;
      out.set(entry->name->text, Access::make<Value>(Cell(made)));
    }
    return nullptr;
  }

 private:
  Checkpoint(const FileBytes& file, size_t length)
      : file_(file),
        data_(file.bytes.data() + 8 + length),
        header_("header", file.bytes.substr(8, length)) {}

  TABI_SMALL TabiError* tensor(const Entry& entry, TabiValue& out) {
    const auto refuse = [&](const Text& cause, ErrorCode code = ErrorCode::malformed) {
      header_.refuse(*entry.name,
                     Text() << "tensor " << Quoted{entry.name->text} << ": " << cause.view(), code);
      return header_.error();
    };
    DType dtype;
    for (const StoredName& known : stored_names) {
      if (entry.dtype->is_string(known.name)) dtype = known.dtype;
    }
    Text cause;
    if (dtype.bits == 0) {
      cause << "dtype must be one of ";
      for (const StoredName& known : stored_names) cause << known.name << ", ";
      return refuse(cause << "found " << *entry.dtype, ErrorCode::unsupported);
    }
    DLTensor t = blank_tensor(cpu(), dtype, entry.shape);
    if (const Defect defect = shape_defect(t); defect != Defect::none)
      return describe(cause, defect, t), refuse(cause);
    if (const i64 bits = element_count(t) * dtype.bits; bits % 8 != 0)
      return refuse(cause << TensorType{t} << " must fill whole bytes, found " << bits << " bits");
    const i64 bytes = entry.end - entry.begin;
    if (bytes != byte_count(t, 0)) {
      return refuse(cause << "the data of " << TensorType{t} << " must take " << byte_count(t, 0)
                          << " bytes, found " << bytes);
    }

    t.data = const_cast<char*>(data_ + entry.begin);
    if (reinterpret_cast<std::uintptr_t>(t.data) % alignment_of(dtype) == 0)
      return new_tensor(out, t, TABI_READ_ONLY, Ref(file_.owner).leak(), release_object);
    // Older writers did not pad the header.
    if (TabiError* error = new_host_tensor(out, t)) return error;
    std::memcpy(out.as.tensor->data, t.data, static_cast<size_t>(bytes));
    out.flags |= TABI_READ_ONLY;
    return nullptr;
  }

  const FileBytes& file_;
  const char* data_;
  Document header_;
};

// On any system. It goes by the name alone, since a cache links each file to one elsewhere.
inline bool stays_in_folder(std::string_view name) {
  if (name.find(':') == 1 || name.find('\0') != std::string_view::npos) return false;
  for (size_t start = 0; start <= name.size();) {
    const std::string_view part = name.substr(start, name.find_first_of("/\\", start) - start);
    // Windows drops dots and spaces from the end of a name.
    if (part != "." && part.find_first_not_of(". ") == std::string_view::npos) return false;
    start += part.size() + 1;
  }
  return true;
}

// `open(name)` gives a shard as a Result<FileBytes>.
template <class Open>
TABI_SMALL TabiError* read_shards(std::string_view text, const Open& open, Dict& out) {
  if (text.size() > max_checkpoint_header)
    return refuse_long("the index", max_checkpoint_header, Text() << text.size());
  Document index("index", text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0));
  const Json* map =
      index.parse(max_checkpoint_values) ? index.get(index.root(), "weight_map") : nullptr;
  JsonKeys names;
  if (map == nullptr || !index.is(*map, Json::Type::object, "an object") ||
      !tensor_names(index, *map, names))
    return index.error();
  for (const Json* name : names) {
    if (!name[1].is(Json::Type::string) || !stays_in_folder(name[1].text))
      return index.expected(name[1], "the name of a file in the index's folder"), index.error();
    // A Dict is quick to fill in the order of its keys.
    out.set(name->text, {});
  }
  sort_keys(names, true);
  for (size_t next = 0; next < names.size();) {
    const std::string& shard = names[next][1].text;
    JsonKeys wanted;
    while (next < names.size() && names[next][1].text == shard) wanted.push_back(names[next++]);
    const Result<FileBytes> file = open(shard);
    if (TabiError* error = file ? Checkpoint::read(*file, &wanted, out) : failure_of(file).error)
      return fail_in("shard " + shard, error);
  }
  return nullptr;
}

}  // namespace tabi::inline v3::detail
