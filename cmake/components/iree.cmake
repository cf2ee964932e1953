set(needs "IREE's C runtime: add it with add_subdirectory first, or set IREERuntime_DIR")
if(NOT TARGET iree_runtime_unified)
  find_package(Threads QUIET GLOBAL)
  find_package(IREERuntime QUIET CONFIG GLOBAL)
endif()
if(TARGET iree_runtime_unified)
  _tabi_component(iree iree_io_formats_parser_registry iree_io_parameter_index_provider
                  iree_modules_io_parameters_parameters iree_runtime_unified)
endif()
