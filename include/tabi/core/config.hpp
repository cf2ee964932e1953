// Compiler attributes and the integer names used throughout. The macros here are private.
#pragma once

#include <cstddef>
#include <cstdint>

#if __cplusplus < 202002L && !(defined(_MSVC_LANG) && _MSVC_LANG >= 202002L)
#error "tabi needs C++20: compile with -std=c++20, or /std:c++20 for MSVC"
#endif
#if defined(_MSC_VER) && !defined(__clang__) && (!defined(_MSVC_TRADITIONAL) || _MSVC_TRADITIONAL)
#error "tabi needs MSVC's standard preprocessor: compile with /Zc:preprocessor"
#endif

#if defined(__GNUC__) || defined(__clang__)
#ifdef __OPTIMIZE__
#define TABI_INLINE_LAMBDA __attribute__((always_inline))
#else
#define TABI_INLINE_LAMBDA
#endif
#define TABI_INLINE TABI_INLINE_LAMBDA inline
#define TABI_OUTLINE __attribute__((noinline)) inline
// Every file that exports a function compiles the words for its errors, and GCC would spend a third
// of its time on making those fast.
#if defined(__OPTIMIZE__) && !defined(__clang__) && !defined(__CUDACC__)
#define TABI_RARE __attribute__((cold, optimize("Og")))
#else
#define TABI_RARE __attribute__((cold))
#endif
// For code that runs once for each binding. It is compiled for size, which is quicker too.
#define TABI_SMALL __attribute__((cold))
#define TABI_NONNULL __attribute__((returns_nonnull))
#else
#define TABI_INLINE_LAMBDA
#define TABI_INLINE __forceinline
#define TABI_OUTLINE __declspec(noinline) inline
#define TABI_RARE
#define TABI_SMALL
#define TABI_NONNULL
#endif
#if defined(__GNUC__) || defined(__clang__)
#define TABI_ASSUME(fact) ((fact) ? void() : __builtin_unreachable())
#else
#define TABI_ASSUME(fact)     \
  do {                        \
    if (!(fact)) __assume(0); \
  } while (false)
#endif

#define TABI_COLD TABI_RARE TABI_OUTLINE

// GCC merges inline variables across shared libraries even under RTLD_LOCAL. Every variable, and
// every function that must stay a library's own, carries this.
#ifdef _WIN32
#define TABI_HIDDEN
#else
#define TABI_HIDDEN __attribute__((visibility("hidden")))
#endif

// With TABI_COMPILED, the functions that carry TABI_API are only declared, and tabi/compiled.cpp
// has their definitions, which lie in tabi/impl. No layout depends on it, so the files of one
// program may differ.
#ifndef TABI_COMPILED
#define TABI_API inline
#else
#define TABI_API TABI_HIDDEN
#endif
#define TABI_COLD_API TABI_SMALL TABI_API

// On a parameter, or after a member function: what it gives refers to that, so Clang warns if it
// outlives it.
#if defined(__clang__) && !defined(__CUDACC__)
#define TABI_LIFETIMEBOUND [[clang::lifetimebound]]
#else
#define TABI_LIFETIMEBOUND
#endif

#if (defined(__GNUC__) || defined(__clang__)) && !defined(__CUDACC__)
#define TABI_MAY_COPY_UNSET __attribute__((no_sanitize("bool", "enum")))
#else
#define TABI_MAY_COPY_UNSET
#endif

#ifdef __CUDACC__
#define TABI_HOST_DEVICE __host__ __device__
#else
#define TABI_HOST_DEVICE
#endif

namespace tabi::inline v3 {

/// Each is a descriptor for a number, and an element type for an array. So is `bool`. An integer
/// parameter takes any integer that is in its range. A float parameter takes any number, which may
/// round but not overflow. A number that does not fit fails with `range`.
using i8 = std::int8_t;
using i16 = std::int16_t;
using i32 = std::int32_t;
using i64 = std::int64_t;
using u8 = std::uint8_t;
using u16 = std::uint16_t;
using u32 = std::uint32_t;
using u64 = std::uint64_t;
using f32 = float;
using f64 = double;

namespace detail {

using std::size_t;

// Lets tabi's own code past the private parts of its public classes.
struct Access;

// Selects a constructor that trusts its arguments.
struct Unchecked {};

// Whether `holds(i)` for each index in turn. GCC is told to unroll only where the count is a
// constant, so that nothing is left of the loop there, and no other grows.
template <class Index, class Holds>
TABI_INLINE bool for_all(Index count, const Holds& holds) {
#if defined(__OPTIMIZE__) && defined(__GNUC__) && !defined(__clang__) && !defined(__CUDACC__)
  if (__builtin_constant_p(count)) {
#pragma GCC unroll 8
    for (Index i = 0; i < count; ++i) {
      if (!holds(i)) return false;
    }
    return true;
  }
#endif
  for (Index i = 0; i < count; ++i) {
    if (!holds(i)) return false;
  }
  return true;
}

// For a static_assert that fails only once instantiated.
template <class...>
concept never = false;

}  // namespace detail
}  // namespace tabi::inline v3
