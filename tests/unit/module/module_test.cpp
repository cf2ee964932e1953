#include <filesystem>
#include <fstream>
#include <random>
#include <tabi/format.hpp>

#include "support/support.hpp"

namespace test::module_test {
namespace {

namespace fs = std::filesystem;
using Vector = Ndarray<f32, N>;
using Counter = Handle<void, "test.Counter">;

std::string plugin(const std::string& name) {
  return TABI_TEST_PLUGIN_PREFIX + name + TABI_TEST_PLUGIN_SUFFIX;
}

class Scratch {
 public:
  Scratch()
      : path_(fs::temp_directory_path() / ("tabi-test-" + std::to_string(std::random_device()()))) {
    fs::create_directory(path_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code in_use;  // Windows keeps a library that is loaded
    fs::remove_all(path_, in_use);
  }

  std::string operator/(const char* name) const { return path_.string() + '/' + name; }

 private:
  fs::path path_;
};

// The message without the path that starts it.
std::string load_failure(const std::string& path, ErrorCode code) {
  const Error error = Module::load(path).error();
  CHECK(error.code() == code);
  CHECK(error.message().starts_with(path + ": "));
  return error.message().substr(path.size() + 2);
}

i32 version_in(const std::string& path) {
  return Module::load(path).value().get<i32()>("version").value()().value();
}

void use_cpp_plugin(const std::string& path) {
  Result<Owned<Results<Vector, Str>>> kept = Error("unset");
  {
    const Module module = Module::load(path).value();
    const auto describe =
        module
            .get<Results<Vector, Str>(SDict<Field<"scale", f32>, Field<"x", Vector>>, ListOf<Str>)>(
                "describe")
            .value();
    kept =
        describe(std::tuple("x"_a = std::vector<f32>{1, 2}, "scale"_a = 3), std::vector{"a", "b"});
    CHECK(cause(describe(std::tuple("x"_a = Sample({}).dl, "scale"_a = 3), std::tuple())) ==
          "describe: args[0].x: rank must be 1, found 0");

    const Counter counter = module.get<Counter(i64)>("new_counter").value()(5).value();
    CHECK(module.get<i64(Counter)>("next").value()(counter).value() == 6);
    CHECK(outcome(module.get<void()>("fails").value()()).ends_with("on purpose"));
  }
  CHECK(values_of(get<0>(*kept)) == std::vector<f32>{3, 6});
  CHECK(get<1>(*kept) == "ab");
}

}  // namespace

TEST_CASE("a C++ plugin's results outlive its Module") { use_cpp_plugin(plugin("cpp_plugin")); }

TEST_CASE("a plugin from another compiler") {
  if (!fs::exists(plugin("other_compiler"))) SKIP("set TABI_OTHER_COMPILER");
  use_cpp_plugin(plugin("other_compiler"));
}

TEST_CASE("a module lists its functions, from all its source files") {
  std::string names;
  for (const Callee& function : Module::load(plugin("cpp_plugin")).value().functions()) {
    names += std::string(function.name()) + ' ';
    CHECK(parse_signature(function.reflection()));
  }
  CHECK(names == "describe fails new_counter next version ");
}

TEST_CASE("a plugin written in C") {
  const Module module = Module::load(plugin("c_plugin")).value();
  const auto scale = module.get<Vector(Named<"by", f32>, Named<"x", Vector>)>("scale").value();
  CHECK(values_of(scale(2, std::vector<f32>{1, 2}).value()) == std::vector<f32>{2, 4});
  CHECK(cause(scale(2, Sample({2}, dtype_of<i32>).dl)) ==
        "scale: args.x: element type must be f32, found i32");
  CHECK(outcome(scale(0, std::vector<f32>{1})) == "scale: by must not be 0");
  CHECK(fmt::format("{}", module.get("scale").value().call({List{1, 2}}, {{"by", 3}}).value()) ==
        "[3.0, 6.0]");
  CHECK(module.get("add").value().call({2, 3}).value().as<i32>().value() == 5);
  CHECK(module.get("ad").error().code() == ErrorCode::not_found);
  CHECK(module.get<i32(i32, i32)>("add").value()(2, 3).value() == 5);
  CHECK(module.get<i8(i32, i32)>("add").value()(100, 100).error().code() == ErrorCode::range);
}

TEST_CASE("two plugins that export the same names do not see each other") {
  CHECK(version_in(plugin("cpp_plugin")) == 1);
  CHECK(version_in(plugin("second_plugin")) == 2);
  CHECK(Module::load(plugin("second_plugin")).value().functions().size() == 1);
}

TEST_CASE("each way to fail to load has its own error") {
  const Scratch scratch;
  CHECK(load_failure(scratch / "missing.so", ErrorCode::not_found) ==
        "cannot open the file: No such file or directory");
  CHECK(load_failure(scratch / ".", ErrorCode::not_plugin) ==
        "expected a regular file, found a folder");
  std::ofstream(scratch / "text.so") << "not a library";
  CHECK(load_failure(scratch / "text.so", ErrorCode::not_plugin)
            .starts_with("cannot be loaded as a shared library: "));
  CHECK(load_failure(plugin("no_plugin"), ErrorCode::not_plugin)
            .starts_with("is no tabi plugin: it"));
  CHECK(load_failure(plugin("newer_major"), ErrorCode::version)
            .starts_with("needs ABI version 2.0, but this program has 1.2"));
  CHECK(load_failure(plugin("newer_minor"), ErrorCode::version)
            .starts_with("needs ABI version 1.9, but"));
  CHECK(load_failure(plugin("repeats"), ErrorCode::malformed) ==
        "exports two functions named \"add\"");
#ifdef __GLIBC__
  fs::copy_file(plugin("c_plugin"), scratch / "short.so");
  fs::resize_file(scratch / "short.so", 2000);
  CHECK(load_failure(scratch / "short.so", ErrorCode::not_plugin)
            .starts_with("the library is truncated"));
#endif

  const auto unknown = Module::load(plugin("c_plugin")).value().get<void()>("ad");
  CHECK(outcome(unknown) ==
        plugin("c_plugin") + ": no function is named \"ad\"; it has add, scale");
  CHECK(unknown.error().code() == ErrorCode::not_found);
}

TEST_CASE("a replaced file is an error, and a new path gives the new code") {
  const Scratch scratch;
  fs::copy_file(plugin("cpp_plugin"), scratch / "v1.so");
  fs::copy_file(plugin("second_plugin"), scratch / "v2");
  CHECK(version_in(scratch / "v1.so") == 1);
  CHECK(version_in(scratch / "v2") == 2);
#ifndef _WIN32
  fs::create_symlink(scratch / "v1.so", scratch / "current.so");
  CHECK(version_in(scratch / "current.so") == 1);
  fs::remove(scratch / "current.so");
  fs::create_symlink(scratch / "v2", scratch / "current.so");
  CHECK(version_in(scratch / "current.so") == 2);
#endif

  fs::rename(scratch / "v1.so", scratch / "old.so");
  fs::copy_file(plugin("second_plugin"), scratch / "v1.so");
  CHECK(load_failure(scratch / "v1.so", ErrorCode::replaced)
            .starts_with("the file has changed since it was loaded"));
}

}  // namespace test::module_test
