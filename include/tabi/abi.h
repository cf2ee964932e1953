/* The binary interface between callers and callees. Plain C99; docs/reference/rules/abi.md is the
 * guide. */
#ifndef TABI_ABI_H
#define TABI_ABI_H

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#include "tabi/version.h"

#if !defined(DLPACK_MAJOR_VERSION) || DLPACK_MAJOR_VERSION != 1
#error "tabi: dlpack.h must be version 1.x"
#endif

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
#endif

/* NOLINTBEGIN(modernize-*): this is C. */

/* A minor version only appends: fields to sized records, kinds, flags and error codes. A plugin
   declares the lowest that it needs. */
#define TABI_ABI_MAJOR 1
#define TABI_ABI_MINOR 2

#ifdef _WIN32
#define TABI_PLUGIN_API __declspec(dllexport)
#else
#define TABI_PLUGIN_API __attribute__((visibility("default")))
#endif

#ifdef __GNUC__
#define TABI_ABI_INLINE static inline __attribute__((always_inline))
#else
#define TABI_ABI_INLINE static inline
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Values */

enum {
  TABI_NULL = 0,
  TABI_BOOL = 1,   /* as.integer, 0 or 1 */
  TABI_INT = 2,    /* as.integer; an element type is its code | bits << 8 | lanes << 16 */
  TABI_UINT = 3,   /* as.uinteger; needed only above INT64_MAX */
  TABI_FLOAT = 4,  /* as.real */
  TABI_STRING = 5, /* as.string */
  TABI_TENSOR = 6, /* as.tensor; its strides may be null, which means row-major */
  TABI_LIST = 7,   /* as.list */
  TABI_DICT = 8,   /* as.list of key, value, key, value...; keys are strings in ascending order */
  TABI_HANDLE = 9  /* as.handle; always counted */
};

enum {
  /* A TabiObject lies directly before the record that the value points to. Without this flag
     the record is valid for the call only. */
  TABI_COUNTED = 1 << 0,
  TABI_READ_ONLY = 1 << 1,
  /* Sub-byte elements take a byte each. */
  TABI_PADDED = 1 << 2,
  /* The count keeps the DLTensor alive, but not its data. */
  TABI_UNOWNED = 1 << 3,
  /* The caller's own storage for a result; see TabiCall. */
  TABI_DESTINATION = 1 << 4,
  /* Since 1.1. The same, where that is an argument's memory too. */
  TABI_IN_PLACE = 1 << 5,
  /* Since 1.2. The same, where that meets arguments which the caller has not given up. */
  TABI_ALIASED = 1 << 6,
  /* Since 1.2. A counted tensor may be a TabiOrderedTensorObject. */
  TABI_ORDERED = 1 << 7
};

typedef struct TabiValue TabiValue;

typedef struct TabiString {
  const char* data; /* any bytes, with no terminator */
  size_t size;
} TabiString;

typedef struct TabiList {
  TabiValue* items;
  size_t size; /* in cells, so twice the entries of a dict */
} TabiList;

typedef struct TabiHandle {
  const char* type; /* equal names promise equal types */
  void* pointer;
} TabiHandle;

struct TabiValue {
  uint32_t kind;
  uint32_t flags;
  union {
    int64_t integer;
    uint64_t uinteger;
    double real;
    TabiString* string;
    DLTensor* tensor;
    TabiList* list;
    TabiHandle* handle;
    void* record;
  } as;
};

/* Objects */

typedef struct TabiObject {
  size_t count;                             /* atomic; starts at 1 */
  void (*destroy)(struct TabiObject* self); /* runs once, on any thread */
} TabiObject;

typedef struct TabiStringObject {
  TabiObject object;
  TabiString string;
} TabiStringObject;

typedef struct TabiTensorObject {
  TabiObject object;
  DLTensor tensor;
} TabiTensorObject;

/* Holds a reference to each item, so its items are numbers, null or counted. */
typedef struct TabiListObject {
  TabiObject object;
  TabiList list;
  /* Null if the list never changes. Otherwise any holder may change it, and this makes room for
     `cells` items, returning 0 if it cannot. */
  int (*reserve)(struct TabiListObject* self, size_t cells);
} TabiListObject;

typedef struct TabiHandleObject {
  TabiObject object;
  TabiHandle handle;
} TabiHandleObject;

