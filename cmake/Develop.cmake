# Settings for tabi's own tests, examples and benchmarks. None of them reaches a user's targets.

option(TABI_WARNINGS_AS_ERRORS "Fail tabi's own targets on a warning" OFF)
option(TABI_NO_EXCEPTIONS "Build tabi's own targets without exceptions and RTTI" OFF)
option(TABI_HEADER_ONLY "Build tabi's own targets without tabi::compiled" OFF)
option(TABI_CATCH2_HEADER "Test with the one header of Catch2 2, which suits any target" OFF)
if(NOT DEFINED CMAKE_CXX_STANDARD)
  set(CMAKE_CXX_STANDARD 20)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)

# tabi_develop_headers is always header-only, and suits C too.
add_library(tabi_develop_headers INTERFACE)
target_link_libraries(tabi_develop_headers INTERFACE tabi::tabi)
if(MSVC) # or clang-cl, whose -Wall is every warning
  target_compile_options(tabi_develop_headers INTERFACE /W3 /utf-8 $<$<BOOL:${TABI_WARNINGS_AS_ERRORS}>:/WX>)
  target_compile_definitions(tabi_develop_headers INTERFACE _CRT_SECURE_NO_WARNINGS)
elseif(CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  target_compile_options(tabi_develop_headers INTERFACE -Wall -Wextra -Wpedantic -Wconversion -Wshadow
                         $<$<BOOL:${TABI_WARNINGS_AS_ERRORS}>:-Werror>)
  if(TABI_NO_EXCEPTIONS)
    target_compile_options(tabi_develop_headers INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions;-fno-rtti>")
  endif()
endif()

# So that the tests can count the allocations of tensors, and make them fail.
if(TABI_BUILD_TESTS)
  target_compile_definitions(tabi_develop_headers INTERFACE TABI_COUNTED_HEAP)
endif()

add_library(tabi_develop INTERFACE)
target_link_libraries(tabi_develop INTERFACE tabi_develop_headers)
if(NOT TABI_HEADER_ONLY)
  target_link_libraries(tabi_develop INTERFACE tabi::compiled)
endif()
target_link_libraries(tabi_compiled PRIVATE tabi_develop_headers)
set_target_properties(tabi_compiled PROPERTIES CXX_STANDARD ${CMAKE_CXX_STANDARD} CXX_EXTENSIONS OFF)

# tabi_own_plugin(<name> [HEADER_ONLY] <source>...)
function(tabi_own_plugin name)
  cmake_parse_arguments(PARSE_ARGV 1 "" HEADER_ONLY "" "")
  add_library(${name} MODULE ${_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE tabi_develop$<$<BOOL:${_HEADER_ONLY}>:_headers>)
endfunction()

# Sets `found` if all the components that follow are there, and otherwise says that `what` is skipped.
function(tabi_own_components found what)
  set(${found} FALSE PARENT_SCOPE)
  if(NOT TABI_TEST_FRAMEWORKS)
    message(STATUS "skipped: ${what} (use the preset full)")
    return()
  endif()
  foreach(name IN LISTS ARGN)
    tabi_find_component(${name})
    if(NOT TARGET tabi::${name})
      message(STATUS "skipped: ${what}, for want of ${tabi_${name}_NEEDS}")
      return()
    endif()
  endforeach()
  set(${found} TRUE PARENT_SCOPE)
endfunction()
