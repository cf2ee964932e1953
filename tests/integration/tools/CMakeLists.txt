tabi_generate(make_models.py layers.onnx odd.onnx)
add_executable(tool_tests bindings_test.cpp)
target_compile_definitions(tool_tests PRIVATE "TABI_TEST_FILES=\"${CMAKE_CURRENT_BINARY_DIR}/\"" "PLUGIN=\"$<TARGET_FILE:tool_plugin>\"")
target_link_libraries(tool_tests PRIVATE tabi_tool_library tabi::onnxruntime tabi_Catch2)
tabi_own_plugin(tool_plugin plugin.cpp)
tabi_add_bindings(tool_tests MODEL layers.onnx NAMESPACE layers WRITABLE past)
tabi_add_bindings(tool_tests MODEL odd.onnx NAMESPACE very::odd)
tabi_add_bindings(tool_tests MODEL tool_plugin NAMESPACE plugin)
tabi_generate(../../../examples/models/decode/make_decoder.py decoder.onnx)
tabi_add_bindings(tool_tests MODEL decoder.onnx NAMESPACE decoder)
add_dependencies(tool_tests_very_odd_hpp tool_tests_layers_hpp)  # one command makes both models
add_test(NAME tool.bindings COMMAND tool_tests)

get_target_property(dlpack tabi_dlpack INTERFACE_INCLUDE_DIRECTORIES)
tabi_add_pytest(tool.command TABI=$<TARGET_FILE:tabi_tool> PLUGIN=$<TARGET_FILE:tool_plugin> "FILES=${CMAKE_CURRENT_BINARY_DIR}"
                "DLPACK=${dlpack}")
