# The cold code is built in the project that uses it, with that project's compiler and flags, and
# only if something links it.
set(needs "a project whose languages include CXX")
if(NOT CMAKE_CXX_COMPILER_LOADED)
  return()
endif()

get_target_property(folders tabi::tabi INTERFACE_INCLUDE_DIRECTORIES)
list(GET folders 0 folder)
# tabi_compiled_typed is all that tabi/typed.hpp needs, so a plugin builds no more than that.
add_library(tabi_compiled_typed STATIC EXCLUDE_FROM_ALL "${folder}/tabi/impl/typed.cpp")
add_library(tabi_compiled STATIC EXCLUDE_FROM_ALL "${folder}/tabi/impl/typed.cpp" "${folder}/tabi/impl/runtime.cpp")
foreach(part compiled compiled_typed)
  target_link_libraries(tabi_${part} PRIVATE tabi::tabi)
  set_target_properties(tabi_${part} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden
                        VISIBILITY_INLINES_HIDDEN ON UNITY_BUILD OFF)
  # So that a program that links with --gc-sections keeps only what it calls.
  if(NOT MSVC)
    target_compile_options(tabi_${part} PRIVATE "$<$<CXX_COMPILER_ID:GNU,Clang>:-ffunction-sections>")
  endif()
  _tabi_component(${part} tabi_${part})
  target_compile_definitions(tabi::${part} INTERFACE TABI_COMPILED)
endforeach()
