// Weights that a module reads from files of their own.
#pragma once

#include <iree/io/formats/parser_registry.h>
#include <iree/io/parameter_index_provider.h>
#include <iree/modules/io/parameters/module.h>
#include <iree/runtime/api.h>

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "tabi/engines/iree/runtime.hpp"

namespace tabi::inline v3 {

/// A file of weights: `.irpa`, `.safetensors` or `.gguf`. Several files may have one scope, which
/// may be empty.
struct IreeParameters {
  std::string scope;
  std::string path;
};

namespace detail {

using IreeIndex = IreeOwner<iree_io_parameter_index_t, iree_io_parameter_index_release>;

// The index keeps the file open.
inline TabiError* index_parameters(IreeIndex& index, const std::string& path) {
  const iree_allocator_t allocator = iree_allocator_system();
  const iree_string_view_t name = iree_make_cstring_view(path.c_str());
  IreeOwner<iree_io_file_handle_t, iree_io_file_handle_release> file;
  TabiError* error = check_file(path);
  if (error == nullptr && index.get() == nullptr)
    error = error_of(iree_io_parameter_index_create(allocator, index.out()));
  if (error == nullptr)
    error = error_of(iree_io_file_handle_open(IREE_IO_FILE_MODE_READ, name, allocator, file.out()));
  if (error == nullptr)
    error = error_of(iree_io_parse_file_index(name, file.get(), index.get(), allocator));
  return error != nullptr ? fail_in(path, error) : nullptr;
}

// Before the module that reads them.
inline TabiError* append_parameters(iree_runtime_session_t* session,
                                    const std::vector<IreeParameters>& files) {
  std::map<std::string, IreeIndex> scopes;
  for (const auto& [scope, path] : files) {
    if (TabiError* error = index_parameters(scopes[scope], path)) return error;
  }
  std::deque<IreeOwner<iree_io_parameter_provider_t, iree_io_parameter_provider_release>> owners;
  std::vector<iree_io_parameter_provider_t*> providers;
  for (const auto& [scope, index] : scopes) {
    if (TabiError* error = error_of(iree_io_parameter_index_provider_create(
            {scope.data(), scope.size()}, index.get(),
            IREE_IO_PARAMETER_INDEX_PROVIDER_DEFAULT_MAX_CONCURRENT_OPERATIONS,
            iree_allocator_system(), owners.emplace_back().out()))) {
      return error;
    }
    providers.push_back(owners.back().get());
  }
  IreeOwner<iree_vm_module_t, iree_vm_module_release> module;
  TabiError* error = error_of(iree_io_parameters_module_create(
      iree_runtime_instance_vm_instance(iree_runtime_session_instance(session)), providers.size(),
      providers.data(), iree_allocator_system(), module.out()));
  return error != nullptr ? error
                          : error_of(iree_runtime_session_append_module(session, module.get()));
}

}  // namespace detail
}  // namespace tabi::inline v3
