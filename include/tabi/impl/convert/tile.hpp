// Moving a small matrix of elements, with any strides, into rows.
#pragma once

#include <cstring>
#include <utility>

#include "tabi/impl/convert/elements.hpp"
#include "tabi/impl/convert/isa.hpp"
#include "tabi/impl/convert/sweep.hpp"

namespace tabi::inline v3::detail {

// Steps count bytes. The target's columns lie side by side.
struct Tile {
  const u8* from;
  i64 from_row;
  i64 from_column;
  u8* to;
  i64 to_row;
  i64 rows;
  i64 columns;
};

// The bytes in a cache line.
enum : i64 { line = 64 };

// Asks for the source of a tile ahead of time, if that lies in runs whose every line is needed.
class Prefetcher {
 public:
  explicit Prefetcher(const Tile& tile) : run_(tile.from) {
    const bool down = tile.rows > 1 && tile.from_row > 0 && tile.from_row < tile.from_column;
    const i64 step = down ? tile.from_row : tile.from_column;
    if (step <= 0 || step > line) return;
    bytes_ = step * (down ? tile.rows : tile.columns);
    runs_ = down ? tile.columns : tile.rows;
    apart_ = down ? tile.from_column : tile.from_row;
    if (apart_ > 0 && apart_ <= line) bytes_ += apart_ * (std::exchange(runs_, 1) - 1);
  }

  i64 lines() const { return runs_ * ((bytes_ + line - 1) / line); }

  void fetch(i64 count) {
    for (; count > 0 && runs_ > 0; --count) {
#ifdef TABI_VECTORS
      __builtin_prefetch(run_ + at_, 0, 2);
#endif
      at_ += line;
      if (at_ < bytes_) continue;
      at_ = 0;
      if (--runs_ > 0) run_ += apart_;
    }
  }

 private:
  const u8* run_;
  i64 runs_ = 0;
  i64 bytes_ = 0;
  i64 apart_ = 0;
  i64 at_ = 0;
};

// The top left of a tile.
struct Corner {
  i64 rows;
  i64 columns;
};

// For elements of any size.
TABI_OUTLINE void move_bytes(Tile tile, i64 size) {
  const bool dense = tile.from_column == size;
  const auto bytes = static_cast<size_t>(dense ? size * tile.columns : size);
  for (i64 row = 0; row < tile.rows; ++row) {
    for (i64 column = 0; column < (dense ? 1 : tile.columns); ++column) {
      std::memcpy(tile.to + (row * tile.to_row) + (column * size),
                  tile.from + (row * tile.from_row) + (column * tile.from_column), bytes);
    }
  }
}

// Moves `count` elements, four at a time while it can.
template <class T>
TABI_OUTLINE void move_line(const u8* from, i64 from_step, u8* to, i64 to_step, i64 count) {
  const auto move = [&](i64 i) TABI_INLINE_LAMBDA {
    std::memcpy(to + (i * to_step), from + (i * from_step), sizeof(T));
  };
  i64 i = 0;
  for (; i + 4 <= count; i += 4) move(i), move(i + 1), move(i + 2), move(i + 3);
  for (; i < count; ++i) move(i);
}

#ifdef TABI_VECTORS

// K vectors of 16 bytes, which need no target of their own and already keep up with the caches.
template <class T, size_t K, class = std::make_index_sequence<K>>
struct Block;

template <class T, size_t K, size_t... J>
struct Block<T, K, std::index_sequence<J...>> {
  static constexpr size_t n = 16 / sizeof(T);
  using V = Vec<T, 16>;

  // Vectors lie in groups of `Group`, which are `step` bytes apart.
  template <size_t Group>
  TABI_INLINE void load(const u8* from, i64 step) {
    (std::memcpy(&v[J], from + (i64{J / Group} * step) + (J % Group * 16), 16), ...);
  }
  template <size_t Group>
  TABI_INLINE void store(u8* to, i64 step) const {
    (std::memcpy(to + (i64{J / Group} * step) + (J % Group * 16), &v[J], 16), ...);
  }

  // Transposes the elements, read as a matrix with `Rows` rows, by riffling its two halves.
  template <size_t Rows>
  TABI_INLINE void riffle() {
    *this = {{pick<J % 2 * n / 2, n, 1>(v[J / 2], v[(J + K) / 2])...}};
    if constexpr (Rows > 2) riffle<Rows / 2>();
  }
  // Undoes that.
  template <size_t Rows>
  TABI_INLINE void deal() {
    *this = {{pick<2 * J / K, 2, 4>(v[2 * J % K], v[(2 * J % K) + 1])...}};
    if constexpr (Rows > 2) deal<Rows / 2>();
  }

