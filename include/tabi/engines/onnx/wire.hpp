// The fields of a protocol buffer in a file. It seeks past what is not asked for, so a model's
// weights are never read.
#pragma once

#include <istream>
#include <string>

#include "tabi/core/limits.hpp"
#include "tabi/core/result.hpp"

namespace tabi::inline v3::detail {

class WireReader {
 public:
  struct Field {
    u64 number = 0;
    u64 value = 0;  // an integer; or for bytes, the offset of their end
    bool has_bytes = false;
    u64 start = 0;  // the offset of its key
  };

  WireReader(std::istream& in, u64 size) : in_(in), size_(size) {}

  Field whole_file() const { return {0, size_, true}; }
  // After it, no more fields are visited.
  TabiError* take_error() { return error_.leak(); }

  // Calls `visit(field)` on each of a message's, which it reads from where the last field left off.
  template <class Visit>
  void each(const Field& message, const Visit& visit) {
    if (!expect_bytes(message)) return;
    while (!error_ && at_ < message.value) {
      const Field field = next(message.value);
      if (!error_) visit(field);
      if (!error_ && field.has_bytes) skip(field.value - at_);
    }
  }

  std::string text(const Field& field) {
    if (!expect_bytes(field)) return {};
    if (field.value - at_ > max_reflection_bytes)
      return refuse("a name is too long"), std::string();
    std::string read(field.value - at_, '\0');
    if (!in_.read(read.data(), std::ssize(read))) refuse("the file cannot be read");
    at_ = field.value;
    return read;
  }

  TABI_COLD void refuse(std::string_view cause) {
    if (!error_) error_ = Ref(fail(ErrorCode::parse, Text() << "at byte " << at_ << ", " << cause));
  }

 private:
  enum : u8 { varint = 0, fixed64 = 1, bytes = 2, fixed32 = 5 };

  bool expect_bytes(const Field& field) {
    if (!field.has_bytes) refuse("a field has the wrong type, so this is no ONNX model");
    return field.has_bytes;
  }

  Field next(u64 end) {
    const u64 start = at_;
    const u64 key = integer();
    const u64 type = key & 7U;
    Field field{key >> 3U, 0, type == bytes, start};
    if (field.number == 0 || (type > bytes && type != fixed32)) {
      return refuse("there is no field, so this is no ONNX model"), field;
    }
    if (type == varint) field.value = integer();
    const u64 length = type == varint ? 0 : (type == bytes ? integer() : (type == fixed64 ? 8 : 4));
    if (length > size_ - at_) {
      refuse(shortfall(length));
    } else if (at_ + length > end) {
      refuse("a field runs past the one that holds it, so this is no ONNX model");
    } else if (field.has_bytes) {
      field.value = at_ + length;
    } else {
      skip(length);
    }
    return field;
  }

  std::string shortfall(u64 length) const {
    return "a field needs " + std::to_string(length) + " bytes and the file has " +
           std::to_string(size_ - at_) + " more, so it is truncated, or no ONNX model";
  }

  u64 integer() {
    u64 value = 0;
    for (u32 shift = 0; shift < 64; shift += 7) {
      const int byte = at_ < size_ ? in_.get() : -1;
      if (byte < 0)
        return refuse("the file ends in a number, so it is truncated, or no ONNX model"), 0;
      ++at_;
      value |= (static_cast<u64>(byte) & 127U) << shift;
      if (byte < 128) return value;
    }
    return refuse("a number has no end, so this is no ONNX model"), 0;
  }

  // A seek would empty the stream's buffer.
  void skip(u64 count) {
    const auto offset = static_cast<std::streamoff>(count);
    if (count != 0) count < 4096 ? in_.ignore(offset) : in_.seekg(offset, std::ios::cur);
    at_ += count;
  }

  std::istream& in_;
  u64 size_;
  u64 at_ = 0;
  Ref<TabiError> error_;
};

}  // namespace tabi::inline v3::detail
