/* Calls the C++ plugin from plain C. */
#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

#include <stdio.h>
#include <string.h>
#include <tabi/abi.h>

#define REQUIRE(condition) \
  if (!(condition)) return printf("line %d: %s\n", __LINE__, #condition), 1

static const TabiFunction* find(const char* path, const char* name) {
#ifdef _WIN32
  HMODULE library = LoadLibraryA(path);
  FARPROC symbol = library != NULL ? GetProcAddress(library, TABI_MODULE_SYMBOL) : NULL;
#else
  void* library = dlopen(path, RTLD_NOW);
  void* symbol = library != NULL ? dlsym(library, TABI_MODULE_SYMBOL) : NULL;
#endif
  TabiModuleEntry entry = NULL;
  memcpy((void*)&entry, (const void*)&symbol, sizeof entry);
  const TabiModule* module = entry != NULL ? entry() : NULL;
  for (size_t i = 0;
       module != NULL && module->abi_major == TABI_ABI_MAJOR && i < module->function_count; ++i) {
    if (strcmp(module->functions[i]->name, name) == 0) return module->functions[i];
  }
  return NULL;
}

int main(int argc, char** argv) {
  REQUIRE(argc == 2);
  const TabiFunction* describe = find(argv[1], "describe");
  REQUIRE(describe != NULL && (describe->flags & TABI_FUNCTION_CHECKED) != 0);

  float data[] = {1, 2, 3};
  int64_t length = 3;
  DLTensor x = {data, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &length, NULL, 0};
  TabiString word = {"hello", 5};
  TabiValue fields[] = {{TABI_TENSOR, TABI_READ_ONLY, {.tensor = &x}},
                        {TABI_FLOAT, 0, {.real = 2}}};
  TabiValue words[] = {{TABI_STRING, 0, {.string = &word}}};
  TabiList lists[] = {{fields, 2}, {words, 1}};
  const TabiValue args[] = {{TABI_LIST, 0, {.list = &lists[0]}},
                            {TABI_LIST, 0, {.list = &lists[1]}}};

  TabiValue results[2] = {{0}, {0}};
  REQUIRE(describe->call(describe->state, NULL, args, 2, results, 2) == NULL);
  REQUIRE(results[0].kind == TABI_TENSOR && ((float*)results[0].as.tensor->data)[2] == 6);
  REQUIRE(results[1].kind == TABI_STRING && memcmp(results[1].as.string->data, "hello", 5) == 0);
  tabi_release(tabi_object_of(&results[0]));
  tabi_release(tabi_object_of(&results[1]));

  x.dtype.code = kDLInt;
  memset(results, 0, sizeof results);
  TabiError* error = describe->call(describe->state, NULL, args, 2, results, 2);
  REQUIRE(error != NULL && error->code == TABI_ERROR_TYPE && strcmp(error->path, "args[0].x") == 0);
  puts(error->message);
  tabi_release(&error->object);
  return 0;
}
