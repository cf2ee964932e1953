add_executable(simd_test simd_test.cpp)
target_link_libraries(simd_test PRIVATE tabi_develop)

find_program(TABI_AARCH64_COMPILER aarch64-linux-gnu-g++)
find_program(TABI_AARCH64_EMULATOR qemu-aarch64)
set(native portable avx2 avx512 device_cast)
if(TABI_AARCH64_COMPILER AND TABI_AARCH64_EMULATOR AND NOT CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # After the compiler's own folders, because dlpack's may be the host's /usr/include.
  set(dlpack "$<TARGET_PROPERTY:tabi_dlpack,INTERFACE_INCLUDE_DIRECTORIES>")
  add_test(NAME simd.neon.build COMMAND_EXPAND_LISTS
           COMMAND "${TABI_AARCH64_COMPILER}" -std=c++20 -O1 -static -Wall -Wextra -Wpedantic -Wconversion -Wshadow
                   $<$<BOOL:${TABI_WARNINGS_AS_ERRORS}>:-Werror> "-I${PROJECT_SOURCE_DIR}/include"
                   "$<$<BOOL:${dlpack}>:-idirafter$<JOIN:${dlpack},;-idirafter>>" -idirafter/usr/include
                   "${CMAKE_CURRENT_SOURCE_DIR}/simd_test.cpp" -o simd_test_aarch64)
  add_test(NAME simd.neon COMMAND "${TABI_AARCH64_EMULATOR}" simd_test_aarch64 neon)
  set_tests_properties(simd.neon.build PROPERTIES FIXTURES_SETUP aarch64)
  set_tests_properties(simd.neon PROPERTIES FIXTURES_REQUIRED aarch64)
else()
  list(APPEND native neon)
endif()

foreach(name IN LISTS native)
  add_test(NAME simd.${name} COMMAND simd_test ${name})
  set_tests_properties(simd.${name} PROPERTIES LABELS simd SKIP_RETURN_CODE 77)
endforeach()
