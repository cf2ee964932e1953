tabi_require(Catch2)
find_package(Threads REQUIRED)
set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)

include_directories(. unit integration)
include(integration/manual/snippets.cmake)
add_subdirectory(support/plugins)
add_subdirectory(compile_fail)

# The folders of unit mirror those of the headers. What is at its top crosses them all.
set(tests bind/bind bind/contract bind/infer bind/overload bind/some_results call/alias call/in_place call/into call/out call/scratch
          check/checker check/disjoint check/either check/fast_check check/faults
          check/pattern check/solver check/where
          convert/conversion convert/copy core/batch core/cancellation core/context core/dlpack core/element core/overlap
          core/parallel core/result core/value descriptors/dims dynamic/dynamic dynamic/prepared
          kernels/attention kernels/cache kernels/matmul kernels/norm kernels/routing kernels/sequence
          marshal/marshal marshal/wide module/abi module/module module/safetensors
          reflect/declaration signature/signature signature/walk trace/recording trace/trace typed/annotations
          typed/call typed/cost typed/entries typed/into_paths
          views/ndarray format growth lifetime limits manual/manual threads)
list(TRANSFORM tests PREPEND unit/)
list(TRANSFORM tests REPLACE "^unit/(kernels|manual)/" "integration/\\1/")
set(TABI_TEST_TOPICS "" CACHE STRING "The *_test.cpp to build, such as bind;call. All if empty")
if(TABI_TEST_TOPICS)
  list(JOIN TABI_TEST_TOPICS | chosen)
  list(FILTER tests INCLUDE REGEX "(^|/)(${chosen})$")
endif()
list(TRANSFORM tests REPLACE ".*/" "" OUTPUT_VARIABLE topics)
list(TRANSFORM tests APPEND _test.cpp OUTPUT_VARIABLE sources)
add_library(test_allocations OBJECT support/allocations.cpp)
target_link_libraries(test_allocations PRIVATE tabi_develop)
add_executable(tabi_tests ${sources})
target_link_libraries(tabi_tests PRIVATE tabi_develop tabi::format tabi_Catch2 test_allocations Threads::Threads)
target_compile_definitions(tabi_tests PRIVATE 
  "TABI_TEST_PLUGIN_PREFIX=\"$<TARGET_FILE_DIR:cpp_plugin>/${CMAKE_SHARED_MODULE_PREFIX}\""
  "TABI_TEST_PLUGIN_SUFFIX=\"${CMAKE_SHARED_MODULE_SUFFIX}\"")
# The headers take longer to compile than the tests, so several files share them.
set_target_properties(tabi_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
if(MINGW)  # whose object files hold at most 10 MB of section names
  set_target_properties(tabi_tests PROPERTIES UNITY_BUILD OFF)
  set_source_files_properties(integration/kernels/attention_test.cpp integration/kernels/matmul_test.cpp
                              PROPERTIES COMPILE_OPTIONS -O1)
endif()
set_source_files_properties(unit/convert/conversion_test.cpp integration/manual/manual_test.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
tabi_own_plugin(manual_plugin ../examples/score/kernels.cpp)
target_compile_definitions(tabi_tests PRIVATE "TABI_TEST_SCORE=\"$<TARGET_FILE:manual_plugin>\"")
add_dependencies(tabi_tests test_plugins manual_plugin)
foreach(topic IN LISTS topics)
  set(runner tabi_tests)
  if(topic STREQUAL "limits" AND CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT CMAKE_CROSSCOMPILING
     AND NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
    set(runner sh -c [[ulimit -v 1048576 && ulimit -s 256 && exec "$0" "$@"]] $<TARGET_FILE:tabi_tests>)
  endif()
  add_test(NAME ${topic} COMMAND ${runner} --filenames-as-tags "[#${topic}_test]")
endforeach()

add_executable(c_caller unit/module/c_caller.c)
target_link_libraries(c_caller PRIVATE tabi_develop_headers)
if(CMAKE_CXX_FLAGS MATCHES -fsanitize)  # the plugin needs the C++ part of their runtime
  set_target_properties(c_caller PROPERTIES LINKER_LANGUAGE CXX)
endif()
add_test(NAME c_caller COMMAND c_caller $<TARGET_FILE:cpp_plugin>)

tabi_own_plugin(platform_plugin integration/platforms/plugin.cpp)
add_executable(platform_host integration/platforms/host.cpp)
target_link_libraries(platform_host PRIVATE tabi_develop tabi::format)
add_test(NAME platform COMMAND platform_host $<TARGET_FILE:platform_plugin>)

# What other platforms run.
add_custom_target(core_tests)
add_dependencies(core_tests tabi_tests c_caller platform_host platform_plugin)
set_tests_properties(${topics} c_caller platform PROPERTIES LABELS core)

if(NOT TABI_NO_EXCEPTIONS)
  add_executable(checked_indices unit/views/checked_indices.cpp)
  target_link_libraries(checked_indices PRIVATE tabi_develop)
  add_test(NAME checked_indices COMMAND checked_indices)
endif()

# One program of a header-only file and a compiled one. .ci/platforms builds it with other compilers too.
add_library(twice_first OBJECT integration/twice.cpp)
target_compile_definitions(twice_first PRIVATE PART=1)
set_target_properties(twice_first PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
add_executable(twice integration/twice.cpp)
target_link_libraries(twice_first PRIVATE tabi_develop_headers tabi::format)
target_link_libraries(twice PRIVATE tabi_develop tabi::format twice_first)
if(TABI_TEST_FRAMEWORKS)
  add_test(NAME twice COMMAND twice)
else()
  set_target_properties(twice twice_first PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

set(TABI_EXTRA_CORPUS "" CACHE FILEPATH "More signatures to test, in the form of tests/unit/reflect/data/signatures.jsonl")
set(corpora "${CMAKE_CURRENT_SOURCE_DIR}/unit/reflect/data/signatures.jsonl" ${TABI_EXTRA_CORPUS})
add_executable(corpus unit/reflect/corpus.cpp)
target_link_libraries(corpus PRIVATE tabi_develop)
add_custom_command(OUTPUT corpus_types.cpp COMMAND corpus corpus_types.cpp ${corpora} DEPENDS corpus ${corpora})
add_executable(corpus_types corpus_types.cpp)
target_link_libraries(corpus_types PRIVATE tabi_develop)
add_test(NAME corpus COMMAND corpus_types)

add_subdirectory(unit/interop/cuda)  # whose model others use
add_subdirectory(unit/convert)
add_subdirectory(unit/engines)
add_subdirectory(fuzz)
add_subdirectory(unit/interop)
add_subdirectory(unit/interop/python)
if(TABI_TEST_FRAMEWORKS)
  add_subdirectory(integration/frameworks)
  add_subdirectory(integration/manual)
  add_subdirectory(integration/python)
  add_subdirectory(integration/testing)
  add_subdirectory(integration/tools)
  add_subdirectory(unit/module)
  add_subdirectory(unit/trace)
else()
  message(STATUS "skipped: the tests against NumPy, PyTorch, safetensors and iree.runtime (use the preset full)")
endif()
