# The cold code is built in the project that uses it, with that project's compiler and flags, and
# only if something links it.
set(needs "a project whose languages include CXX")
if(NOT CMAKE_CXX_COMPILER_LOADED)
  return()
endif()

get_target_property(folders tabi::tabi INTERFACE_INCLUDE_DIRECTORIES)
list(GET folders 0 folder)
add_library(tabi_compiled STATIC EXCLUDE_FROM_ALL "${folder}/tabi/compiled.cpp")
target_link_libraries(tabi_compiled PRIVATE tabi::tabi)
set_target_properties(tabi_compiled PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden
                      VISIBILITY_INLINES_HIDDEN ON UNITY_BUILD OFF)
# So that a program that links with --gc-sections keeps only what it calls.
if(NOT MSVC)
  target_compile_options(tabi_compiled PRIVATE "$<$<CXX_COMPILER_ID:GNU,Clang>:-ffunction-sections>")
endif()

_tabi_component(compiled tabi_compiled)
target_compile_definitions(tabi::compiled INTERFACE TABI_COMPILED)
