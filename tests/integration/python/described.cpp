// A plugin whose functions support.py describes at run time. They write nothing to their Outs.

#include <deque>
#include <tabi/call/new_array.hpp>
#include <tabi/reflect/parse.hpp>
#include <vector>

namespace {

using namespace tabi;

std::deque<Signature> signatures;
std::deque<TabiFunction> functions;
std::vector<const TabiFunction*> pointers;
TabiModule module{sizeof(TabiModule), TABI_ABI_MAJOR, TABI_ABI_MINOR, nullptr, 0};

TabiError* call(void* state, const TabiContext* context, const TabiValue* args, size_t arg_count,
                TabiValue* results, size_t /*result_count*/) {
  const detail::Table& table = detail::table_of(*static_cast<const Signature*>(state));
  std::vector<i64> values(table.sizes.symbols);
  detail::Solution solution{values.data()};
  TabiError* error = detail::check_args(table, context, args, arg_count, &solution);
  return error != nullptr ? error
                          : detail::provide_outs(table, context, args, values.data(), results);
}

}  // namespace

// The strings must last. It passes over JSON that is no signature.
extern "C" TABI_PLUGIN_API void describe(const char* name, const char* json) {
  const Result<Signature> parsed = parse_signature(json);
  if (!parsed) return;
  Signature& kept = signatures.emplace_back(*parsed);
  functions.push_back(
      {sizeof(TabiFunction), name, json, call, &kept, kept.result_count(), 0, nullptr});
  pointers.push_back(&functions.back());
  module.functions = pointers.data();
  module.function_count = pointers.size();
}

extern "C" TABI_PLUGIN_API const TabiModule* tabi_module() { return &module; }
