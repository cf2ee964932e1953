// The parsers of JSON, declarations and pasted strings, and every printer.

#include <tabi/bind/match.hpp>
#include <tabi/tabi.hpp>

#include "oracle.hpp"

bool test::fuzz(std::span<const tabi::u8> bytes) {
  using namespace tabi;
  const Result<Signature> parsed =
      parse_signature({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  if (!parsed) return require_text(parsed.error().what(), true), false;

  const std::string json = to_json(*parsed);
  const Result<Signature> again = parse_signature(json);
  require(again && to_json(*again) == json && to_string(*again) == to_string(*parsed), json);
  require_text(json, true);
  require_text(to_string(*parsed), true);
  require_text(to_cpp(*parsed), true);

  if (const Result<std::string> weak = to_json(*parsed, Dialect::iree)) {
    const Result<Signature> read = parse_signature(*weak);
    require(read && to_json(*read, Dialect::iree).value() == *weak, *weak);
  } else {
    require_text(weak.error().what(), true);
  }

  // Every signature suits itself exactly.
  detail::Matcher matcher(detail::table_of(*parsed), false);
  detail::Mapping args;
  detail::Mapping results;
  require(matcher.match(detail::table_of(*again), args, results) && args.is_direct() &&
              results.is_direct() && matcher.callee_implies_declared() &&
              matcher.declared_implies_callee(),
          json);
  return true;
}
