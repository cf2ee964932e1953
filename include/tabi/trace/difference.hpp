// Finding the first difference between two snapshots.
#pragma once

#include <algorithm>
#include <cmath>
#include <string_view>

#include "tabi/trace/snapshot.hpp"

namespace tabi::inline v3::detail {

class Comparer {
 public:
  // `when` follows the verb of each message.
  Comparer(f64 absolute, f64 relative, const char* when)
      : absolute_(absolute), relative_(relative), when_(when) {}

  // The difference, or null.
  TabiError* value(const Location& at, const TabiValue& wanted, const TabiValue& found) const {
    if (value_kind(wanted) != value_kind(found) || !is_alike(wanted, found)) {
      return refuse(at, Text() << Shown{wanted}, Text() << Shown{found});
    }
    if (wanted.kind == TABI_TENSOR) return elements(at, *wanted.as.tensor, *found.as.tensor);
    if (wanted.kind == TABI_STRING) return bytes(at, string_in(wanted), string_in(found));
    if (!is_container(wanted)) return nullptr;
    return each_item(at, wanted, [&](size_t i, const Location& inner) {
      const TabiValue* mine = wanted.as.list->items + i;
      const TabiValue* theirs = found.as.list->items + i;
      if (wanted.kind == TABI_DICT && string_in(mine[-1]) != string_in(theirs[-1])) {
        return refuse(at, Text() << "a dict with the key " << Quoted{string_in(mine[-1])},
                      Text() << Quoted{string_in(theirs[-1])} << " in its place");
      }
      return value(inner, *mine, *theirs);
    });
  }

 private:
  // A Summary in which 1 and 1.0 differ.
  struct Shown {
    const TabiValue& cell;

    friend void print(Text& out, Shown shown) {
      out << (shown.cell.kind == TABI_FLOAT ? "the float " : "") << Summary{shown.cell};
    }
  };

  // Leaves items, elements and bytes aside.
  bool is_alike(const TabiValue& wanted, const TabiValue& found) const {
    switch (wanted.kind) {
      case TABI_NULL:
      case TABI_STRING: return true;
      case TABI_TENSOR:
        return DType(wanted.as.tensor->dtype) == found.as.tensor->dtype &&
               same_shape(*wanted.as.tensor, *found.as.tensor);
      case TABI_LIST:
      case TABI_DICT: return wanted.as.list->size == found.as.list->size;
      case TABI_HANDLE: return unsaved_type(wanted) == unsaved_type(found);
      default: return is_close(Number::of(wanted), Number::of(found));
    }
  }

  static f64 distance(const Number& a, const Number& b) {
    if (a.is != Number::Is::real) return 0;
    return std::hypot(a.real == b.real ? 0 : a.real - b.real,
                      a.imag == b.imag ? 0 : a.imag - b.imag);
  }

  // NaN matches NaN, and an infinity only itself.
  bool is_close(const Number& wanted, const Number& found) const {
    if (wanted.is != Number::Is::real) {
      return wanted.bits == found.bits && wanted.is_negative() == found.is_negative();
    }
    const auto same = [](f64 a, f64 b) { return a == b || (std::isnan(a) && std::isnan(b)); };
    if (same(wanted.real, found.real) && same(wanted.imag, found.imag)) return true;
    const f64 gap = distance(wanted, found);
    return std::isfinite(gap) &&
           gap <= absolute_ + (relative_ * std::hypot(wanted.real, wanted.imag));
  }

  TabiError* elements(const Location& at, const DLTensor& wanted, const DLTensor& found) const {
    if (bytes_of(wanted) == bytes_of(found)) return nullptr;
    const auto load = codec_of(wanted.dtype).load;
    const auto element = [load](const DLTensor& t, i64 index) {
      Number number{};
      load(elements_of(t, 0), index, 1, 1, &number);
      return number;
    };
    const i64 count = element_count(wanted);
    i64 first = -1;
    i64 differing = 0;
    f64 largest = 0;
    for (i64 i = 0; i < count; ++i) {
      const Number mine = element(wanted, i);
      const Number theirs = element(found, i);
      if (is_close(mine, theirs)) continue;
      if (differing++ == 0) first = i;
      const f64 gap = distance(mine, theirs);
      if (gap > largest || std::isnan(gap)) largest = gap;
    }
    if (differing == 0) return nullptr;

    i64 index[max_rank];
    for (i64 axis = wanted.ndim, rest = first; axis-- > 0; rest /= wanted.shape[axis]) {
      index[axis] = rest % wanted.shape[axis];
    }
    Text instead;
    instead << element(found, first) << "; " << differing << " of "
            << Count{static_cast<size_t>(count), "element"}
            << (differing == 1 ? " differs" : " differ");
    if (largest > 0) instead << ", by up to " << largest;
    return refuse(at, Text() << element(wanted, first), instead, {index, wanted.ndim});
  }

  TabiError* bytes(const Location& at, std::string_view wanted, std::string_view found) const {
    if (wanted == found) return nullptr;
    const auto same = static_cast<size_t>(
        std::mismatch(wanted.begin(), wanted.end(), found.begin(), found.end()).first -
        wanted.begin());
    return refuse(at, Text() << Quoted{wanted.substr(same, 40)} << " from byte " << same,
                  Text() << Quoted{found.substr(same, 40)});
  }

  TABI_COLD TabiError* refuse(const Location& at, const Text& wanted, const Text& found,
                              Numbers index = {}) const {
    Text path;
    path << at.path;
    if (index.count != 0) path << index;
    return refuse_at(ErrorCode::failed, path,
                     Text() << "must be " << wanted.view() << when_ << ", found " << found.view());
  }

  f64 absolute_;
  f64 relative_;
  const char* when_;
};

}  // namespace tabi::inline v3::detail
