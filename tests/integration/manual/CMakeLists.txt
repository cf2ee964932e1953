# The pages of the manual that have commands. snippets.cmake serves the blocks of C++ that stand alone.

tabi_own_components(found "the manual's commands and Python" onnxruntime python torch)
if(NOT found OR NOT TABI_BUILD_EXAMPLES OR NOT TABI_INSTALL)
  return()
endif()

add_custom_target(manual_programs ALL)
add_dependencies(manual_programs kernels starter_kernels tabi_tool tabi_wheel)
get_target_property(dlpack tabi_dlpack INTERFACE_INCLUDE_DIRECTORIES)
tabi_add_pytest(manual.pages "PYTHONPATH=${tabi_site}" CXX=g++ "TORCHINDUCTOR_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/inductor"
                "CMAKE=${CMAKE_COMMAND}" "BUILD=${PROJECT_BINARY_DIR}" "DLPACK=${dlpack}" "TABI=$<TARGET_FILE:tabi_tool>"
                "SCORE_PLUGIN=$<TARGET_FILE:kernels>" "NORM_PLUGIN=$<TARGET_FILE:starter_kernels>")
