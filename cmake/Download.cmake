# tabi_require(<dlpack|fmt|Catch2|CLI11>) defines the target tabi_<name> from the first of these that works:
#   1. an installed copy that is new enough;
#   2. conda-forge's, through micromamba, mamba or conda;
#   3. for all but CLI11, the pinned source, through FetchContent.
# The last two need TABI_DOWNLOAD_DEPENDENCIES, and write only to TABI_DOWNLOAD_DIR.

include_guard()
include(FetchContent)

set(TABI_dlpack_CONDA "dlpack>=1.0,<2")
set(TABI_dlpack_SOURCE https://github.com/dmlc/dlpack.git v1.1)
set(TABI_fmt_CONDA "fmt>=9")
set(TABI_fmt_SOURCE https://github.com/fmtlib/fmt.git 11.2.0)
set(_tabi_Catch2_needs "Catch2 3, or with TABI_CATCH2_HEADER the header of Catch2 2.13")
set(TABI_Catch2_CONDA "catch2>=3,<4")
set(TABI_Catch2_SOURCE https://github.com/catchorg/Catch2.git v2.13.10)
set(TABI_CLI11_CONDA "cli11>=2,<3")

if(TABI_DOWNLOAD_DEPENDENCIES)
  find_program(_tabi_conda NAMES micromamba mamba conda NO_DEFAULT_PATH PATHS ENV PATH NO_CACHE)
endif()

# Version 2 is one header, so it suits any compiler, library and target. This makes it look like 3.
function(_tabi_wrap_Catch2_header prefix)
  find_file(_tabi_header catch2/catch.hpp NO_CACHE NO_CMAKE_FIND_ROOT_PATH PATHS "${prefix}/single_include" /usr/include)
  if(NOT _tabi_header)
    return()
  endif()
  set(shim "${PROJECT_BINARY_DIR}/Catch2")
  file(CONFIGURE OUTPUT "${shim}/catch2/catch_test_macros.hpp" CONTENT [[
#pragma once
#include "@_tabi_header@"
#define STATIC_CHECK STATIC_REQUIRE
#define SKIP(why) do { WARN("skipped: " why); return; } while (false)
]] @ONLY)
  file(CONFIGURE OUTPUT "${shim}/catch2/catch_template_test_macros.hpp" CONTENT "#include \"catch_test_macros.hpp\"\n")
  file(CONFIGURE OUTPUT "${shim}/main.cpp" CONTENT "#define CATCH_CONFIG_MAIN\n#include \"${_tabi_header}\"\n")
  add_library(tabi_Catch2 STATIC "${shim}/main.cpp")
  target_include_directories(tabi_Catch2 SYSTEM INTERFACE "${shim}")
endfunction()

function(_tabi_find_Catch2 prefix)
  if(TABI_CATCH2_HEADER OR EXISTS "${prefix}/single_include")
    _tabi_wrap_Catch2_header("${prefix}")
  elseif(NOT prefix)
    find_package(Catch2 3 QUIET CONFIG)
    if(Catch2_FOUND)
      _tabi_wrap(Catch2 Catch2::Catch2WithMain)
    endif()
  else()
    # conda-forge's build needs its own prefix's C++ library, and may not suit this compiler's at all.
    set(link "-L${prefix}/lib" "-Wl,-rpath,${prefix}/lib" Catch2Main Catch2)
    try_compile(links
      SOURCE_FROM_CONTENT probe.cpp "#include <catch2/catch_test_macros.hpp>\nTEST_CASE() { CHECK(1 < 2); }"
      CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${prefix}/include" LINK_LIBRARIES ${link} CXX_STANDARD 20 NO_CACHE)
    if(links)
      _tabi_wrap(Catch2 "${link}")
      target_include_directories(tabi_Catch2 INTERFACE "${prefix}/include")
    endif()
  endif()
endfunction()

# Makes `prefix` an environment of the conda-forge packages that follow. `why` is empty on success.
function(_tabi_conda_environment prefix why)
  set(${why} "" PARENT_SCOPE)
  set(stamp "${prefix}/tabi-packages.txt")
  if(EXISTS "${stamp}")
    file(READ "${stamp}" installed)
    if(installed STREQUAL "${ARGN}")
      return()
    endif()
  endif()
  if(NOT _tabi_conda)
    set(${why} "no micromamba, mamba or conda is on PATH" PARENT_SCOPE)
    return()
  endif()
  list(JOIN ARGN " " shown)
  message(STATUS "tabi: getting ${shown} from conda-forge")
  file(REMOVE_RECURSE "${prefix}")
  file(MAKE_DIRECTORY "${TABI_DOWNLOAD_DIR}")
  execute_process(
    COMMAND "${CMAKE_COMMAND}" -E env "CONDA_PKGS_DIRS=${TABI_DOWNLOAD_DIR}/packages" CONDA_REGISTER_ENVS=false
            "${_tabi_conda}" create --yes --prefix "${prefix}" --override-channels --channel conda-forge ${ARGN}
    RESULT_VARIABLE failed OUTPUT_FILE "${prefix}.log" ERROR_FILE "${prefix}.log")
  if(failed)
    set(${why} "${_tabi_conda} failed; see ${prefix}.log" PARENT_SCOPE)
  else()
    file(WRITE "${stamp}" "${ARGN}")
  endif()
endfunction()

# A failed FetchContent is fatal, with a message of its own, so the repository is tried first.
function(_tabi_fetch name where why)
  list(GET TABI_${name}_SOURCE 0 url)
  list(GET TABI_${name}_SOURCE 1 tag)
  set(directory "${TABI_DOWNLOAD_DIR}/${name}-${tag}")
  set(${where} "${directory}" PARENT_SCOPE)
  set(${why} "" PARENT_SCOPE)
  if(EXISTS "${directory}/CMakeLists.txt")
    return()
  endif()
  find_package(Git QUIET)
  if(NOT GIT_FOUND)
    set(${why} "git is not installed" PARENT_SCOPE)
    return()
  endif()
  execute_process(COMMAND "${CMAKE_COMMAND}" -E env GIT_TERMINAL_PROMPT=0
                          "${GIT_EXECUTABLE}" ls-remote --exit-code "${url}" "${tag}"
                  RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET TIMEOUT 60)
  if(failed)
    set(${why} "cannot reach ${url}" PARENT_SCOPE)
    return()
  endif()
  message(STATUS "tabi: getting ${name} ${tag} from ${url}")
  # The subdirectory does not exist, so that the dependency's own project is not added here.
  FetchContent_Declare(tabi_${name} GIT_REPOSITORY "${url}" GIT_TAG "${tag}" GIT_SHALLOW ON
                       GIT_SUBMODULES "" SOURCE_DIR "${directory}" SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(tabi_${name})
endfunction()

function(tabi_require name)
  _tabi_find(${name})
  if(TARGET tabi_${name})
    return()
  endif()
  set(tried "  Or set TABI_DOWNLOAD_DEPENDENCIES=ON to let tabi download it.")
  if(TABI_DOWNLOAD_DEPENDENCIES)
    _tabi_conda_environment("${TABI_DOWNLOAD_DIR}/${name}" conda_failure "${TABI_${name}_CONDA}")
    if(NOT conda_failure)
      cmake_language(CALL _tabi_find_${name} "${TABI_DOWNLOAD_DIR}/${name}")
      set(conda_failure "its build does not suit this compiler")
    endif()
    set(tried "  conda-forge: ${conda_failure}")
    if(NOT TARGET tabi_${name} AND TABI_${name}_SOURCE)
      _tabi_fetch(${name} source fetch_failure)
      if(NOT fetch_failure)
        cmake_language(CALL _tabi_find_${name} "${source}")
      endif()
      string(APPEND tried "\n  source: ${fetch_failure}")
    endif()
  endif()
  if(NOT TARGET tabi_${name})
    message(FATAL_ERROR "tabi needs ${_tabi_${name}_needs}. Install it, and add its prefix to "
                        "CMAKE_PREFIX_PATH if it is not a usual one.\n${tried}")
  endif()
endfunction()
