#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>

#include "support/faults.hpp"
#include "support/support.hpp"

namespace test::safetensors_test {
namespace {

namespace fs = std::filesystem;
using Floats = std::vector<f32>;

struct Folder {
  Folder() { fs::create_directories(root); }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { fs::remove_all(root); }

  std::string write(const std::string& name, const std::string& bytes) const {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name, std::ios::binary) << bytes;
    return (root / name).string();
  }
  // What follows the path in the error.
  std::string refusal(const std::string& name, const std::string& bytes, ErrorCode code) const {
    const std::string path = write(name, bytes);
    const Result<Dict> loaded = load_safetensors(path);
    INFO(outcome(loaded));
    CHECK(loaded.error().code() == code);
    REQUIRE(outcome(loaded).starts_with(path + ": "));
    return outcome(loaded).substr(path.size() + 2);
  }

  fs::path root = fs::temp_directory_path() / ("tabi-" + std::to_string(std::random_device()()));
};

// With ' for its quotes.
std::string json(std::string text) {
  for (char& c : text) c = c == '\'' ? '"' : c;
  return text;
}

std::string length_of(u64 size) { return {reinterpret_cast<const char*>(&size), sizeof size}; }

std::string bytes_of(const Floats& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(f32)};
}

// The data starts `skew` bytes past a multiple of 8.
std::string file_of(const std::string& header, const std::string& data, std::size_t skew = 0) {
  const std::string text = json(header) + std::string(8 - (header.size() % 8) + skew, ' ');
  return length_of(text.size()) + text + data;
}

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape,
                  int begin, int end) {
  return "'" + name + "':{'dtype':'" + dtype + "','shape':[" + shape + "],'data_offsets':[" +
         std::to_string(begin) + ',' + std::to_string(end) + "]}";
}

// Two tensors of one float each.
std::string pair_of(const std::string& a, const std::string& b, const Floats& values) {
  return file_of('{' + entry(a, "F32", "1", 0, 4) + ',' + entry(b, "F32", "1", 4, 8) + '}',
                 bytes_of(values));
}

Floats elements(const Value& value) {
  return values_of(value.as<Owned<Ndarray<f32, AnyRank>>>().value());
}

const char* const lfs_pointer = "version https://git-lfs.github.com/spec/v1\nsize 9000\n";

}  // namespace

TEST_CASE("a checkpoint's tensors are mapped and read-only, and outlive its Dict") {
  const Folder folder;
  const std::string header = "{'__metadata__':null," + entry("w", "F32", "2,2", 4, 20) + ',' +
                             entry("scale", "F32", "", 0, 4) + ',' +
                             entry("none", "BF16", "0,3", 20, 20) + '}';
  const std::string path = folder.write("a", file_of(header, bytes_of({9, 1, 2, 3, 4})));
  Tensor w;
  {
    const Dict all = load_safetensors(path).value();
    CHECK(all.size() == 3);
    CHECK(elements(all["scale"]) == Floats{9});
    const Tensor none = all["none"].as<Tensor>().value();
    CHECK((none.dtype() == dtype_of<bf16> && none.size() == 0 && none.extent(1) == 3));
    w = all["w"].as<Tensor>().value();
    const Tensor scale = all["scale"].as<Tensor>().value();
    CHECK(w.data() == static_cast<f32*>(scale.data()) + 1);
  }
  CHECK((w.is_read_only() && w.has_owner() && w.rank() == 2 && w.extent(0) == 2));
  CHECK(elements(w) == Floats{1, 2, 3, 4});
#ifdef __linux__
  const auto is_mapped = [name = folder.root.filename().string()] {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
      if (line.find(name) != std::string::npos) return true;
    }
    return false;
  };
  CHECK(is_mapped());
  w = {};
  CHECK(!is_mapped());
#endif
  CHECK(load_safetensors(folder.write("b", length_of(4) + "\t\n{}")).value().empty());
}

