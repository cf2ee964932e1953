// fmt formatters for errors, signatures, element types, values and arrays. Opt-in: link
// tabi::format.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "tabi/core/value.hpp"
#include "tabi/impl/convert/elements.hpp"
#include "tabi/signature/signature.hpp"
#include "tabi/views/ndarray.hpp"

#if FMT_UNICODE && defined(_MSVC_EXECUTION_CHARACTER_SET) && _MSVC_EXECUTION_CHARACTER_SET != 65001
#error "tabi/format.hpp needs UTF-8, as fmt does: compile with /utf-8"
#endif

namespace tabi::inline v3::detail {

// As in NumPy: an array of more than `most` elements shows `edge` at each end of each axis.
enum : i64 { most_shown = 1000, edge_shown = 3 };

class ValuePrinter {
 public:
  explicit ValuePrinter(std::string_view spec)
      : pattern_(spec.empty() ? "" : "{:" + std::string(spec) + "}") {}

  std::string print(const TabiValue& cell) {
    Walk walk{most_printed};
    value(cell, walk);
    return std::move(out_);
  }

 private:
  // Calls `each(i)` for the items that are shown, and `each(-1)` for the gap.
  template <class Each>
  static void for_shown(i64 size, bool elide, Each each) {
    for (i64 i = 0; i < size; ++i) {
      if (elide && i == edge_shown && size > 2 * edge_shown) {
        each(-1);
        i = size - edge_shown;
      }
      each(i);
    }
  }

  // With the fewest digits that tell it from its neighbours in `dtype`.
  std::string real(f64 number, DType dtype) const {
    if (!pattern_.empty()) return fmt::format(fmt::runtime(pattern_), number);
    const Codec codec = codec_of(dtype);
    u8 room[sizeof(f64)] = {};
    const Elements one{room, dtype, dtype.bits};
    f64 shortest = number;
    for (int digits = 1; digits <= 9; ++digits) {
      const f64 candidate =
          std::strtod(fmt::format("{:.{}e}", number, digits - 1).c_str(), nullptr);
      Number back = Number::of(candidate);
      codec.store(one, 0, 1, &back);
      codec.load(one, 0, 0, 1, &back);
      if (back.real != number) continue;
      shortest = candidate;
      break;
    }
    const std::string text = fmt::format("{}", shortest);
    return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
  }

  std::string element(const Number& number, DType dtype) const {
    if (dtype.code == kDLBool) return number.bits != 0 ? "true" : "false";
    if (number.is != Number::Is::real) return std::string((Text() << number).view());
    // The narrowest types have so few values that a rounded one would mislead.
    if (dtype.code != kDLComplex) return real(number.real, dtype.bits > 8 ? dtype : dtype_of<f32>);
    const DType half(kDLFloat, dtype.bits / 2);
    const std::string imag = real(number.imag, half);
    return real(number.real, half) + (imag[0] == '-' ? "" : "+") + imag + 'j';
  }

  void value(const TabiValue& cell, Depth depth) {
    if (cell.kind == TABI_TENSOR) {
      array(cell);
    } else if (cell.kind == TABI_FLOAT) {
      out_ += real(cell.as.real, dtype_of<f64>);
    } else if (cell.kind == TABI_STRING) {
      out_ += (Text() << Quoted{string_in(cell)}).view();
    } else if (is_container(cell)) {
      container(cell, depth);
    } else {
      out_ += (Text() << Summary{cell}).view();
    }
  }

  void container(const TabiValue& cell, Depth depth) {
    const bool keyed = cell.kind == TABI_DICT;
    const TabiList* list = cell.as.list;
    out_ += keyed ? '{' : '[';
    if (!depth.admits(1) || std::find(open_.begin(), open_.end(), list) != open_.end()) {
      out_ += "...";
    } else {
      open_.push_back(list);
      const auto size = static_cast<i64>(list->size / (keyed ? 2 : 1));
      for_shown(size, size > most_shown, [&](i64 i) {
        out_ += i == 0 ? "" : (i < 0 ? ", ..." : ", ");
        if (i < 0) return;
        const TabiValue* item = list->items + (keyed ? 2 * i : i);
        if (keyed) {
          value(*item++, depth);
          out_ += ": ";
        }
        value(*item, depth.inner());
      });
      open_.pop_back();
    }
    out_ += keyed ? '}' : ']';
  }