TABI_ABI_INLINE void tabi_retain(TabiObject* object) {
#if defined(_MSC_VER) && !defined(__clang__)
  _InterlockedIncrement64((volatile __int64*)&object->count);
#else
  __atomic_fetch_add(&object->count, 1, __ATOMIC_RELAXED);
#endif
}

TABI_ABI_INLINE void tabi_release(TabiObject* object) {
#if defined(_MSC_VER) && !defined(__clang__)
  if (_InterlockedDecrement64((volatile __int64*)&object->count) == 0) object->destroy(object);
#else
  if (__atomic_sub_fetch(&object->count, 1, __ATOMIC_ACQ_REL) == 0) object->destroy(object);
#endif
}

/* `value` must have TABI_COUNTED. */
TABI_ABI_INLINE TabiObject* tabi_object_of(const TabiValue* value) {
  return (TabiObject*)value->as.record - 1;
}

/* Errors */

enum {
  TABI_ERROR_FAILED = 1,       /* the callee's own failure */
  TABI_ERROR_TYPE = 2,         /* kind of value, element type or handle type */
  TABI_ERROR_ARITY = 3,        /* number of arguments or items, keys, keywords */
  TABI_ERROR_SHAPE = 4,        /* rank or extents */
  TABI_ERROR_LAYOUT = 5,       /* strides, alignment or packing */
  TABI_ERROR_DEVICE = 6,       /* where the data lies */
  TABI_ERROR_ACCESS = 7,       /* read-only, or without an owner */
  TABI_ERROR_RANGE = 8,        /* a number that does not fit */
  TABI_ERROR_MALFORMED = 9,    /* breaks the rules of this file or of DLPack */
  TABI_ERROR_PARSE = 10,       /* reflection text */
  TABI_ERROR_SIGNATURE = 11,   /* two signatures that do not match */
  TABI_ERROR_NOT_FOUND = 12,   /* file or function */
  TABI_ERROR_NOT_PLUGIN = 13,  /* a file that cannot be loaded, or has no tabi_module */
  TABI_ERROR_VERSION = 14,     /* of this ABI, of DLPack or of reflection */
  TABI_ERROR_REPLACED = 15,    /* a plugin's file changed after it was loaded */
  TABI_ERROR_LIMIT = 16,       /* beyond a documented limit */
  TABI_ERROR_UNSUPPORTED = 17, /* valid, but not possible here */
  TABI_ERROR_NO_MEMORY = 18,
  TABI_ERROR_CANCELLED = 19 /* since 1.1 */
};

typedef struct TabiError {
  TabiObject object;
  int32_t code;
  const char* path;    /* such as "args[1].ids"; may be null */
  const char* message; /* includes the path; the caller adds the function's name */
} TabiError;

/* Streams */

/* Since 1.2. Orders the work of several streams on one block of a device's memory. A caller puts
   each call that takes the block between `begin` and `end`. It may leave out both if the call is on
   `stream` and `others` is 0. */
typedef struct TabiStreamOrder {
  void* stream;  /* the one that made the block */
  size_t others; /* atomic; not 0 while a use on another stream may be unfinished */
  /* Has `stream` wait for the earlier uses that it must. The host does not wait. */
  TabiError* (*begin)(struct TabiStreamOrder* self, void* stream, int writes);
  void (*end)(struct TabiStreamOrder* self, void* stream, int writes);
} TabiStreamOrder;

/* Since 1.2. An older plugin may copy TABI_ORDERED to a tensor of its own, so the object is one of
   these only if `self` is its address. */
typedef struct TabiOrderedTensorObject {
  TabiTensorObject base;
  const void* self;
  TabiStreamOrder* order; /* lasts as long as the object */
} TabiOrderedTensorObject;

/* Calls */

typedef struct TabiContext TabiContext;