TEST_CASE("only a tensor that is not aligned is copied") {
  const Folder folder;
  const std::string header = '{' + entry("a", "U8", "1", 0, 1) + ',' +
                             entry("b", "F32", "2", 1, 9) + ',' + entry("c", "U8", "1", 9, 10) +
                             '}';
  for (std::size_t skew = 0; skew < 4; ++skew) {
    const std::string bytes = file_of(header, 'x' + bytes_of({1.5, -2}) + 'y', skew);
    const Dict all = load_safetensors(folder.write("a", bytes)).value();
    const auto start = [&all](const char* name) {
      const Tensor tensor = all[name].as<Tensor>().value();
      return reinterpret_cast<std::uintptr_t>(detail::address_of(tensor.dl()));
    };
    CHECK(elements(all["b"]) == Floats{1.5, -2});
    CHECK(all["b"].as<Tensor>()->is_read_only());
    CHECK(start("c") == start("a") + 9);
    CHECK((start("b") == start("a") + 1) == (skew == 3));
  }
}

TEST_CASE("a bad checkpoint is refused, with its path and the place") {
  const Folder folder;
  const auto refusal = [&](const std::string& bytes, ErrorCode code = ErrorCode::malformed) {
    return folder.refusal("bad.safetensors", bytes, code);
  };
  const std::string good = pair_of("a", "b", {1, 2});
  for (std::size_t size = 0; size < good.size(); ++size)
    CHECK(refusal(good.substr(0, size)).starts_with("the file is truncated: expected"));
  CHECK(refusal(good + 'x') == "the file is too long: expected 128 bytes, found 129");
  CHECK(refusal("a line of text") == "is no safetensors file: byte 8 must be '{', found 'f'");
  CHECK(refusal(lfs_pointer, ErrorCode::not_found).starts_with("is a Git LFS pointer"));

  const auto one = [](const std::string& dtype, const std::string& shape, int bytes) {
    return file_of('{' + entry("t", dtype, shape, 0, bytes) + '}',
                   std::string(static_cast<std::size_t>(bytes), 'x'));
  };
  const auto second_at = [](int begin) {
    return file_of(
        '{' + entry("a", "U8", "2", 0, 2) + ',' + entry("b", "U8", "2", begin, begin + 2) + '}',
        "xxxx");
  };
  CHECK(
      refusal(one("F32", "2,3", 20)) ==
      R"(header: line 1, column 2: tensor "t": the data of f32[2,3] must take 24 bytes, found 20)");
  const std::pair<std::string, const char*> cases[] = {
      {second_at(1), R"(an overlap: the data of "b" must start at 2, found 1)"},
      {second_at(3), R"(a gap: the data of "b" must start at 2, found 3)"},
      {pair_of("a", "a", {1, 2}), R"(column 55: repeated tensor "a")"},
      {one("F4", "3", 2), "f4e2m1fn[3] must fill whole bytes, found 12 bits"},
      {one("U8", "4294967296,4294967296", 0),
       "size must be below 2^63 bits, found shape [4294967296,4294967296]"},
      {one("U8", "-1", 0), "found -1"},
      {file_of("{'t':{'dtype':'U8','shape':[]}}", ""), R"(missing key "data_offsets")"}};
  for (const auto& [bytes, end] : cases) {
    INFO(end);
    CHECK(refusal(bytes).ends_with(end));
  }
  CHECK(refusal(one("Q4", "1", 1), ErrorCode::unsupported).ends_with(R"(F4, found "Q4")"));

  CHECK(outcome(load_safetensors(folder.root.string())) ==
        folder.root.string() + ": expected a regular file, found a folder");
  CHECK(outcome(load_safetensors("")) == "\"\": cannot open the file: No such file or directory");
}

TEST_CASE("a checkpoint's header may be longer than a recording's") {
  const Folder folder;
  CHECK(folder.refusal("a", length_of(100'000'001) + '{', ErrorCode::limit) ==
        "the header must be at most 100000000 bytes, found 100000001");
  CHECK(folder.refusal("a", length_of(100'000'000) + '{', ErrorCode::malformed) ==
        "the file is truncated: expected at least 100000008 bytes, found 9");
  CHECK(load_safetensors(folder.write("a", file_of("{}", "", std::size_t{9} << 20U))));
}

