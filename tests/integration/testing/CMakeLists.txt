# tabi.testing, as installed from the wheel, and the examples' kernels under it.

if(NOT TABI_BUILD_EXAMPLES OR NOT TARGET tabi_wheel)
  message(STATUS "skipped: the tests of tabi.testing, for want of the examples and the Python package")
  return()
endif()

tabi_own_plugin(testing_kernels right.cpp wrong.cpp)
tabi_own_plugin(testing_examples examples.cpp)
tabi_own_plugin(testing_contracts contracts.cpp)
set_target_properties(testing_kernels PROPERTIES UNITY_BUILD ON)
add_dependencies(testing_kernels tabi_wheel starter_kernels)

set(examples engine_kernels kernels meter1 score_plugin starter_kernels testing_examples)
list(TRANSFORM examples REPLACE ".+" "\\0=$<TARGET_FILE:\\0>")
tabi_add_pytest(testing "PYTHONPATH=${tabi_site}" TABI=$<TARGET_FILE:tabi_tool> KERNELS=$<TARGET_FILE:testing_kernels>
                CONTRACTS=$<TARGET_FILE:testing_contracts> ${examples})

# The index and the shape reach printf, before the trap.
if(TARGET tabi::cuda AND CUDAToolkit_NVCC_EXECUTABLE)
  add_test(NAME checked_indices.cuda COMMAND_EXPAND_LISTS
           COMMAND "${CUDAToolkit_NVCC_EXECUTABLE}" -std=c++20 --Werror=all-warnings -ptx -x cu -o /dev/stdout
                   "-I${PROJECT_SOURCE_DIR}/include" "-I$<JOIN:$<TARGET_PROPERTY:tabi_dlpack,INTERFACE_INCLUDE_DIRECTORIES>,;-I>"
                   "${PROJECT_SOURCE_DIR}/tests/unit/views/checked_indices.cpp")
  set_tests_properties(checked_indices.cuda PROPERTIES PASS_REGULAR_EXPRESSION "= {116, 97, 98, 105, 58.*call.*vprintf.*trap")
endif()
