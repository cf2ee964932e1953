tabi_own_components(found "the ONNX examples" onnxruntime)
if(NOT found)
  return()
endif()

tabi_generate(make_decoder.py decoder.onnx)
add_executable(decode decode.cpp decoder.onnx)
target_link_libraries(decode PRIVATE tabi_develop tabi::onnxruntime)