  // Twice over: once to find the width of the widest element, and once to write.
  void array(const TabiValue& cell) {
    const DLTensor& t = *cell.as.tensor;
    if (defect_of(t) != Defect::none || !host_can_read(t.device) || element_count(t) == 0) {
      out_ += (Text() << TensorType{t}).view();
      return;
    }
    const size_t start = out_.size();
    Array state{t, elements_of(t, cell.flags), codec_of(t.dtype), start - (out_.rfind('\n') + 1),
                0};
    axis(state, 0, 0);
    out_.resize(start);
    state.left = 10 * most_shown;
    axis(state, 0, 0);
  }

  struct Array {
    const DLTensor& tensor;
    Elements elements;
    Codec codec;
    size_t column;
    size_t width;
    i64 left = 10 * most_shown;  // a bound for many short axes, which have no middle to leave out
  };

  void axis(Array& state, int index, i64 at) {
    const DLTensor& t = state.tensor;
    if (index == t.ndim) {
      Number number{};
      state.codec.load(state.elements, at, 0, 1, &number);
      const std::string text = element(number, t.dtype);
      state.width = (std::max)(state.width, text.size());
      out_.append(state.width - text.size(), ' ') += text;
      --state.left;
      return;
    }
    const auto lines = static_cast<size_t>(t.ndim - 1 - index);
    const std::string separator =
        lines == 0 ? ", "
                   : ',' + std::string(lines, '\n') +
                         std::string(state.column + static_cast<size_t>(index) + 1, ' ');
    out_ += '[';
    for_shown(t.shape[index], element_count(t) > most_shown, [&](i64 i) {
      if (i != 0) out_ += separator;
      if (i < 0 || state.left <= 0) {
        out_ += "...";
      } else {
        axis(state, index + 1, at + (i * stride_of(t, index)));
      }
    });
    out_ += ']';
  }

  std::string pattern_;
  std::string out_;
  enum : u16 { most_printed = 10000 };  // containers

  std::vector<const TabiList*> open_;
};

// Takes the specs that a double does, but for those with arguments of their own.
class CellFormatter {
 public:
  constexpr auto parse(fmt::format_parse_context& context) {
    const char* begin = context.begin();
    const char* end = begin == context.end() ? begin : fmt::formatter<double>().parse(context);
    spec_ = {begin, static_cast<size_t>(end - begin)};
    return end;
  }

  template <class T, class Out>
  auto format(const T& value, Out& context) const {
    if constexpr (requires { Access::cell(value); }) {
      return write(raw(Access::cell(value)), context);
    } else {
      Described<T> view(value);
      return write(pointer_cell(TABI_TENSOR, 0, &view.tensor), context);
    }
  }

 private:
  template <class Out>
  auto write(const TabiValue& cell, Out& context) const {
    const std::string text = ValuePrinter(spec_).print(cell);
    return std::copy(text.begin(), text.end(), context.out());
  }

  std::string_view spec_;
};

// Takes any spec that a string does.
struct StringFormatter : fmt::formatter<fmt::string_view> {
  template <class T, class Out>
  auto format(const T& value, Out& context) const {
    if constexpr (std::is_same_v<T, Error>) {
      return formatter::format(value.what(), context);
    } else {
      return formatter::format(tabi::to_string(value), context);
    }
  }
};

}  // namespace tabi::inline v3::detail

/// These let fmt print these types. Arrays look as NumPy's do, and those of more than 1,000
/// elements are elided. An array that is empty or on a device shows only its type. For an array or
/// a value, a spec such as `{:.2f}` applies to the floats in it.
template <>
struct fmt::formatter<tabi::Error> : tabi::detail::StringFormatter {};
template <>
struct fmt::formatter<tabi::Signature> : tabi::detail::StringFormatter {};
template <>
struct fmt::formatter<tabi::DType> : tabi::detail::StringFormatter {};
template <>
struct fmt::formatter<tabi::Value> : tabi::detail::CellFormatter {};
template <>
struct fmt::formatter<tabi::List> : tabi::detail::CellFormatter {};
template <>
struct fmt::formatter<tabi::Dict> : tabi::detail::CellFormatter {};
template <>
struct fmt::formatter<tabi::Tensor> : tabi::detail::CellFormatter {};
template <class T, class S, tabi::u64 Options>
struct fmt::formatter<tabi::BasicNdarray<T, S, Options>> : tabi::detail::CellFormatter {};
template <class T, class S, tabi::u64 Options>
struct fmt::formatter<tabi::Owned<tabi::BasicNdarray<T, S, Options>>>
    : tabi::detail::CellFormatter {};
