# The extension of the Python package. pyproject.toml builds it, and installs it with the headers.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
Python_add_library(tabi_core MODULE WITH_SOABI src/calls.cpp src/module.cpp src/operators.cpp src/prepared.cpp
                   src/testing.cpp src/xla.cpp)
target_link_libraries(tabi_core PRIVATE tabi::compiled $<TARGET_NAME_IF_EXISTS:tabi_develop_headers>)
set_target_properties(tabi_core PROPERTIES OUTPUT_NAME _core CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
# The headers take longer to compile than the files, so several share them.
set_target_properties(tabi_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 8)

if(SKBUILD)
  install(TARGETS tabi_core DESTINATION .)
  # So that a plugin builds against the package alone.
  get_target_property(folder tabi_dlpack INTERFACE_INCLUDE_DIRECTORIES)
  install(FILES "${folder}/dlpack/dlpack.h" DESTINATION include/dlpack)
  return()
endif()

# tabi's own tests and benchmarks use the wheel, which the target tabi_wheel builds and installs in
# ${tabi_site}. The target above then serves only the linter.
set_target_properties(tabi_core PROPERTIES EXCLUDE_FROM_ALL ON)
set(tabi_site "${CMAKE_CURRENT_BINARY_DIR}/site")
set(tabi_site "${tabi_site}" PARENT_SCOPE)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/* tabi/*.py tabi/*.pyi ../include/* ../cmake/*.cmake)
get_target_property(folder tabi_dlpack INTERFACE_INCLUDE_DIRECTORIES)
set(pip "${tabi_python}" -m pip --quiet --disable-pip-version-check)
add_custom_command(OUTPUT "${tabi_site}/tabi/__init__.py" DEPENDS ${sources} ../pyproject.toml VERBATIM
  COMMAND "${CMAKE_COMMAND}" -E rm -rf dist "${tabi_site}"
  COMMAND ${pip} wheel "${PROJECT_SOURCE_DIR}" --wheel-dir dist --no-deps --no-build-isolation
          "-Cbuild-dir=${CMAKE_CURRENT_BINARY_DIR}/wheel" "-Ccmake.define.dlpack_ROOT=${folder}/.."
          "-Ccmake.define.CMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}"
  COMMAND ${pip} install tabi --no-index --find-links dist --no-deps --target "${tabi_site}" --root-user-action ignore)
add_custom_target(tabi_wheel DEPENDS "${tabi_site}/tabi/__init__.py")
