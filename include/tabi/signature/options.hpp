// An array's options. One table has all their spellings, and every reader and writer works from it.
// In a type they are the bits of one template argument.
#pragma once

#include "tabi/core/text.hpp"

namespace tabi::inline v3 {
namespace detail {

// From the strictest to the loosest.
enum class Layout : u8 { row_major, inner_contiguous, strided };
enum class DeviceRule : u8 { host, cuda, any };

struct Options {
  bool writable = false;                 // the callee may write, so the data must allow that
  Layout layout = Layout::row_major;     // which strides are fixed
  DeviceRule device = DeviceRule::host;  // where the data lies
  u32 alignment = 0;                     // in bytes, beyond the element's own
  bool disjoint = false;                 // it overlaps no other argument, nor itself
};

struct OptionSpelling {
  char json[17];
  char cpp[16];
  char text[17];
};

// One member of Options. Its value is 0 by default, and is then not written.
struct OptionField {
  enum class Form : u8 {
    flag,   // true or false
    word,   // one of three
    bytes,  // a power of two; `values[1]` has the words that go with it
  };

  constexpr u64 mask() const { return (form == Form::bytes ? ~u64{0} : u64{3}) << shift; }
  constexpr u64 in(u64 bits) const { return (bits & mask()) >> shift; }
  constexpr const OptionSpelling& spelling(u64 value) const {
    return values[form == Form::bytes ? 1 : value];
  }

  char key[9];  // in JSON
  Form form;
  u8 shift;
  OptionSpelling values[3];
  bool follows_shape = false;  // in text for people
  // Whether it is about the rest of the call, as a dim's name is, so that no type can prove it.
  bool is_shared = false;
};

enum : u8 {
  writable_shift = 0,
  layout_shift = 2,
  device_shift = 4,
  disjoint_shift = 6,
  alignment_shift = 32
};

// In the order in which they are written.
TABI_HIDDEN inline constexpr OptionField option_fields[] = {
    {"writable", OptionField::Form::flag, writable_shift, {{}, {"", "Writable", "writable"}}},
    {"layout",
     OptionField::Form::word,
     layout_shift,
     {{"row_major", "", ""},
      {"inner_contiguous", "InnerContiguous", "inner_contiguous"},
      {"strided", "Strided", "strided"}}},
    {"align", OptionField::Form::bytes, alignment_shift, {{}, {"", "Aligned", "aligned"}}},
    {"disjoint",
     OptionField::Form::flag,
     disjoint_shift,
     {{}, {"", "Disjoint", "disjoint"}},
     false,
     true},
    {"device",
     OptionField::Form::word,
     device_shift,
     {{"host", "", ""}, {"cuda", "Cuda", "on cuda"}, {"any", "AnyDevice", "on any device"}},
     true},
};

// The type of `Writable` and the like. An enum, because nvcc garbles classes in template arguments.
enum class Option : u64 {};

template <class T>
constexpr u64 option_bits(T value, u8 shift) {
  return static_cast<u64>(value) << shift;
}

constexpr u64 encode_options(const Options& options) {
  return option_bits(options.writable, writable_shift) | option_bits(options.layout, layout_shift) |
         option_bits(options.device, device_shift) |
         option_bits(options.alignment, alignment_shift) |
         option_bits(options.disjoint, disjoint_shift);
}

constexpr Options decode_options(u64 bits) {
  return {.writable = ((bits >> writable_shift) & 1U) != 0,
          .layout = static_cast<Layout>((bits >> layout_shift) & 3U),
          .device = static_cast<DeviceRule>((bits >> device_shift) & 3U),
          .alignment = static_cast<u32>(bits >> alignment_shift),
          .disjoint = ((bits >> disjoint_shift) & 1U) != 0};
}

// Calls `write(field, value)` for each option that is set.
template <class Write>
constexpr void each_option(const Options& options, Write write) {
  for (const OptionField& field : option_fields) {
    if (const u64 value = field.in(encode_options(options)); value != 0) write(field, value);
  }
}

constexpr const char* option_word(u8 shift, u64 value) {
  const OptionField* field = option_fields;
  while (field->shift != shift) ++field;
  return field->values[value].json;
}

constexpr bool is_valid_alignment(u64 bytes) {
  return bytes != 0 && (bytes & (bytes - 1)) == 0 && bytes <= (1U << 30);
}

template <u64 Bytes>
constexpr Option alignment_option() {
  static_assert(is_valid_alignment(Bytes),
                "tabi: Aligned takes a power of two, in bytes, up to 2^30");
  return Option{Bytes << alignment_shift};
}

constexpr Option option(const Options& one) { return Option{encode_options(one)}; }

}  // namespace detail

/// The callee may write to the array. Without this option its elements are const. A call with
/// read-only data fails with `access`. The runtime path never converts such an argument.
TABI_HIDDEN inline constexpr auto Writable = detail::option({.writable = true});
/// The array may have any strides, zero and negative ones too.
TABI_HIDDEN inline constexpr auto Strided = detail::option({.layout = detail::Layout::strided});
/// The array's last axis has stride 1, and the others may have any.
TABI_HIDDEN inline constexpr auto InnerContiguous =
    detail::option({.layout = detail::Layout::inner_contiguous});
/// The array starts at a multiple of `Bytes`, or the call fails with `layout`. `Bytes` is a power
/// of two, up to 2^30.
template <u64 Bytes>
TABI_HIDDEN inline constexpr auto Aligned = detail::alignment_option<Bytes>();
/// The array overlaps no other argument, nor itself, or the call fails with `layout`. It compares
/// the ranges of bytes that arrays span, so two columns of one matrix count as overlapping.
TABI_HIDDEN inline constexpr auto Disjoint = detail::option({.disjoint = true});
/// The array is in CUDA device memory or managed memory, or the call fails with `device`.
TABI_HIDDEN inline constexpr auto Cuda = detail::option({.device = detail::DeviceRule::cuda});
/// The array may be on the host or on any device.
TABI_HIDDEN inline constexpr auto AnyDevice = detail::option({.device = detail::DeviceRule::any});

}  // namespace tabi::inline v3
