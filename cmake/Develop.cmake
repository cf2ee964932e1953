# Settings for tabi's own tests, examples and benchmarks. None of them reaches a user's targets.

option(TABI_WARNINGS_AS_ERRORS "Fail tabi's own targets on a warning" OFF)
option(TABI_NO_EXCEPTIONS "Build tabi's own targets without exceptions and RTTI" OFF)
if(NOT DEFINED CMAKE_CXX_STANDARD)
  set(CMAKE_CXX_STANDARD 20)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)

add_library(tabi_develop INTERFACE)
target_link_libraries(tabi_develop INTERFACE tabi::tabi)
if(CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  target_compile_options(tabi_develop INTERFACE -Wall -Wextra -Wpedantic -Wconversion -Wshadow
                         $<$<BOOL:${TABI_WARNINGS_AS_ERRORS}>:-Werror>)
  if(TABI_NO_EXCEPTIONS)
    target_compile_options(tabi_develop INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions;-fno-rtti>")
  endif()
endif()

function(tabi_own_plugin name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE tabi_develop)
endfunction()
