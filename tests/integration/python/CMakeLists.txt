# The Python package, as installed from its wheel.

tabi_own_plugin(package_plugin plugin.cpp)
set_target_properties(package_plugin PROPERTIES OUTPUT_NAME plugin)
tabi_own_plugin(package_described described.cpp)
tabi_own_plugin(package_resources resources.cpp)
tabi_own_plugin(package_library library.cpp)
add_dependencies(package_plugin tabi_wheel package_described package_library package_resources)

tabi_own_components(found "the tests of the Python package" onnxruntime python torch)
if(NOT found OR NOT TABI_BUILD_EXAMPLES)
  return()
endif()

if(TARGET cuda_model_driver)
  set(model "CUDA_MODEL=$<TARGET_FILE:cuda_model_driver>")
endif()
if(TARGET tvm_ffi_library)
  set(overlay "OVERLAY=$<TARGET_FILE:tvm_ffi_library>")
endif()
tabi_add_pytest(package ${model} ${overlay} "PYTHONPATH=${tabi_site}" "PLUGIN=$<TARGET_FILE:package_plugin>" CXX=g++
                "DESCRIBED=$<TARGET_FILE:package_described>" "RESOURCES=$<TARGET_FILE:package_resources>"
                "LIBRARY=$<TARGET_FILE:package_library>"
                "EXTENSION=$<TARGET_FILE:python_kernels>" "TORCHINDUCTOR_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/inductor"
                "ONNXRUNTIME_OPS=$<TARGET_FILE:onnxruntime_ops>" "ENGINE=$<TARGET_FILE:hosts_engine>")

# It only has to compile.
add_library(package_declarations OBJECT declarations.cpp)
target_include_directories(package_declarations PRIVATE "${PROJECT_SOURCE_DIR}/python/src")
tabi_use_xla_headers(package_declarations)
target_link_libraries(package_declarations PRIVATE tabi_develop tabi::torch)
