// A signature's arguments and results, nested as the paths in their names are.
#pragma once

#include <optional>
#include <string>
#include <tabi/tabi.hpp>
#include <vector>

namespace tool {

struct Tree {
  enum class Kind { leaf, record, array, tuple };

  std::optional<std::string> name;
  Kind kind = Kind::leaf;
  tabi::u32 node = 0;       // a leaf's, in the signature's table
  std::vector<Tree> items;  // an array has one, which stands for all
  std::size_t count = 0;    // of an array
};

struct Trees {
  tabi::detail::Slot slot(const Tree& leaf) const {
    const tabi::detail::Table& table = tabi::detail::table_of(signature);
    return {&table, table.nodes + leaf.node};
  }

  // The items of an array may name a dim differently, and here that dim has no name.
  tabi::Signature signature;
  std::vector<Tree> args;
  std::vector<Tree> results;
};

// `past.0.key` to `past.31.value` become an array `past` of a record of `key` and `value`.
Trees trees_of(const tabi::Signature& signature);

}  // namespace tool
