# tabi_add_plugin(<name> <source>...) adds a library for Module::load. Its own symbols are hidden, so
# that it shares none with another plugin, or with another version of itself.
function(tabi_add_plugin name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE tabi::tabi)
  set_target_properties(${name} PROPERTIES C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden
                        CUDA_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endfunction()

# tabi_install_torch_package(<plugin> DESTINATION <folder>) installs a plugin that has
# TABI_TORCH_LIBRARY in <folder>/_tabi, a Python package with its fake kernels, gradients and stubs.
# Building needs tabi's Python package, and loads the plugin. Running needs only PyTorch.
function(tabi_install_torch_package target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" DESTINATION "")
  if(NOT DEFINED arg_DESTINATION OR DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "tabi_install_torch_package: expected <plugin> DESTINATION <folder>, got: ${ARGV}")
  endif()
  find_package(Python REQUIRED COMPONENTS Interpreter)
  execute_process(COMMAND "${Python_EXECUTABLE}" -c "import tabi" RESULT_VARIABLE failed ERROR_VARIABLE reason)
  if(failed)
    message(FATAL_ERROR "tabi_install_torch_package: ${Python_EXECUTABLE} cannot import tabi. Install tabi there, "
                        "and give pip --no-build-isolation.\n${reason}")
  endif()
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}_package")
  add_custom_command(TARGET ${target} POST_BUILD VERBATIM
                     COMMAND Python::Interpreter -m tabi._bundle "$<TARGET_FILE:${target}>" "${folder}")
  install(DIRECTORY "${folder}/" DESTINATION "${arg_DESTINATION}/_tabi")
  install(TARGETS ${target} DESTINATION "${arg_DESTINATION}/_tabi")
endfunction()
