tabi_own_components(found "the benchmark of the hosts" python torch onnxruntime)
if(NOT found)
  return()
endif()

foreach(name tabi torch stable xla onnxruntime)
  tabi_own_plugin(host_${name} with_${name}.cpp)
  list(APPEND files $<TARGET_FILE:host_${name}>)
endforeach()
tabi_own_plugin(host_ops ../../examples/frameworks/onnxruntime_ops.cpp)

set_target_properties(host_tabi PROPERTIES PREFIX "" OUTPUT_NAME with_tabi CXX_VISIBILITY_PRESET hidden)
target_link_libraries(host_tabi PRIVATE tabi::python)
add_dependencies(host_tabi tabi_wheel)
target_link_libraries(host_torch PRIVATE tabi::torch)
target_link_libraries(host_stable PRIVATE tabi::torch)
tabi_use_xla_headers(host_xla)
foreach(name host_onnxruntime host_ops)
  target_include_directories(${name} SYSTEM PRIVATE $<TARGET_PROPERTY:tabi::onnxruntime,INTERFACE_INCLUDE_DIRECTORIES>)
endforeach()
set_target_properties(host_ops PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # the example is linted

tabi_benchmark(host "${CMAKE_COMMAND}" -E env "PYTHONPATH=${tabi_site}" "${tabi_python}" -B
               "${CMAKE_CURRENT_SOURCE_DIR}/compare.py" ${files} $<TARGET_FILE:host_ops>)
