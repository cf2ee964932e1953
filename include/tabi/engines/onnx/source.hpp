// The bytes of an ONNX model, in a file or in memory.
#pragma once

#include <fstream>
#include <istream>
#include <optional>
#include <string_view>

#include "tabi/core/path.hpp"
#include "tabi/impl/module/file.hpp"

namespace tabi::inline v3::detail {

struct OnnxSource {
  u64 size() const { return file ? static_cast<u64>(file->stamp.size) : bytes.size(); }

  std::optional<LocatedFile> file;
  std::string_view bytes;  // if there is no file
};

// It reads nothing from a file that cannot be opened.
class OnnxStream {
 public:
  explicit OnnxStream(const OnnxSource& source) : memory_(source.bytes) {
    if (!source.file) return;
    file_.open(native_path(source.file->path), std::ios::in | std::ios::binary);
    in_.rdbuf(&file_);
  }

  std::istream& in() { return in_; }

 private:
  struct Memory : std::streambuf {
    explicit Memory(std::string_view bytes) {
      char* first = const_cast<char*>(bytes.data());
      setg(first, first, first + bytes.size());
    }

   protected:
    // Its readers stay within the bytes, and never seek from their end.
    pos_type seekoff(off_type offset, std::ios::seekdir from,
                     std::ios::openmode /*mode*/) override {
      setg(eback(), (from == std::ios::cur ? gptr() : eback()) + offset, egptr());
      return gptr() - eback();
    }
  };

  Memory memory_;
  std::filebuf file_;
  std::istream in_{&memory_};
};

}  // namespace tabi::inline v3::detail
