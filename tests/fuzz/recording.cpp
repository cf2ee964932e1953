// Whatever the reader takes for a recording must be written and read again with nothing lost.
// Whatever it takes for a checkpoint must give tensors that can be read.

#include <string>
#include <tabi/impl/module/checkpoint.hpp>
#include <tabi/trace.hpp>
#include <vector>

#include "oracle.hpp"

namespace test {
namespace {

using namespace tabi;
using namespace tabi::detail;

Result<Recording> from_bytes(std::string_view rest) {
  return RecordingReader::load(rest.size(), [&rest](void* to, std::size_t size) -> TabiError* {
    require(size <= rest.size(), "the reader stays inside the file");
    rest.remove_prefix(rest.copy(static_cast<char*>(to), size));
    return nullptr;
  });
}

Result<std::string> to_bytes(const Recording& call) {
  const Roots roots(call.signature);
  const std::string signature = call.signature ? to_json(*call.signature) : "";
  std::string bytes;
  TabiError* error = RecordingWriter().save(
      {call.function,
       signature,
       roots,
       cell_of(call.args),
       cell_of(call.args_after),
       cell_of(call.results),
       call.error ? &*call.error : nullptr,
       call.duration.count(),
       {}},
      [&bytes](std::string_view part) -> TabiError* { return bytes += part, nullptr; });
  if (error != nullptr) return Error(error);
  return bytes;
}

void require_same(const Location& root, const List& a, const List& b) {
  const Ref<TabiError> difference(Comparer(0, 0, "").value(root, cell_of(a), cell_of(b)));
  require(!difference, difference ? difference->message : "");
}

std::string_view next_part(std::string_view& input) {
  const std::string_view part = input.substr(0, input.find('\0'));
  input.remove_prefix((std::min)(part.size() + 1, input.size()));
  return part;
}

std::string with_length(std::string_view header) {
  const u64 size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size).append(header);
}

bool refused(const Error& error) {
  require(error.code() != ErrorCode::no_memory && error.code() != ErrorCode::failed, error.what());
  require_text(error.what(), true);
  return false;
}

// With an index, `bytes` is each of its shards.
bool try_checkpoint(std::string_view bytes, std::string_view index = {}) {
  // Of just that size, so that ASan sees a read past the end.
  const std::vector<char> exact(bytes.begin(), bytes.end());
  const FileBytes file{{exact.data(), exact.size()}, Ref<>(new Box<int>)};
  const auto open = [&file](const std::string& name) -> Result<FileBytes> {
    require(!name.starts_with('/') && ('/' + name + '/').find("/../") == std::string::npos,
            "a shard lies in the index's folder");
    return file;
  };
  Dict all;
  if (TabiError* error =
          index.empty() ? Checkpoint::read(file, nullptr, all) : read_shards(index, open, all))
    return refused(Error(error));
  for (const auto& [name, value] : all) {
    const Tensor t = value.as<Tensor>().value();
    require(t.is_read_only() && t.has_owner() && misalignment(t.dl(), alignment_of(t.dtype())) == 0,
            "a tensor is read-only, owned and aligned");
    require(bytes.find(bytes_of(t.dl())) != std::string_view::npos, "its bytes are the file's");
  }
  return true;
}

// The input's parts, which zeros separate, are an index, a header and the data.
bool try_shards(std::string_view input) {
  const std::string_view index = next_part(input);
  const std::string file = with_length(next_part(input));
  return try_checkpoint(file + std::string(input), index);
}

bool try_file(std::string_view bytes) {
  const bool is_checkpoint = try_checkpoint(bytes);
  const Result<Recording> first = from_bytes(bytes);
  if (!first) return refused(first.error());
  require(is_checkpoint, "a recording is a checkpoint too");
  const Result<std::string> written = to_bytes(*first);
  // Paths can be longer than the names that the file had.
  if (!written && written.error().code() == ErrorCode::limit) return true;
  const Result<Recording> second = from_bytes(written.value());
  require(static_cast<bool>(second), second ? "" : second.error().what());

  const Roots roots(first->signature);
  require_same(roots.args(), first->args, second->args);
  require_same(roots.args(), first->args_after, second->args_after);
  require_same(roots.results(), first->results, second->results);
  require(first->function == second->function && first->signature == second->signature &&
              first->duration == second->duration &&
              first->error.has_value() == second->error.has_value(),
          "the call is the same");
  require(to_bytes(*second).value() == *written, "writing again gives the same bytes");
  return true;
}

// A file around the input's parts, which zeros separate: the call, the signature, the rest of the
// header, and the data. Mutations of these spoil no length, escape or checksum.
std::string file_around(std::string_view input) {
  Text header;
  header << R"({"__metadata__":{"tabi.version":"1","tabi.call":)" << JsonBytes{next_part(input)};
  if (const std::string_view signature = next_part(input); !signature.empty()) {
    header << R"(,"tabi.signature":)" << JsonBytes{signature};
  }
  header << '}' << next_part(input) << '}';
  return with_length(header.view()).append(input);
}

}  // namespace

bool fuzz(std::span<const u8> bytes) {
  const std::string_view input(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return try_file(input) || try_file(file_around(input)) || try_shards(input);
}

}  // namespace test
