# tabi finds the driver by its name, so any process that has loaded this one uses the model.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT CMAKE_CROSSCOMPILING)
  add_library(cuda_model_driver SHARED EXCLUDE_FROM_ALL model/driver.cpp)
  target_link_libraries(cuda_model_driver PRIVATE tabi_develop_headers)
  target_include_directories(cuda_model_driver INTERFACE .)
  set_target_properties(cuda_model_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY model)
endif()

set(what "the CUDA tests")
include(language.cmake)
if(NOT found)
  return()
endif()

add_executable(cuda_test cuda_test.cu)
target_link_libraries(cuda_test PRIVATE tabi::cuda)
target_include_directories(cuda_test SYSTEM PRIVATE "${tabi_snippets}")
add_test(NAME cuda.no_gpu COMMAND cuda_test no_gpu)
set_tests_properties(cuda.no_gpu PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=-1)

set(names memory strides casts tuned calls streams lifetimes graph prepared)
foreach(name IN LISTS names)
  add_test(NAME cuda.${name} COMMAND cuda_test ${name})
  set_tests_properties(cuda.${name} PROPERTIES LABELS gpu SKIP_RETURN_CODE 77)
endforeach()

add_test(NAME cuda.ptx COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/check_ptx" "${CMAKE_CUDA_COMPILER}"
         "-I${PROJECT_SOURCE_DIR}/include" "-I$<JOIN:$<TARGET_PROPERTY:tabi_dlpack,INTERFACE_INCLUDE_DIRECTORIES>;.,;-I>" COMMAND_EXPAND_LISTS)

if(TARGET cuda_model_driver)
  # It has CUDA's headers, and the model in place of its library.
  add_library(cuda_model SHARED model/runtime.cpp)
  target_link_libraries(cuda_model PUBLIC tabi_develop_headers cuda_model_driver)
  target_include_directories(cuda_model SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})

  add_executable(cuda_model_test model_test.cpp per_thread.cpp)
  target_link_libraries(cuda_model_test PRIVATE tabi_develop tabi_Catch2 cuda_model)
  add_test(NAME cuda.model COMMAND cuda_model_test)

  add_executable(cuda_test_on_model on_model.cpp)
  target_link_libraries(cuda_test_on_model PRIVATE tabi_develop cuda_model)
  foreach(name IN LISTS names)
    add_test(NAME cuda.model.${name} COMMAND cuda_test_on_model ${name})
  endforeach()

  # examples/CMakeLists.txt has their test.
  add_executable(engine_on_model engine_main_on_model.cpp)
  add_library(engine_kernels_on_model MODULE engine_plugin_on_model.cpp)
  target_link_libraries(engine_on_model PRIVATE tabi_develop cuda_model)
  target_link_libraries(engine_kernels_on_model PRIVATE tabi_develop cuda_model)
endif()