TEST_CASE("an index gives the tensors that it lists, each from its own shard") {
  const Folder folder;
  folder.write("one", pair_of("a", "c", {1, 3}));
  folder.write("more/two", pair_of("b", "c", {2, -3}));
  folder.write("three", pair_of("d", "unlisted", {4, 5}));
  const std::string index = json(
      "{'metadata':{'total_size':16},\r\n'weight_map':{'d':'./three','c':'one','b':'more/"
      "two','a':'one'}}\r\n");
  for (const std::string& text : {index, "\xef\xbb\xbf" + index}) {
    const Dict all = load_safetensors(folder.write("m.safetensors.index.json", text)).value();
    Floats values;
    for (const auto& [name, tensor] : all) values.push_back(elements(tensor)[0]);
    CHECK(values == Floats{1, 2, 3, 4});
  }

  const auto refusal = [&](const std::string& map, ErrorCode code = ErrorCode::malformed) {
    return folder.refusal("more/m.json", json("{'weight_map':" + map + '}'), code);
  };
  CHECK(refusal("{'b':'two','z':'two'}") ==
        R"(shard two: expected the tensor "z", which the index puts here, found only 2 others)");
  CHECK(refusal("{'b':'gone'}", ErrorCode::not_found) ==
        "shard gone: cannot open the file: No such file or directory");
  folder.write("more/pointer", lfs_pointer);
  CHECK(
      refusal("{'b':'pointer'}", ErrorCode::not_found).starts_with("shard pointer: is a Git LFS"));
  CHECK(refusal("{'b':'two','b':'two'}") == R"(index: line 1, column 26: repeated tensor "b")");
  CHECK(refusal("[]").ends_with("expected an object, found an array"));
  CHECK(folder.refusal("config.json", "{}", ErrorCode::malformed)
            .ends_with(R"(missing key "weight_map")"));
  for (const std::string name : {"'../one'", "'./../one'", "'x/../../one'", R"('..\\one')",
                                 "'/one'", "'C:one'", "'..'", "''", R"('two\u0000')", "1"}) {
    CHECK(refusal("{'a':" + name + '}')
              .starts_with("index: line 1, column 20: expected the name of a file in the index's "
                           "folder, found "));
  }
}

#ifndef _WIN32
TEST_CASE("an index and its shards may be links to blobs, as in Hugging Face's cache") {
  const Folder folder;
  folder.write("blobs/0a1b", json("{'weight_map':{'b':'model-1.safetensors'}}"));
  folder.write("blobs/2c3d", pair_of("a", "b", {1, 2}));
  const fs::path snapshot = folder.root / "snapshots/main";
  fs::create_directories(snapshot);
  fs::create_symlink("../../blobs/0a1b", snapshot / "model.safetensors.index.json");
  fs::create_symlink("../../blobs/2c3d", snapshot / "model-1.safetensors");
  for (const char* name : {"model.safetensors.index.json", "model-1.safetensors"})
    CHECK(elements(load_safetensors((snapshot / name).string()).value()["b"]) == Floats{2});
}
#endif

// On Windows, libstdc++'s `canonical` takes a failed allocation for a missing file.
#if defined(__cpp_exceptions) && !defined(_WIN32)
TEST_CASE("loading a checkpoint reports each failed allocation, and leaks nothing") {
  const Folder folder;
  folder.write("one", pair_of("a", "b", {1, 2}));
  folder.write("two", file_of('{' + entry("c", "F32", "", 0, 4) + '}', bytes_of({3}), 1));
  const std::string path = folder.write("m.json", json("{'weight_map':{'a':'one','c':'two'}}"));
  CHECK(fail_each_allocation([&path] { return load_safetensors(path); }) > 0);
}
#endif

TEST_CASE("the manual's checkpoint") {
  const Folder folder;
  const std::string path = folder.write(
      "a", file_of('{' + entry("head.weight", "F32", "1,2", 0, 8) + '}', bytes_of({1, 2})));
#include <snippets/tensors.weights.inc>
  CHECK(values_of(head) == Floats{1, 2});
}

// For test_safetensors.py: a line for each tensor, with its name, type, shape and values.
TEST_CASE("a checkpoint of Python's is listed") {
  const char* path = std::getenv("TABI_CHECKPOINT");  // NOLINT(concurrency-mt-unsafe)
  const char* listing = std::getenv("TABI_LISTING");  // NOLINT(concurrency-mt-unsafe)
  if (path == nullptr || listing == nullptr) return;
  std::ofstream out(listing);
  const Dict all = load_safetensors(path).value();
  for (const auto& [name, value] : all) {
    const Tensor tensor = value.as<Tensor>().value();
    out << name << ' ' << (detail::Text() << detail::TensorType{tensor.dl()}).view();
    const Tensor wide = astype(tensor, dtype_of<f64>).value();
    for (i64 i = 0; i < wide.size(); ++i) out << ' ' << static_cast<const f64*>(wide.data())[i];
    out << '\n';
  }
}

}  // namespace test::safetensors_test
