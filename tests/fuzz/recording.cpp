// Whatever the reader takes for a recording must be written and read again with nothing lost.

#include <string>
#include <tabi/trace.hpp>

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

bool try_file(std::string_view bytes) {
  const Result<Recording> first = from_bytes(bytes);
  if (!first) {
    const std::string message = first.error().message();
    require(
        first.error().code() != ErrorCode::no_memory && first.error().code() != ErrorCode::failed,
        message);
    require_text(message, true);
    return false;
  }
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
  const auto next = [&input] {
    const std::string_view part = input.substr(0, input.find('\0'));
    input.remove_prefix((std::min)(part.size() + 1, input.size()));
    return part;
  };
  Text header;
  header << R"({"__metadata__":{"tabi.version":"1","tabi.call":)" << JsonBytes{next()};
  if (const std::string_view signature = next(); !signature.empty()) {
    header << R"(,"tabi.signature":)" << JsonBytes{signature};
  }
  const u64 size = (header << '}' << next() << '}').view().size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size)
      .append(header.view())
      .append(input);
}

}  // namespace

bool fuzz(std::span<const u8> bytes) {
  const std::string_view input(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return try_file(input) || try_file(file_around(input));
}

}  // namespace test