typedef struct TabiAllocator {
  size_t struct_size;
  /* Makes a counted, writable, row-major tensor with the device, type and shape of `like`. */
  TabiError* (*allocate)(const struct TabiAllocator* self, const TabiContext* context,
                         const DLTensor* like, size_t alignment, TabiValue* tensor);
  /* Copies between tensors of one type and shape that the host cannot both reach. May be null. */
  TabiError* (*copy)(const struct TabiAllocator* self, const TabiContext* context,
                     const DLTensor* from, const DLTensor* to);
  /* Casts and gathers `from` into the row-major `to`, which has its shape and its device, off the
     host. `*refused` becomes the row-major index of the first element that an integer or bool type
     cannot hold, or -1. May be null. */
  TabiError* (*convert)(const struct TabiAllocator* self, const TabiContext* context,
                        const DLTensor* from, const DLTensor* to, int64_t* refused);
} TabiAllocator;

struct TabiContext {
  size_t struct_size;
  DLDevice device; /* device_type 0: the first tensor off the host decides */
  void* stream;
  const TabiAllocator* allocator; /* may be null */
};

/* Since 1.1. */
typedef struct TabiCancellation {
  size_t struct_size;
  /* Whether the call should stop. It is quick, runs on any thread, and never goes back to 0. */
  int (*is_cancelled)(const struct TabiCancellation* self);
} TabiCancellation;

/* Since 1.1. A context whose struct_size is at least this record's is the start of one. */
typedef struct TabiContextEx {
  TabiContext base;
  const TabiCancellation* cancellation; /* may be null */
  TabiHandle run_options;               /* an engine's own; its pointer may be null */
} TabiContextEx;

/* Since 1.2. Works on the indices from `begin` up to `end`. Returns as a TabiCall does. */
typedef TabiError* (*TabiLoopBody)(void* state, int64_t begin, int64_t end, int32_t part);

/* Since 1.2. */
typedef struct TabiThreads {
  size_t struct_size;
  int32_t count; /* at least 1 */
  /* Splits [0, n), calls `body` on each piece, and returns when all have: null, or one of their
     errors. Pieces that run at once have different parts, below `count`. Called from inside a
     body, it makes one call on that thread, with that body's part. */
  TabiError* (*parallel_for)(const struct TabiThreads* self, int64_t n, TabiLoopBody body,
                             void* state);
} TabiThreads;

/* Since 1.2. Memory on the call's device, from which the callee cuts its scratch. */
typedef struct TabiWorkspace {
  void* data; /* null if there is none */
  size_t size;
} TabiWorkspace;

/* Since 1.2. A longer TabiContextEx, known by its struct_size in the same way. */
typedef struct TabiContextEx2 {
  TabiContext base;
  const TabiCancellation* cancellation;
  TabiHandle run_options;
  const TabiThreads* threads; /* may be null */
  TabiWorkspace workspace;
} TabiContextEx2;

/* Returns null, or an error that the caller releases. Never throws. `context` may be null.

   Arguments are borrowed: the callee retains what it keeps. Results are the caller's to release,
   and there are none to release after an error. On entry each result cell is one of:
   - TABI_NULL: the callee stores a number or a counted value.
   - TABI_LIST with TABI_DESTINATION: the callee fills its items by these same rules, or
     overwrites the cell.
   - TABI_NULL with TABI_DESTINATION: as.tensor is a row-major buffer on offer, which shares no
     memory with the rest of the call. If the result has its type, shape and device, the callee may
     write it there and set `kind` to TABI_TENSOR.
   - TABI_NULL with TABI_IN_PLACE: the same, but the buffer starts where one argument does, which
     the caller lets be overwritten. It has that argument's shape, or for a function with
     TABI_FUNCTION_WRITES_IN_PLACE its strides. A callee takes it only if it reads no element after
     overwriting it, and then also sets `flags` to TABI_DESTINATION.
   - TABI_NULL with TABI_ALIASED, only for a function with TABI_FUNCTION_MAY_ALIAS: the same, but
     the buffer meets arguments in any way. A callee takes it only as its "may_alias" allows. */
typedef TabiError* (*TabiCall)(void* state, const TabiContext* context, const TabiValue* args,
                               size_t arg_count, TabiValue* results, size_t result_count);

