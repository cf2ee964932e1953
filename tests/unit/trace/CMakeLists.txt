if(TABI_BUILD_EXAMPLES)
  tabi_add_pytest(recordings "TABI_TESTS=$<TARGET_FILE:tabi_tests>" "TABI=$<TARGET_FILE:tabi_tool>"
                  "KERNELS=$<TARGET_FILE:kernels>")
else()
  message(STATUS "skipped: recordings against Python's safetensors, for want of the examples")
endif()
