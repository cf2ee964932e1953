set(what "the CUDA tests")
include(language.cmake)
if(NOT found)
  return()
endif()

add_executable(cuda_test cuda_test.cu)
target_link_libraries(cuda_test PRIVATE tabi::cuda)
target_include_directories(cuda_test SYSTEM PRIVATE "${tabi_snippets}")

# It has CUDA's headers, and a model in place of its library.
add_executable(cuda_model_test model_test.cpp model.cpp per_thread.cpp)
target_link_libraries(cuda_model_test PRIVATE tabi_develop tabi_Catch2)
target_include_directories(cuda_model_test SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
add_test(NAME cuda.model COMMAND cuda_model_test)

add_test(NAME cuda.no_gpu COMMAND cuda_test no_gpu)
set_tests_properties(cuda.no_gpu PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=-1)
foreach(name IN ITEMS memory strides casts calls streams graph)
  add_test(NAME cuda.${name} COMMAND cuda_test ${name})
  set_tests_properties(cuda.${name} PROPERTIES LABELS gpu SKIP_RETURN_CODE 77)
endforeach()

# Here a test that finds no GPU fails.
add_custom_target(run_gpu_tests
                  COMMAND "${CMAKE_COMMAND}" -E env TABI_REQUIRE_GPU=1 "${CMAKE_CTEST_COMMAND}"
                          --test-dir "${PROJECT_BINARY_DIR}" -L gpu --output-on-failure
                  USES_TERMINAL)
add_dependencies(run_gpu_tests cuda_test)
