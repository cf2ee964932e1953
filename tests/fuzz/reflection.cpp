// The parsers of JSON, declarations and pasted strings, and every printer.

#include <tabi/impl/bind/match.hpp>
#include <tabi/tabi.hpp>

#include "oracle.hpp"

namespace {

void walk(const std::vector<tabi::SignatureNode>& nodes) {
  for (const tabi::SignatureNode& node : nodes) {
    test::require_text(to_string(node) + node.default_json(), true);
    for (int axis = 0; axis < node.dim_count(); ++axis) {
      // It fails only at its limit.
      const tabi::detail::Ref<TabiError> error(tabi::detail::guarded([&] {
        test::require_text(to_string(node.dim(axis)) + to_string(node.stride(axis)) +
                               to_string(node.dim_from_args(axis)),
                           true);
        return static_cast<TabiError*>(nullptr);
      }));
      test::require(!error || error->code == TABI_ERROR_LIMIT, to_string(node));
    }
    walk(node.items());
  }
}

}  // namespace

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
  walk(parsed->args());
  walk(parsed->results());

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
