// The format of docs/reference/rules/recordings.md, which the writer and the reader share.
#pragma once

#include <bit>
#include <cstring>
#include <span>
#include <string_view>

#include "tabi/core/dlpack.hpp"
#include "tabi/impl/module/safetensors_header.hpp"

namespace tabi::inline v3::detail {

static_assert(std::endian::native == std::endian::little,
              "tabi: recordings need a little-endian machine, because safetensors files are that");

enum : u32 { newest_recording_version = 2, max_header_bytes = 8U << 20U };

TABI_COLD TabiError* refuse_long_header() {
  return refuse_long("the header", max_header_bytes, Text() << "more");
}

// How a tensor stands in a safetensors header. The other types go as a row of bytes.
class StoredType {
 public:
  explicit StoredType(const DLTensor& t, u32 version = newest_recording_version)
      : tensor_(t), bytes_(byte_count(t, 0)) {
    // safetensors has no tensor that ends within a byte.
    if (element_count(t) * t.dtype.bits % 8 != 0) return;
    for (const StoredName& known : std::span(stored_names).first(version == 1 ? 16 : 22)) {
      if (known.dtype == t.dtype) name_ = known.name;
    }
  }

  const char* name() const { return name_ != nullptr ? name_ : "U8"; }
  Numbers shape() const {
    return name_ != nullptr ? Numbers{tensor_.shape, tensor_.ndim} : Numbers{&bytes_, 1};
  }
  int element_bytes() const { return name_ != nullptr ? (tensor_.dtype.bits + 7) / 8 : 1; }
  i64 bytes() const { return bytes_; }

 private:
  const DLTensor& tensor_;
  i64 bytes_;
  const char* name_ = nullptr;
};

// Row `n` is the remainder of a byte with `n` more behind it.
struct CrcTables {
  constexpr CrcTables() {
    for (u32 byte = 0; byte < 256; ++byte) {
      u32 rest = byte;
      for (auto& row : rows) {
        for (int bit = 0; bit < 8; ++bit) rest = (rest >> 1U) ^ ((rest & 1U) * 0xedb88320U);
        row[byte] = rest;
      }
    }
  }

  u32 rows[8][256]{};
};

TABI_HIDDEN inline constexpr CrcTables crc_tables;

// zlib's CRC-32, continued from `crc`.
inline u32 checksum(std::string_view bytes, u32 crc = 0) {
  crc = ~crc;
  const char* at = bytes.data();
  for (size_t words = bytes.size() / 8; words > 0; --words, at += 8) {
    u64 word = 0;
    std::memcpy(&word, at, 8);
    word ^= crc;
    const auto part = [word](u32 i) { return crc_tables.rows[7 - i][(word >> (8 * i)) & 0xffU]; };
    crc = part(0) ^ part(1) ^ part(2) ^ part(3) ^ part(4) ^ part(5) ^ part(6) ^ part(7);
  }
  for (const char c : bytes.substr(bytes.size() / 8 * 8)) {
    crc = (crc >> 8U) ^ crc_tables.rows[0][(crc ^ static_cast<u8>(c)) & 0xffU];
  }
  return ~crc;
}

}  // namespace tabi::inline v3::detail
