# The opt-in targets, for the build tree and the installed package alike.
#
# tabi_find_component(<name>) defines tabi::<name> if it finds what that needs, and otherwise sets
# tabi_<name>_NEEDS to a phrase that says what is missing. Each components/<name>.cmake does the
# finding: it sets `needs`, and on success calls _tabi_component with what to link.

function(_tabi_component name)
  add_library(tabi::${name} INTERFACE IMPORTED GLOBAL)
  target_link_libraries(tabi::${name} INTERFACE tabi::tabi ${ARGN})
endfunction()

# conda-forge's libraries need the C++ library that lies beside them, which may be newer than ours.
function(_tabi_link_conda_runtime name library)
  cmake_path(GET library PARENT_PATH folder)
  if(EXISTS "${folder}/libstdc++.so" AND EXISTS "${folder}/../conda-meta")
    target_link_directories(tabi::${name} INTERFACE "${folder}")
  endif()
endfunction()

# Sets `variable` to the folder of a Python package, if it is installed, and <variable>_prefix to Python's.
function(_tabi_python_folder variable package)
  set(python "${Python_EXECUTABLE}")
  if(NOT python)
    set(python python3)
  endif()
  execute_process(
    COMMAND "${python}" -c "import sys, importlib.util as u; print(u.find_spec('${package}').submodule_search_locations[0], sys.prefix, sep=';')"
    OUTPUT_VARIABLE found OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  list(POP_FRONT found folder prefix)
  set(${variable} "${folder}" PARENT_SCOPE)
  set(${variable}_prefix "${prefix}" PARENT_SCOPE)
endfunction()

function(tabi_find_component name)
  set(folder "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/components")
  if(TARGET tabi::${name})
    return()
  elseif(EXISTS "${folder}/${name}.cmake")
    include("${folder}/${name}.cmake")
  else()
    file(GLOB known RELATIVE "${folder}" "${folder}/*.cmake")
    list(TRANSFORM known REPLACE "\\.cmake$" "")
    list(JOIN known ", " known)
    set(needs "to be one of ${known}")
  endif()
  set(tabi_${name}_NEEDS "${needs}" PARENT_SCOPE)
endfunction()
