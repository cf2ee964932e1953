# Makes the target run_<name>_benchmarks of the command that follows, and adds that to run_benchmarks.
# There they take turns once all are built, because each wants the machine to itself.
function(tabi_benchmark name)
  add_custom_target(run_${name}_benchmarks COMMAND ${ARGN} COMMAND_EXPAND_LISTS USES_TERMINAL)
  set_property(GLOBAL APPEND PROPERTY tabi_benchmarks COMMAND ${ARGN})
endfunction()

foreach(folder calls python hosts conversions build_cost)
  add_subdirectory(${folder} EXCLUDE_FROM_ALL)
endforeach()
get_property(commands GLOBAL PROPERTY tabi_benchmarks)
add_custom_target(run_benchmarks ${commands} COMMAND_EXPAND_LISTS USES_TERMINAL)
