/* A plugin in plain C. It makes no checks of its own, so its callers make them. */
#include <stdlib.h>
#include <tabi/abi.h>

#ifndef ABI_MAJOR
#define ABI_MAJOR TABI_ABI_MAJOR
#endif
#ifndef ABI_MINOR
#define ABI_MINOR 0
#endif
#ifndef SECOND_FUNCTION
#define SECOND_FUNCTION scale_function
#endif

typedef struct {
  TabiTensorObject head;
  int64_t length;
  float data[];
} Vector;

static void destroy(TabiObject* object) { free(object); }

/* The plugin keeps a reference, so these are never destroyed. */
static TabiError zero = {{1, NULL}, TABI_ERROR_RANGE, "args.by", "by must not be 0"};
static TabiError no_memory = {{1, NULL}, TABI_ERROR_NO_MEMORY, NULL, "out of memory"};

static TabiError* fail(TabiError* error) {
  tabi_retain(&error->object);
  return error;
}

static TabiError* scale(void* state, const TabiContext* context, const TabiValue* args,
                        size_t arg_count, TabiValue* results, size_t result_count) {
  (void)state, (void)context, (void)arg_count, (void)result_count;
  const DLTensor* x = args[0].as.tensor;
  const float* in = (const float*)((const char*)x->data + x->byte_offset);
  if (args[1].as.real == 0) return fail(&zero);

  Vector* y = malloc(sizeof(Vector) + ((size_t)x->shape[0] * sizeof(float)));
  if (y == NULL) return fail(&no_memory);
  y->length = x->shape[0];
  y->head =
      (TabiTensorObject){{1, destroy}, {y->data, {kDLCPU, 0}, 1, x->dtype, &y->length, NULL, 0}};
  for (int64_t i = 0; i < y->length; ++i) y->data[i] = (float)args[1].as.real * in[i];
  results[0] = (TabiValue){TABI_TENSOR, TABI_COUNTED, {.tensor = &y->head.tensor}};
  return NULL;
}

static TabiError* add(void* state, const TabiContext* context, const TabiValue* args,
                      size_t arg_count, TabiValue* results, size_t result_count) {
  (void)state, (void)context, (void)arg_count, (void)result_count;
  results[0] = (TabiValue){TABI_INT, 0, {.integer = args[0].as.integer + args[1].as.integer}};
  return NULL;
}

const TabiFunction scale_function = {.struct_size = sizeof(TabiFunction),
                                     .name = "scale",
                                     .signature =
                                         "{\"a\": [[\"named\", \"x\", [\"ndarray\", \"f32\", 1, "
                                         "\"n\"]], [\"named\", \"by\", \"f32\"]],"
                                         " \"r\": [[\"ndarray\", \"f32\", 1, \"n\"]]}",
                                     .call = scale,
                                     .result_count = 1};

/* With no signature, and a record that ends before its flags. */
static const TabiFunction add_function = {.struct_size = offsetof(TabiFunction, flags),
                                          .name = "add",
                                          .call = add,
                                          .result_count = 1,
                                          .flags = ~(uint64_t)0};

TABI_PLUGIN_API const TabiModule* tabi_module(void) {
  static const TabiFunction* const functions[] = {&add_function, &SECOND_FUNCTION};
  static const TabiModule module = {sizeof(TabiModule), ABI_MAJOR, ABI_MINOR, functions, 2};
  return &module;
}
