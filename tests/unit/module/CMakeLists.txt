tabi_add_pytest(safetensors.python "TABI_TESTS=$<TARGET_FILE:tabi_tests>")
