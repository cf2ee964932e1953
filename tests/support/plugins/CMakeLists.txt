# All with default visibility, so that the headers alone must keep plugins apart.
tabi_own_plugin(cpp_plugin HEADER_ONLY cpp_plugin.cpp cpp_plugin_counter.cpp)
tabi_own_plugin(overloads_plugin overloads_plugin.cpp)
tabi_own_plugin(sort_plugin sort_plugin.cpp)
add_library(second_plugin SHARED second_plugin.cpp)
target_link_libraries(second_plugin PRIVATE tabi_develop)
set_target_properties(second_plugin PROPERTIES SUFFIX "${CMAKE_SHARED_MODULE_SUFFIX}")
tabi_own_plugin(no_plugin no_plugin.cpp)
target_link_libraries(no_plugin PRIVATE second_plugin)

foreach(name c_plugin newer_major newer_minor repeats)
  tabi_own_plugin(${name} HEADER_ONLY c_plugin.c)
endforeach()
target_compile_definitions(newer_major PRIVATE ABI_MAJOR=2)
target_compile_definitions(newer_minor PRIVATE ABI_MINOR=9)
target_compile_definitions(repeats PRIVATE SECOND_FUNCTION=add_function)

add_custom_target(test_plugins)
add_dependencies(test_plugins cpp_plugin overloads_plugin sort_plugin second_plugin no_plugin c_plugin newer_major newer_minor repeats)

set(TABI_OTHER_COMPILER "" CACHE STRING "A second C++ compiler, to build a plugin for the tests")
if(TABI_OTHER_COMPILER)
  set(sources "${CMAKE_CURRENT_SOURCE_DIR}/cpp_plugin.cpp" "${CMAKE_CURRENT_SOURCE_DIR}/cpp_plugin_counter.cpp")
  add_custom_command(OUTPUT libother_compiler.so DEPENDS cpp_plugin COMMAND_EXPAND_LISTS VERBATIM
    COMMAND "${TABI_OTHER_COMPILER}" -std=c++20 -O2 -shared -fPIC ${sources} -o libother_compiler.so
            "-I$<JOIN:$<TARGET_PROPERTY:tabi,INTERFACE_INCLUDE_DIRECTORIES>,;-I>")
  add_custom_target(other_compiler DEPENDS libother_compiler.so)
  add_dependencies(test_plugins other_compiler)
else()
  message(STATUS "skipped: a plugin from another compiler (set TABI_OTHER_COMPILER)")
endif()

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  foreach(name cpp_plugin second_plugin sort_plugin)
    add_test(NAME symbols.${name} COMMAND "${CMAKE_COMMAND}" "-DNM=${CMAKE_NM}" "-DPLUGIN=$<TARGET_FILE:${name}>"
                                          -P "${CMAKE_CURRENT_SOURCE_DIR}/symbols.cmake")
  endforeach()
endif()
