# The `tabi` command, with the engines whose components have been found by now. The examples share its library.

add_library(tabi_tool_library STATIC EXCLUDE_FROM_ALL load.cpp)
target_include_directories(tabi_tool_library PUBLIC .)
if(TARGET tabi_develop)
  target_link_libraries(tabi_tool_library PUBLIC tabi_develop)
else()
  target_link_libraries(tabi_tool_library PUBLIC tabi::compiled)
endif()
foreach(engine aoti iree onnxruntime openvino tvm_ffi)
  if(TARGET tabi::${engine})
    string(TOUPPER WITH_${engine} macro)
    target_compile_definitions(tabi_tool_library PRIVATE ${macro})
    target_link_libraries(tabi_tool_library PRIVATE tabi::${engine})
  endif()
endforeach()

if(TARGET tabi_CLI11)
  add_executable(tabi_tool EXCLUDE_FROM_ALL choose.cpp diff.cpp header.cpp identifiers.cpp inspect.cpp main.cpp replay.cpp
                 sampler.cpp tree.cpp)
  add_executable(tabi::tool ALIAS tabi_tool)
  target_link_libraries(tabi_tool PRIVATE tabi_tool_library tabi_CLI11)
  set_target_properties(tabi_tool PROPERTIES OUTPUT_NAME tabi INSTALL_RPATH_USE_LINK_PATH ON UNITY_BUILD ON
                        UNITY_BUILD_BATCH_SIZE 0)
endif()
