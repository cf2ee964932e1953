# Compiles SOURCE with CASE defined, and passes only on exactly one error that has MESSAGE in it.
execute_process(COMMAND ${COMPILER} -std=c++20 -fsyntax-only ${FLAGS} -D${CASE} "${SOURCE}"
                RESULT_VARIABLE failed OUTPUT_VARIABLE output ERROR_VARIABLE output)
string(REGEX MATCHALL "error:" errors "${output}")
list(LENGTH errors count)
if(NOT failed OR NOT count EQUAL 1 OR NOT output MATCHES "error:[^\n]*${MESSAGE}")
  message(FATAL_ERROR "expected one error with \"${MESSAGE}\", found ${count}:\n${output}")
endif()
