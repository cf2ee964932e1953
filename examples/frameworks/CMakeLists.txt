# examples/kernels/starter is a project of its own, which the tests build as a wheel. This is for the linter.
tabi_own_plugin(starter_kernels ../kernels/starter/src/exports.cpp)
tabi_own_plugin(starter_torch ../kernels/starter/src/torch.cpp)
set_target_properties(starter_kernels starter_torch PROPERTIES EXCLUDE_FROM_ALL ON)

tabi_own_components(found "the example of one plugin on every host" onnxruntime)
if(NOT found)
  return()
endif()

add_executable(hosts_engine engine.cpp)
target_link_libraries(hosts_engine PRIVATE tabi_develop tabi::onnxruntime)

# It takes ONNX Runtime's headers, and links none of it.
tabi_own_plugin(onnxruntime_ops onnxruntime_ops.cpp)
target_include_directories(onnxruntime_ops SYSTEM PRIVATE
                           $<TARGET_PROPERTY:tabi::onnxruntime,INTERFACE_INCLUDE_DIRECTORIES>)