enum {
  /* The function holds its arguments and results to its signature, fills the lists of fixed length
     that the caller laid out, and returns lists that can change only in "unknown" slots. Callers
     check on behalf of a function without this flag. */
  TABI_FUNCTION_CHECKED = 1 << 0,
  /* The signature's "i8" suits both i8 and u8, and so on for each width. */
  TABI_FUNCTION_SIGNLESS = 1 << 1,
  /* The signature's dim names are for show and are not enforced. */
  TABI_FUNCTION_LOOSE_DIMS = 1 << 2,
  /* The function has no signature, and takes a dict with its keys in place of its sorted values. */
  TABI_FUNCTION_TAKES_DICTS = 1 << 3,
  /* Since 1.1. The function writes results in place, and looks at the strides of a buffer on offer.
     That may then have any by which it does not overlap itself. */
  TABI_FUNCTION_WRITES_IN_PLACE = 1 << 4,
  /* Since 1.1. The function is checked, and both its entries take tentative calls. */
  TABI_FUNCTION_TENTATIVE = 1 << 5,
  /* Since 1.2. A result has "may_alias". */
  TABI_FUNCTION_MAY_ALIAS = 1 << 6,
  /* Since 1.2. The function may use the context's threads. A host need not look them up for any
     other. */
  TABI_FUNCTION_THREADS = 1 << 7,
  /* Since 1.2. If the function before it in its module has the same name, this is an overload of
     that, to be tried if that refuses the arguments or declines TABI_TENTATIVE. */
  TABI_FUNCTION_OVERLOAD = 1 << 8,
  /* Since 1.2. On a GPU, the function only puts work on the context's stream and never waits for
     it, so a graph can hold its calls. */
  TABI_FUNCTION_CAPTURABLE = 1 << 9
};

/* A call is tentative if this is added to its `arg_count`. The function may then do nothing and
   return TABI_DECLINED, which is no object. Its checked entry does so in place of refusing an
   argument. */
#define TABI_TENTATIVE ((size_t)1 << 32)
/* Or this, for a tentative call in which the cells of all the "out" results hold the caller's own
   tensors and lists, borrowed as arguments are. The function checks those as it does arguments,
   writes to them and leaves the cells as they are. It declines any that is read-only, which the
   trusted entry takes on trust, or that shares memory with the rest of the call. */
#define TABI_TENTATIVE_INTO ((size_t)3 << 32)
#define TABI_DECLINED ((TabiError*)1)

typedef struct TabiFunction {
  size_t struct_size;
  const char* name;
  const char* signature; /* JSON reflection; may be null */
  TabiCall call;
  void* state;
  size_t result_count; /* cells that `call` fills */
  uint64_t flags;      /* the first field that a record may leave out */
  /* Null, or a checked function again, for a caller that vouches for the counts and the context,
     has laid out every record of the results, and passes only values that fit their slots but for
     this: a string, tensor or handle may be null, and nothing is known of dicts, "unknown" slots,
     data pointers, strides that are free, dynamic extents, or what values must share; nor of
     anything that 1.1 adds to signatures. */
  TabiCall trusted;
} TabiFunction;

/* Since 1.2. A call that has been checked. `run(state)` makes it, any number of times and on one
   thread at a time, and returns as a TabiCall does. */
typedef struct TabiPrepared {
  TabiObject object;
  TabiError* (*run)(void* state);
  void* state;
  size_t state_size; /* unless it is 0, `run` also takes a copy of the state, aligned to 8 bytes */
} TabiPrepared;

/* Since 1.2. Does all that a TabiCall does before the kernel runs, which includes giving each array
   result its memory, and sets `*prepared`. Each run then writes to that memory, and stores each
   number in its cell. The caller keeps the context, the arguments and the results as they are until
   it has released `*prepared`. It may do nothing and return TABI_DECLINED. */
typedef TabiError* (*TabiPrepare)(void* state, const TabiContext* context, const TabiValue* args,
                                  size_t arg_count, TabiValue* results, size_t result_count,
                                  TabiPrepared** prepared);

/* Since 1.2. A function whose struct_size is at least this record's is the start of one. */
typedef struct TabiFunctionEx {
  TabiFunction base;
  TabiPrepare prepare; /* may be null */
} TabiFunctionEx;

/* Plugins */

typedef struct TabiModule {
  size_t struct_size;
  uint32_t abi_major;
  uint32_t abi_minor;
  const TabiFunction* const* functions;
  size_t function_count;
} TabiModule;

/* A plugin defines `TABI_PLUGIN_API const TabiModule* tabi_module(void)`. What it returns lives as
   long as the process. */
#define TABI_MODULE_SYMBOL "tabi_module"
typedef const TabiModule* (*TabiModuleEntry)(void);

