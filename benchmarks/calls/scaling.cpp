// Time and memory for a large input, and for one ten times its size.

#include <malloc.h>

#include <cstdio>
#include <string>
#include <tabi/tabi.hpp>
#include <vector>

#include "harness.hpp"

namespace bench {
namespace {

struct Cost {
  double milliseconds;
  double kilobytes;  // in use once the work is done
};

double kilobytes_in_use() {
  return static_cast<double>(mallinfo2().uordblks + mallinfo2().hblkhd) / 1024;
}

double kilobytes_in_call = 0;

Callee function_with(const std::string& json) {
  const TabiCall call = [](void*, const TabiContext*, const TabiValue*, std::size_t, TabiValue*,
                           std::size_t) -> TabiError* {
    kilobytes_in_call = kilobytes_in_use();
    return nullptr;
  };
  return Callee::adopt({sizeof(TabiFunction), "wide", json.c_str(), call, nullptr, 0, 0, nullptr})
      .value();
}

// Named arrays, each with a dim name of its own.
Callee wide_function(int args) {
  std::string json = R"({"r":[],"a":[)";
  for (int i = 0; i < args; ++i) {
    const std::string number = std::to_string(i);
    json.append(i == 0 ? "" : ",").append(R"(["named","a)").append(number);
    json.append(R"(",["ndarray","f32",1,"n)").append(number).append(R"("]])");
  }
  return function_with(json + "]}");
}

Cost to_bind(int args) {
  const Callee callee = wide_function(args);
  const double seconds =
      best_seconds(20, [&] { static_cast<void>(bind_function(callee).value()); });
  const double before = kilobytes_in_use();
  const DynFunction kept = bind_function(callee).value();
  return {1e3 * seconds, kilobytes_in_use() - before};
}

// By keyword, with a list to build each array from.
Cost to_call(int args) {
  const DynFunction f = bind_function(wide_function(args)).value();
  std::vector<std::string> names(static_cast<std::size_t>(args), "a");
  std::vector<NamedValue> keywords;
  keywords.reserve(names.size());
  for (std::string& name : names) {
    keywords.emplace_back(name += std::to_string(keywords.size()), List{1, 2});
  }
  const double before = kilobytes_in_use();
  const double seconds = best_seconds(20, [&] { static_cast<void>(f.call({}, keywords).value()); });
  return {1e3 * seconds, kilobytes_in_call - before};
}

// Each argument takes its second alternative.
Cost to_choose(int args) {
  std::string json = R"({"r":[],"a":[)";
  for (int i = 0; i < args; ++i) json.append(i == 0 ? "" : ",").append(R"(["either","str","i64"])");
  const DynFunction f = bind_function(function_with(json + "]}")).value();
  const std::vector<Value> values(static_cast<std::size_t>(args), 1);
  const double before = kilobytes_in_use();
  const double seconds = best_seconds(20, [&] { static_cast<void>(f.call(values).value()); });
  return {1e3 * seconds, kilobytes_in_call - before};
}

void report(const char* what, Cost (*cost)(int)) {
  const Cost few = cost(1000);
  const Cost many = cost(10000);
  std::printf("%s: %.2f ms and %.0f KB for 1,000 arguments, %.2f ms and %.0f KB for 10,000\n", what,
              few.milliseconds, few.kilobytes, many.milliseconds, many.kilobytes);
}

}  // namespace

void report_scaling() {
  report("parse and bind", to_bind);
  report("call and convert", to_call);
  report("call with Eithers", to_choose);
}

}  // namespace bench
