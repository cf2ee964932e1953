// Gathering a tensor tile by tile, and casting each tile while it is in the nearest cache.
#pragma once

#include <cstdint>
#include <utility>

#include "tabi/impl/convert/any_cast.hpp"
#include "tabi/impl/convert/kernels.hpp"
#include "tabi/impl/convert/sweep.hpp"
#include "tabi/impl/convert/tile.hpp"

namespace tabi::inline v3::detail {

struct Tuning {
  Isa isa = best_isa();
  // The traffic in bytes from which a result is not expected to stay in any cache. What is written
  // counts twice, since the cache would read it first.
  i64 stream_from = 48 << 20;
  // Whether long rows are better fetched ahead, which pays from a twelfth of that.
  bool fetches_rows = has_slow_streams();
};

// For elements of whole bytes, and a target whose rows are dense.
class Gather {
 public:
  Gather(const Elements& from, const Elements& to, const AnyCast& any, Tuning tuning)
      : from_(from.data),
        to_(to.data),
        in_(from.width / 8),
        out_(to.width / 8),
        same_(from.dtype == to.dtype),
        tuning_(tuning),
        any_(any),
        kernels_(kernels_for(tuning.isa, from.dtype, to.dtype)) {}

  // False if a checked cast refuses an element.
  TABI_OUTLINE bool run(const Sweep& given) {
    // A tile spans the axis along which the target is dense, and that along which the source is.
    Sweep sweep = given;
    int nearest = 0;
    i64 read = in_;
    for (int i = 0; i < sweep.rank; ++i) {
      if (sweep.axes[i].from == 0) continue;
      read *= sweep.axes[i].extent;
      if (distance(sweep.axes[i]) < distance(sweep.axes[nearest])) nearest = i;
    }
    crosswise_ = nearest != 0;
    if (crosswise_) std::swap(sweep.axes[1], sweep.axes[nearest]);
    const i64 traffic = read + (2 * sweep.count * out_);
    fetches_ = tuning_.fetches_rows && !crosswise_ && traffic >= tuning_.stream_from / 12;
    streams_ = !fetches_ && kernels_.end_streams != nullptr &&
               (same_ || kernels_.cast != nullptr) &&
               traffic >= tuning_.stream_from / (crosswise_ ? 3 : 1) && line % out_ == 0 &&
               bytes_to_line(to_) % out_ == 0;

    const Sweep::Axis columns = sweep.axes[0];
    const Sweep::Axis rows = sweep.axes[1];
    for (i64 i = 0; i * rows.extent * columns.extent < sweep.count; ++i) {
      const Sweep::Offsets at = sweep.locate(i, 2);
      matrix({from_ + (at.from * in_), rows.from * in_, columns.from * in_, to_ + (at.to * out_),
              rows.to * out_, rows.extent, columns.extent});
    }
    if (streams_) kernels_.end_streams();
    return exact_;
  }

 private:
  // In bytes.
  enum : i64 {
    strip = 4 << 10,
    small_tile = 16 << 10,
    large_tile = 32 << 10,  // memory is fast only in long runs
    tile_row = 512,
  };
  // In elements. Shorter rows are not worth a call each.
  enum : i64 { long_row = 32, most_columns = 128 };

  static i64 distance(const Sweep::Axis& axis) { return axis.from < 0 ? -axis.from : axis.from; }
  static i64 bytes_to_line(const u8* at) {
    return static_cast<i64>((0 - reinterpret_cast<std::uintptr_t>(at)) % line);
  }

  void matrix(const Tile& all) {
    if (all.columns >= long_row && all.from_column == in_) {
      write_rows(all);
    } else if (all.columns >= long_row && all.from_column == 0 && 8 % out_ == 0) {
      broadcast(all);
    } else {
      in_tiles(all);
    }
  }

  void in_tiles(const Tile& all) {
    const i64 room = (!crosswise_ ? strip : (streams_ ? large_tile : small_tile)) / in_;
    i64 width =
        room / (crosswise_ ? lesser(all.rows, room / lesser(tile_row / in_, most_columns)) : 1);
    // A tile that is streamed spans whole lines of the target.
    const i64 unit = streams_ && line / out_ > long_row ? line / out_ : i64{long_row};
    width = all.columns <= width ? all.columns : width / unit * unit;
    const i64 height = lesser(room / width, all.rows);
    // Rows of the target that start within a line share that line with the tile to their left.
    const bool skewed = streams_ && width < all.columns &&
                        (bytes_to_line(all.to) != 0 || (all.rows > 1 && all.to_row % line != 0));
    const i64 reach = width + (skewed ? line / out_ : 0);

    i64 row = 0;
    i64 column = 0;
    for (Tile tile = part(all, 0, 0, height, reach); tile.rows != 0;) {
      const bool leftmost = column == 0;
      // In the order of the source.
      if (crosswise_) {
        row += height;
        if (row >= all.rows) row = 0, column += width;
      } else {
        column += width;
        if (column >= all.columns) column = 0, row += height;
      }
      const Tile next =
          row < all.rows && column < all.columns ? part(all, row, column, height, reach) : Tile{};
      const bool joined = tile.rows == 1 || tile.to_row == tile.columns * out_;
      if (same_ && joined && !streams_) {
        move_tile(tile, in_, tuning_.isa);
      } else if (const Tile dense = gathered(tile); !streams_) {
        write_rows(joined ? as_one_row(dense) : dense);
      } else if (joined && !skewed) {
        stream_rows(as_one_row(dense), dense.rows * dense.columns, true, next);
      } else {
        stream_rows(dense, width, leftmost, next);
      }
      tile = next;
    }
  }

