tabi_own_components(found "the Python benchmark" python tvm_ffi)
if(NOT found)
  return()
endif()
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
tabi_ask_python(nanobind_ROOT "import nanobind; print(nanobind.cmake_dir())")
find_package(nanobind REQUIRED CONFIG)

tabi_own_plugin(with_tabi with_tabi.cpp ../calls/callees.cpp ../calls/result_callees.cpp)
target_link_libraries(with_tabi PRIVATE tabi::python)
tabi_own_plugin(with_tvm_ffi with_tvm_ffi.cpp)
target_link_libraries(with_tvm_ffi PRIVATE tabi::tvm_ffi)
# NOMINSIZE leaves the optimisation level as it is for the other two.
nanobind_add_module(with_nanobind NOMINSIZE NB_SUPPRESS_WARNINGS with_nanobind.cpp)
target_link_libraries(with_nanobind PRIVATE tabi_develop)

set_target_properties(with_tabi with_tvm_ffi with_nanobind PROPERTIES PREFIX "" CXX_VISIBILITY_PRESET hidden)
tabi_benchmark(python "${tabi_python}" -B "${CMAKE_CURRENT_SOURCE_DIR}/compare.py"
               $<TARGET_FILE:with_tabi> $<TARGET_FILE:with_tvm_ffi> $<TARGET_FILE:with_nanobind>)

tabi_own_plugin(python_growth growth.cpp)
target_link_libraries(python_growth PRIVATE tabi::python)
tabi_benchmark(python_growth "${tabi_python}" -B "${CMAKE_CURRENT_SOURCE_DIR}/growth.py" $<TARGET_FILE:python_growth>)