  // The lanes First and First + Next of `a` and `b` end to end, then those Step further, and so on.
  // They are spelled out because nvcc cannot expand a pack here.
  template <int First, int Next, int Step>
  TABI_INLINE static V pick(V a, V b) {
#define TABI_TWO(i) First + (Step * (i)), First + Next + (Step * (i))
#define TABI_EIGHT(i) TABI_TWO(i), TABI_TWO((i) + 1), TABI_TWO((i) + 2), TABI_TWO((i) + 3)
    if constexpr (n == 2) return __builtin_shufflevector(a, b, TABI_TWO(0));
    if constexpr (n == 4) return __builtin_shufflevector(a, b, TABI_TWO(0), TABI_TWO(1));
    if constexpr (n == 8) return __builtin_shufflevector(a, b, TABI_EIGHT(0));
    if constexpr (n == 16) return __builtin_shufflevector(a, b, TABI_EIGHT(0), TABI_EIGHT(4));
#undef TABI_EIGHT
#undef TABI_TWO
  }

  V v[K];
};

// Moves what it has shuffles for: transposes, three channels to or from planes, and rows of every
// other element.
template <class T>
TABI_INLINE Corner shuffle(const Tile& tile) {
  constexpr i64 size = sizeof(T);
  constexpr i64 n = 16 / size;
  const auto [from, from_row, from_column, to, to_row, rows, columns] = tile;
  if (from_row == size && rows == 3 && from_column == 3 * size) {
    for (i64 i = 0; i + (2 * n) <= columns; i += 2 * n) {
      Block<T, 6> block;
      block.template load<6>(from + (3 * i * size), 0);
      block.template riffle<2 * n>();
      block.template store<2>(to + (i * size), to_row);
    }
    return {rows, columns & (-2 * n)};
  }
  if (from_row == size && columns == 3 && to_row == 3 * size) {
    for (i64 i = 0; i + (2 * n) <= rows; i += 2 * n) {
      Block<T, 6> block;
      block.template load<2>(from + (i * size), from_column);
      block.template deal<2 * n>();
      block.template store<6>(to + (3 * i * size), 0);
    }
    return {rows & (-2 * n), columns};
  }
  if (from_row == size) {
    // Elements of 8 bytes go two vectors at a time, or the loop itself would cost the most.
    constexpr i64 group = size == 8 ? 2 : 1;
    constexpr i64 width = n * group;
    for (i64 column = 0; column + width <= columns; column += width) {
      for (i64 row = 0; row + n <= rows; row += n) {
        Block<T, width> block;
        block.template load<1>(from + (row * size) + (column * from_column), from_column);
        block.template riffle<width>();
        block.template store<group>(to + (row * to_row) + (column * size), to_row);
      }
    }
    return {rows & -n, columns & -width};
  }
  if (from_column != 2 * size) return {0, 0};
  // Short of the last element, since nothing behind that may be read.
  const i64 width = (columns - 1) & (-2 * n);
  for (i64 row = 0; row < rows; ++row) {
    for (i64 i = 0; i < width; i += 2 * n) {
      Block<T, 4> block;
      block.template load<4>(from + (row * from_row) + (2 * i * size), 0);
      block.template deal<2>();
      store_plain(to + (row * to_row) + (i * size), 0, block.v[0]);
      store_plain(to + (row * to_row) + (i * size), 1, block.v[1]);
    }
  }
  return {rows, width};
}

#endif

// Moves `rows` rows from `row` and `column` on, one element at a time.
template <class T>
TABI_OUTLINE void move_rest(const Tile& tile, i64 row, i64 rows, i64 column) {
  constexpr i64 size = sizeof(T);
  const u8* from = tile.from + (row * tile.from_row) + (column * tile.from_column);
  u8* to = tile.to + (row * tile.to_row) + (column * size);
  const i64 columns = tile.columns - column;
  if (columns < 16 && rows > columns) {
    for (i64 i = 0; i < columns; ++i) {
      move_line<T>(from + (i * tile.from_column), tile.from_row, to + (i * size), tile.to_row,
                   rows);
    }
  } else if (tile.from_column == size) {
    move_bytes({from, tile.from_row, size, to, tile.to_row, rows, columns}, size);
  } else {
    for (i64 i = 0; i < rows; ++i) {
      move_line<T>(from + (i * tile.from_row), tile.from_column, to + (i * tile.to_row), size,
                   columns);
    }
  }
}

template <class T>
TABI_OUTLINE void move_as(const Tile& tile, [[maybe_unused]] Isa isa) {
  Corner done{0, 0};
#ifdef TABI_VECTORS
  if (isa != Isa::portable) done = shuffle<T>(tile);
#endif
  if (done.rows != 0 && done.columns != tile.columns)
    move_rest<T>(tile, 0, done.rows, done.columns);
  if (done.rows != tile.rows) move_rest<T>(tile, done.rows, tile.rows - done.rows, 0);
}

TABI_OUTLINE void move_tile(const Tile& tile, i64 size, Isa isa) {
  switch (size) {
    case 1: move_as<u8>(tile, isa); break;
    case 2: move_as<u16>(tile, isa); break;
    case 4: move_as<u32>(tile, isa); break;
    case 8: move_as<u64>(tile, isa); break;
    default: move_bytes(tile, size);
  }
}

}  // namespace tabi::inline v3::detail
