tabi_own_plugin(attention attention/plugin.cpp)
add_executable(attention_engine attention/engine.cpp)
target_link_libraries(attention_engine PRIVATE tabi_develop)

add_custom_target(run_demo COMMAND attention_engine $<TARGET_FILE:attention> USES_TERMINAL)

tabi_own_plugin(kernels score/kernels.cpp)
add_executable(score_engine score/engine.cpp)
target_link_libraries(score_engine PRIVATE tabi_develop)

foreach(name int4_matmul paged_attention rms_norm)
  add_executable(${name}_example ${name}/${name}.cpp)
  set_target_properties(${name}_example PROPERTIES OUTPUT_NAME ${name})
  target_link_libraries(${name}_example PRIVATE tabi_develop)
  if(TABI_BUILD_TESTS)
    add_test(NAME example.${name} COMMAND ${name}_example)
  endif()
endforeach()

find_package(Threads REQUIRED)
add_executable(server server/server.cpp)
target_link_libraries(server PRIVATE tabi_develop Threads::Threads)
foreach(version 1 2)
  tabi_own_plugin(meter${version} server/plugin.cpp)
  target_compile_definitions(meter${version} PRIVATE VERSION=${version})
endforeach()

add_subdirectory(cuda)
add_subdirectory(embed)
add_subdirectory(engines)
add_subdirectory(generate)
add_subdirectory(hosts)
add_subdirectory(onnx)
add_subdirectory(replay)

add_executable(inspect inspect/inspect.cpp)
target_link_libraries(inspect PRIVATE tabi_tool_library)

if(TABI_BUILD_TESTS)
  add_test(NAME example.inspect COMMAND "${CMAKE_COMMAND}" -DINSPECT=$<TARGET_FILE:inspect>
           -DPLUGIN=$<TARGET_FILE:kernels> -P "${PROJECT_SOURCE_DIR}/tests/inspect.cmake")
  add_test(NAME example.attention COMMAND attention_engine $<TARGET_FILE:attention>)
  add_test(NAME example.server COMMAND server $<TARGET_FILE:meter1> $<TARGET_FILE:meter2>)
  add_test(NAME example.score COMMAND score_engine WORKING_DIRECTORY $<TARGET_FILE_DIR:kernels>)
  set_tests_properties(example.score PROPERTIES PASS_REGULAR_EXPRESSION
                       "^5 13\nscore: args.w: axis 0 must be 4, found 8. expected f32.4., got f32.8.\n$")
endif()