  Tile part(const Tile& all, i64 row, i64 column, i64 rows, i64 columns) const {
    return {all.from + (row * all.from_row) + (column * all.from_column),
            all.from_row,
            all.from_column,
            all.to + (row * all.to_row) + (column * out_),
            all.to_row,
            lesser(rows, all.rows - row),
            lesser(columns, all.columns - column)};
  }

  // The same tile, from a row-major copy of its source.
  TABI_OUTLINE Tile gathered(const Tile& tile) {
    const i64 row = tile.columns * in_;
    move_tile({tile.from, tile.from_row, tile.from_column, buffer_, row, tile.rows, tile.columns},
              in_, tuning_.isa);
    return {buffer_, row, in_, tile.to, tile.to_row, tile.rows, tile.columns};
  }

  TABI_OUTLINE void write_rows(const Tile& dense) {
    for (i64 row = 0; row < dense.rows; ++row) {
      write(dense.from + (row * dense.from_row), dense.to + (row * dense.to_row), dense.columns);
    }
  }

  static Tile as_one_row(Tile dense) {
    dense.columns *= std::exchange(dense.rows, 1);
    return dense;
  }

  // Writes each row from one line's start to another's. Memory can read and write at once, so the
  // source of `next` is fetched meanwhile, bit by bit.
  TABI_OUTLINE void stream_rows(const Tile& dense, i64 width, bool leftmost, const Tile& next) {
    Prefetcher ahead(next);
    const i64 piece = tile_row / out_;
    const i64 share =
        (ahead.lines() * lesser(piece, width) / (dense.rows * lesser(width, dense.columns))) + 1;
    for (i64 row = 0; row < dense.rows; ++row) {
      const u8* from = dense.from + (row * dense.from_row);
      u8* to = dense.to + (row * dense.to_row);
      const i64 skew = bytes_to_line(to) / out_;
      const i64 end = lesser(width + skew, dense.columns);
      for (i64 at = leftmost ? 0 : skew, stop = skew + piece; at < end;
           at = std::exchange(stop, stop + piece)) {
        ahead.fetch(share);
        write(from + (at * in_), to + (at * out_), lesser(stop, end) - at);
      }
    }
  }

  TABI_OUTLINE void write(const u8* from, u8* to, i64 count) {
    if (!streams_) {
      cast(from, {to, false, fetches_}, count);
      return;
    }
    const i64 head = lesser(bytes_to_line(to) / out_, count);
    const i64 tail = head + ((count - head) & -(line / out_));
    cast(from, {to}, head);
    cast(from + (head * in_), {to + (head * out_), true}, tail - head);
    cast(from + (tail * in_), {to + (tail * out_)}, count - tail);
  }

  TABI_OUTLINE void cast(const u8* from, Sink to, i64 count) {
    if (count == 0) return;
    if (same_) {
      kernels_.copy(from, to, count * in_);
    } else if (kernels_.cast != nullptr) {
      exact_ &= kernels_.cast(from, to, count);
    } else {
      exact_ &= any_.run(from, 0, 1, to.data, 0, count).index < 0;
    }
  }

  // Each row repeats one element, which is cast once.
  TABI_OUTLINE void broadcast(const Tile& all) {
    constexpr i64 height = 64;
    u8 values[height * 8];
    for (i64 first = 0; first < all.rows; first += height) {
      const Tile tile = part(all, first, 0, height, 1);
      cast(gathered(tile).from, {values}, tile.rows);
      for (i64 row = 0; row < tile.rows; ++row) {
        fill(repeated(values, row), tile.to + (row * tile.to_row), all.columns * out_);
      }
    }
  }

  void fill(u64 pattern, u8* to, i64 bytes) const {
    if (!streams_) return kernels_.fill(pattern, {to, false, fetches_}, bytes);
    const i64 head = lesser(bytes_to_line(to), bytes);
    const i64 tail = head + ((bytes - head) & -line);
    kernels_.fill(pattern, {to}, head);
    kernels_.fill(pattern, {to + head, true}, tail - head);
    kernels_.fill(pattern, {to + tail}, bytes - tail);
  }

  u64 repeated(const u8* values, i64 at) const {
    switch (out_) {
      case 1: return values[at] * u64{0x0101010101010101};
      case 2: return load_plain<u16>(values, at) * u64{0x0001000100010001};
      case 4: return load_plain<u32>(values, at) * u64{0x0000000100000001};
      default: return load_plain<u64>(values, at);
    }
  }

  const u8* from_;
  u8* to_;
  i64 in_;  // bytes in an element of the source
  i64 out_;
  bool same_;
  bool crosswise_ = false;  // whether the source is dense along another axis than the target
  bool streams_ = false;
  bool fetches_ = false;
  bool exact_ = true;
  Tuning tuning_;
  const AnyCast& any_;
  Kernels kernels_;
  // A skewed tile is up to a line of the target wider, which is at most half its width.
  alignas(line) u8 buffer_[large_tile * 3 / 2];
};

}  // namespace tabi::inline v3::detail
