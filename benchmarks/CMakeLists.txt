tabi_own_plugin(bench_callees callees.cpp by_hand.cpp)
add_executable(bench_calls main.cpp callers.cpp "${PROJECT_SOURCE_DIR}/tests/support/allocations.cpp")
target_include_directories(bench_calls PRIVATE "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(bench_calls PRIVATE tabi_develop)
# So that the plugin's allocations are counted too.
set_target_properties(bench_calls PROPERTIES ENABLE_EXPORTS ON)

add_custom_target(run_benchmarks COMMAND bench_calls $<TARGET_FILE:bench_callees> USES_TERMINAL)
