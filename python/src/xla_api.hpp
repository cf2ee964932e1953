// The starts of the records of XLA's FFI that tabi reads, so that the package builds without
// jaxlib. A test holds them to jaxlib's own header.
#pragma once

#include <cstddef>
#include <cstdint>
#include <tabi/core/dtype.hpp>

namespace tabi::xla_api {

// What most records start with.
struct Head {
  std::size_t size;
  struct Extension* extension = nullptr;
};

enum : i32 { major_version = 0 };
enum : i32 { metadata_extension = 1, execute_stage = 3 };
enum : u32 { joins_command_buffers = 1 };
enum : i32 { array_attribute = 1, string_attribute = 4 };
enum : i32 { unknown_error = 2, invalid_argument = 3 };

struct Version {
  Head head;
  i32 major;
  i32 minor;
};

struct Metadata {
  std::size_t size;
  Version version;
  u32 traits;
};

struct Extension {
  std::size_t size;
  i32 type;
  Extension* next;
  Metadata* metadata;  // if it is of that type
};

struct Buffer {
  Head head;
  i32 type;
  void* data;
  i64 rank;
  i64* dims;
};

struct Buffers {
  Head head;
  i64 count;
  i32* kinds;
  Buffer** items;
};

struct Text {
  const char* data;
  std::size_t size;
};

struct Array {
  i32 type;
  std::size_t size;
  void* data;
};

struct Attributes {
  Head head;
  i64 count;
  i32* kinds;
  Text** names;
  void** values;
};

struct NewError {
  Head head;
  const char* message;
  i32 code;
};

struct OldError {
  Head head;
  void* error;
};

struct Schedule {
  Head head;
  void* context;
  void (*task)(void* state);
  void* state;
};

template <class T>
struct Query {
  Head head;
  void* context;
  T answer;
};

struct Api {
  Head head;
  Version version;
  const void* internal;
  void* (*new_error)(NewError*);
  const void* get_details;
  void (*delete_error)(OldError*);
  const void* add_handler;
  void* (*get_stream)(Query<void*>*);
  const void* before_schedule[6];
  void* (*schedule)(Schedule*);
  void* (*count_threads)(Query<i64*>*);
  const void* before_device[4];
  void* (*get_device)(Query<i32>*);
};

struct CallFrame {
  Head head;
  const Api* api;
  void* context;
  i32 stage;
  Buffers args;
  Buffers results;
  Attributes attributes;
};

struct Element {
  i32 type;
  DType dtype;
};

// Those that take whole bytes.
inline constexpr Element elements[] = {{11, {kDLFloat, 32}},
                                       {16, {kDLBfloat, 16}},
                                       {10, {kDLFloat, 16}},
                                       {12, {kDLFloat, 64}},
                                       {4, {kDLInt, 32}},
                                       {5, {kDLInt, 64}},
                                       {1, {kDLBool, 8}},
                                       {2, {kDLInt, 8}},
                                       {3, {kDLInt, 16}},
                                       {6, {kDLUInt, 8}},
                                       {7, {kDLUInt, 16}},
                                       {8, {kDLUInt, 32}},
                                       {9, {kDLUInt, 64}},
                                       {15, {kDLComplex, 64}},
                                       {18, {kDLComplex, 128}},
                                       {19, {detail::code_f8e5m2, 8}},
                                       {20, {detail::code_f8e4m3fn, 8}},
                                       {23, {detail::code_f8e4m3b11fnuz, 8}},
                                       {24, {detail::code_f8e5m2fnuz, 8}},
                                       {25, {detail::code_f8e4m3fnuz, 8}},
                                       {28, {detail::code_f8e4m3, 8}},
                                       {29, {detail::code_f8e3m4, 8}},
                                       {33, {detail::code_f8e8m0fnu, 8}}};

// Of no bits for any other.
constexpr DType dtype_of_type(i32 type) {
  for (const Element& element : elements) {
    if (element.type == type) return element.dtype;
  }
  return {};
}

}  // namespace tabi::xla_api