/* Layout. C99 has no static_assert, so a false condition makes an array of size -1. */

#define TABI_PIN(name, condition) typedef char tabi_pin_##name[(condition) ? 1 : -1]
TABI_PIN(value, sizeof(TabiValue) == 16 && offsetof(TabiValue, flags) == 4 &&
                    offsetof(TabiValue, as) == 8);
TABI_PIN(records, offsetof(TabiStringObject, string) == sizeof(TabiObject) &&
                      offsetof(TabiTensorObject, tensor) == sizeof(TabiObject) &&
                      offsetof(TabiListObject, list) == sizeof(TabiObject) &&
                      offsetof(TabiHandleObject, handle) == sizeof(TabiObject));
#if UINTPTR_MAX == UINT64_MAX
TABI_PIN(object, sizeof(TabiObject) == 16 && offsetof(TabiObject, destroy) == 8);
TABI_PIN(string, sizeof(TabiString) == 16 && offsetof(TabiString, size) == 8);
TABI_PIN(list, sizeof(TabiListObject) == 40 && offsetof(TabiList, size) == 8 &&
                   offsetof(TabiListObject, reserve) == 32);
TABI_PIN(handle, sizeof(TabiHandle) == 16 && offsetof(TabiHandle, pointer) == 8);
TABI_PIN(error, sizeof(TabiError) == 40 && offsetof(TabiError, code) == 16 &&
                    offsetof(TabiError, path) == 24 && offsetof(TabiError, message) == 32);
TABI_PIN(stream_order, sizeof(TabiStreamOrder) == 32 && offsetof(TabiStreamOrder, begin) == 16);
TABI_PIN(ordered_tensor, offsetof(TabiOrderedTensorObject, self) == 64 &&
                             offsetof(TabiOrderedTensorObject, order) == 72);
TABI_PIN(allocator, sizeof(TabiAllocator) == 32 && offsetof(TabiAllocator, allocate) == 8 &&
                        offsetof(TabiAllocator, copy) == 16 &&
                        offsetof(TabiAllocator, convert) == 24);
TABI_PIN(context, sizeof(TabiContext) == 32 && offsetof(TabiContext, device) == 8 &&
                      offsetof(TabiContext, stream) == 16 &&
                      offsetof(TabiContext, allocator) == 24);
TABI_PIN(cancellation,
         sizeof(TabiCancellation) == 16 && offsetof(TabiCancellation, is_cancelled) == 8);
TABI_PIN(context_ex, sizeof(TabiContextEx) == 56 && offsetof(TabiContextEx, cancellation) == 32 &&
                         offsetof(TabiContextEx, run_options) == 40);
TABI_PIN(threads, sizeof(TabiThreads) == 24 && offsetof(TabiThreads, count) == 8 &&
                      offsetof(TabiThreads, parallel_for) == 16);
TABI_PIN(context_ex2, sizeof(TabiContextEx2) == 80 && offsetof(TabiContextEx2, threads) == 56 &&
                          offsetof(TabiContextEx2, workspace) == 64);
TABI_PIN(prepared, sizeof(TabiPrepared) == 40 && offsetof(TabiPrepared, state) == 24);
TABI_PIN(function_ex, sizeof(TabiFunctionEx) == 72 && offsetof(TabiFunctionEx, prepare) == 64);
TABI_PIN(function,
         sizeof(TabiFunction) == 64 && offsetof(TabiFunction, name) == 8 &&
             offsetof(TabiFunction, signature) == 16 && offsetof(TabiFunction, call) == 24 &&
             offsetof(TabiFunction, state) == 32 && offsetof(TabiFunction, result_count) == 40 &&
             offsetof(TabiFunction, flags) == 48 && offsetof(TabiFunction, trusted) == 56);
TABI_PIN(module, sizeof(TabiModule) == 32 && offsetof(TabiModule, abi_major) == 8 &&
                     offsetof(TabiModule, abi_minor) == 12 &&
                     offsetof(TabiModule, functions) == 16 &&
                     offsetof(TabiModule, function_count) == 24);
#endif
#undef TABI_PIN
#undef TABI_ABI_INLINE

/* NOLINTEND(modernize-*) */

#ifdef __cplusplus
}
#endif

#endif
