# The loader merges unique symbols across libraries, so a plugin may export no variable of tabi's.
execute_process(COMMAND "${NM}" --dynamic --defined-only --demangle "${PLUGIN}"
                OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " [uVBDR] (guard variable for )?tabi::[^\n]*" shared "${symbols}")
if(shared OR NOT symbols MATCHES " tabi_module\n")
  message(FATAL_ERROR "expected tabi_module and no variable of tabi's, found: ${shared}")
endif()
